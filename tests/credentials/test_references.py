"""A dotenv value that a loader would compute is never sent as it is written."""

import pytest
from credentials.keyed import KEY

from shadowsh.secrets.dotenv import is_computed

from support import assert_cause_and_hint

RUN = ["run", "--credential", "TOKEN@api.test", "--", "sh", "-c"]
APP = 'curl -s -H "X-Api-Key: $TOKEN" https://api.test/page'


def test_a_reference_is_refused_and_the_hint_works(box, world):
    box.write({".env": f"BASE={KEY}\nTOKEN=${{BASE}}\n"})
    refused = box.shadow(*RUN, APP, code=None)
    assert_cause_and_hint(refused, "TOKEN", ".env", "refers to a variable")
    assert refused.returncode and KEY not in refused.stderr
    assert box.shadow(*RUN, APP, env={"TOKEN": KEY}).stdout == "served"


@pytest.mark.parametrize(
    "value", [b"${B}", b'"${B:-a}"', b"$OTHER", b"sk-$base", b'"$(pass show a)"', b"a${B} # b"]
)
def test_each_form_of_a_reference_is_known(value):
    assert is_computed(b"A=%b\n" % value, b"base=a\n")


@pytest.mark.parametrize("value", [b"'${B}'", b"pa$word", b"$2b$12$aBc", b"a # ${B}", b"a\\$base"])
def test_a_dollar_sign_in_a_key_is_none(value):
    assert not is_computed(b"A=%b\n" % value, b"base=a\n")
