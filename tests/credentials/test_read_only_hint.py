"""A registry's token only reads, and the refusal says how to do more with it."""

import pytest
from credentials.keyed import KEY

from support import write_files

PUT = {
    "file": 'curl -s -X PUT -H "Authorization: Bearer $(sed -n "s/.*Token=//p" ~/.npmrc)" '
    "https://registry.test/a",
    "variable": 'curl -s -X PUT "$PIP_INDEX_URL"',
}


@pytest.mark.parametrize("source", PUT)
def test_the_hint_names_the_option_that_allows_it(box, world, source):
    if source == "file":
        write_files(box.home, {".npmrc": f"//registry.test/:_authToken={KEY}\n"})
    else:
        box.env["PIP_INDEX_URL"] = f"https://me:{KEY}@registry.test/a"
    script = "--", "sh", "-c", PUT[source]
    said = box.shadow("run", "--allow-host=registry.test", *script).stdout
    assert "--credential VARIABLE@registry.test\n" in said and "[credentials" not in said
    assert world.heard == []
    box.shadow("run", "--credential=VARIABLE@registry.test", *script, env={"VARIABLE": KEY})
    assert [each["method"] for each in world.heard] == ["PUT"]
