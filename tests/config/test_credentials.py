import tomllib

import pytest

from shadowsh.config.schema import SettingError, check_table
from shadowsh.config.settings import merged


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('credential = ["TOKEN"]', "VARIABLE@HOST"),
        ('credential = ["made-up-key@api.test"]', "not its value"),
        ('credential = ["TOKEN@"]', "not a host"),
        ('credential = ["TOKEN@github"]', "preset"),
        ('credential = ["TOKEN@10.0.0.0/8"]', "range"),
        ('credential = ["TOKEN@localhost"]', "needs a port"),
        ("credentials = 3", "Expected"),
        ("credentials.TOKEN = {}", "hosts"),
        ("credentials.TOKEN.hosts = []", "empty"),
        ('credentials.TOKEN.host = ["api.test"]', "no such key"),
        ('credentials.TOKEN = { hosts = ["api.test"], command = "gh auth token" }', "command"),
        ('credentials.TOKEN = { hosts = ["api.test"], command = [] }', "program"),
        ('credentials.TOKEN = { hosts = ["api.test"], allow = ["/repos"] }', "not a rule"),
        ('credentials.TOKEN = { hosts = ["api.test"], ask = ["GET /a/../b"] }', "not a rule"),
    ],
)
def test_a_mistake_is_named_and_no_key_is_repeated(text, words):
    with pytest.raises(SettingError) as caught:
        check_table(tomllib.loads(text))
    assert words in caught.value.why and "made-up-key" not in caught.value.why


def test_hosts_of_two_files_add_up_and_a_command_is_replaced():
    own, project = ({"hosts": [f"{name}.test"], "command": [name]} for name in "ab")
    assert merged(own, project) == {"hosts": ["a.test", "b.test"], "command": ["b"]}
