"""A stand-in never lands unremarked, even in a project where nothing is masked."""

import pytest

from support import write_files

KEY = "Zq8vR3nT6wXk2LmP9dYb4HcF"


def with_credential(box, script):
    box.shadow(
        "run", "--credential=API_KEY@api.test", "--", "sh", "-c", script, env={"API_KEY": KEY}
    )


def assert_warned(box, name):
    assert box.changes()[name]["placeholder"]
    said = box.apply("--all", "--include-sensitive").stdout
    assert f"warning: a redacted placeholder stands for a secret in {name}" in said


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("bundle.js", "echo $API_KEY > bundle.js"),
        (".mcp.json", "echo $API_KEY > .mcp.json"),
        (".git/config", "git remote add origin https://me:$API_KEY@api.test/a"),
    ],
)
def test_a_credentials_stand_in_is_marked_also_after_a_restart(box, name, script):
    box.commit_all()
    with_credential(box, script)
    box.shadow("stop")
    assert_warned(box, name)


def test_so_is_one_from_a_registrys_variable(box):
    index = {"PIP_INDEX_URL": f"https://me:{KEY}@registry.test/simple"}
    box.jail('echo "-i $PIP_INDEX_URL" > requirements.txt', env=index)
    assert "caution   requirements.txt" in box.shadow("status").stdout
    assert_warned(box, "requirements.txt")


def test_so_is_one_in_base64(box):
    write_files(box.home, {".npmrc": "//registry.test/:_auth=bWU6bWFkZS11cA==\n"})
    box.jail("cp ~/.npmrc .")
    assert_warned(box, ".npmrc")


@pytest.mark.parametrize(
    ("name", "script"), [(".npmrc", "cp ~/.npmrc ."), (".env", "echo API_KEY=$API_KEY > .env")]
)
def test_a_secret_file_that_holds_one_is_held(box, name, script):
    write_files(box.home, {".npmrc": f"//registry.test/:_authToken={KEY}\n"})
    with_credential(box, script)
    assert "shadowsh-redacted" in box.changes()[name]["reason"]
    assert "redacted value" in box.apply("--all", "--include-sensitive", code=3).stderr
    assert not (box.project / name).exists()
