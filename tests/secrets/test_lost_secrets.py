"""Once an apply has removed a secret, no placeholder lands in its place unnoticed."""

import pytest

from support import assert_cause_and_hint

FILES = {
    ".env": "# prod\nAPI_KEY=made-up-hush\nPORT=80\n",
    ".npmrc": "//npm.test/:_authToken=made-up-hush\n",
    "config.yaml": "api_token: Hush7aB3dE5gH7jK9mN1\n",
}
APPROVED = "--all", "--include-sensitive"


@pytest.mark.parametrize(
    ("name", "line"),
    [
        (".env", "rm .env"),
        (".env", "sed -i /API_KEY/d .env"),
        (".env", "sed -i s/KEY=.*/KEY=dummy/ .env"),
        (".npmrc", "rm .npmrc"),
        ("config.yaml", "rm config.yaml"),
    ],
)
def test_an_undo_is_refused_and_its_hint_brings_the_key_back(box, name, line):
    box.write({name: FILES[name]})
    box.jail(line)
    box.apply(*APPROVED)
    assert_cause_and_hint(box.shadow("undo", "1", code=3), name, "shadow apply --rollback")
    assert box.changes() == {}
    box.apply("--rollback")
    box.shadow("undo", "1")
    assert box.read(name) == FILES[name] and box.changes() == {}


def test_the_hint_counts_the_applies_since(box):
    box.write({".env": FILES[".env"]})
    for line in ("rm .env", "touch other"):
        box.jail(line)
        box.apply(*APPROVED)
    assert "--rollback (2 times" in box.shadow("undo", "1", code=3).stderr


@pytest.mark.parametrize("line", ["mv .env .env.local", "sed -i s/80/81/ .env"])
def test_applied_work_that_kept_the_values_can_be_undone(box, line):
    box.write({".env": FILES[".env"]})
    box.jail(line)
    box.apply(*APPROVED)
    box.shadow("undo", "1")
    box.apply(*APPROVED)
    assert [path.read_text() for path in box.project.iterdir()] == [FILES[".env"]]


@pytest.mark.parametrize("line", ["rm .env", "sed -i '/redacted/d' .env"])
@pytest.mark.parametrize("way_back", ["restore", "copy"])
def test_a_mask_that_comes_back_by_another_way_is_held(box, line, way_back):
    box.write({".env": FILES[".env"]})
    box.jail("echo DEBUG=true >> .env; cp .env /tmp/saved")
    box.shadow("checkpoint", "before")
    box.jail(line)
    box.apply(*APPROVED)
    applied = [path.read_text() for path in box.project.iterdir()]
    if way_back == "restore":
        box.shadow("restore", "before")
    else:
        box.jail("cp /tmp/saved .env")
    if line == "rm .env" or way_back == "copy":
        assert "sensitive" in box.changes()[".env"]["flags"]
        assert_cause_and_hint(box.apply(*APPROVED, "--force", code=3), "shadow apply --rollback")
    else:  # the removal merges in, as an edit of the person's does
        box.apply(*APPROVED, "--force", code=None)
    assert [path.read_text() for path in box.project.iterdir()] == applied
    box.shadow("discard", "--yes")
    box.apply("--rollback")
    assert box.read(".env") == FILES[".env"]
