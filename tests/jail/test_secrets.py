import subprocess

import pytest

from shadowsh.jail.secrets import is_secret, redact_script


@pytest.mark.parametrize(
    "entry",
    [
        *(f"{name}=x" for name in ("NPM_TOKEN", "MY_SECRET_2", "API_KEY", "PGPASSWORD", "AWS_X")),
        "URL=https://me:pw@example.com/",
        "ODD=ghp_" + "A1" * 18,
    ],
)
def test_is_secret(entry):
    assert is_secret(*entry.encode().split(b"=", 1))


@pytest.mark.parametrize(
    "entry",
    ["PWD=/a", "OLDPWD=/a", "GIT_AUTHOR_NAME=a", "TOKENIZERS_PARALLELISM=0", "URL=http://a:80/@b"],
)
def test_is_not_secret(entry):
    assert not is_secret(*entry.encode().split(b"=", 1))


@pytest.mark.parametrize(
    "value",
    ["hunter2", "'hun ter2'", '"hun\\" ter2"', "$(echo hunter2)", "'hun\nter2'", "`echo ter2`"],
)
def test_a_redacted_script_still_runs(value):
    script = redact_script(f"if true; then export A_TOKEN={value}; fi; echo $A_TOKEN".encode())
    assert b"ter2" not in script
    assert subprocess.check_output(["bash", "-c", script]) == b"redacted\n"
