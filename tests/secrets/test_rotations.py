"""A key that the person saves after the jail has changed its file is never lost unasked."""

import hashlib
import sqlite3
from contextlib import closing

import pytest

from support import snapshot

OLD, NEW = "made-up-old-hush", "made-up-new-hush"
DOTENV = f"API_KEY={OLD}\nA=1\nB=2\nOTHER=made-up-other\nC=3\nD=4\nPORT=80\n"
APPROVED = "--all", "--include-sensitive"
DUMMY = "sed -i s/KEY=.*/KEY=dummy/ .env"
ROTATE = f"sed -i s/{OLD}/{NEW}/ .env"


def assert_conflict(box, name=".env"):
    before = box.read(name)
    assert "newer secret" in box.changes()[name]["cause"]
    assert "changed on both sides" in box.apply(*APPROVED, code=3).stderr
    assert box.read(name) == before and NEW in before


@pytest.mark.parametrize(
    "line", [DUMMY, "rm .env", "sed -i /API_KEY/d .env", "mv .env.prod .env", "ln -sf a .env"]
)
def test_dropping_a_key_that_has_since_been_renewed_is_a_conflict(box, line):
    box.write({".env": DOTENV, ".env.prod": DOTENV.replace("old", "prod")})
    box.jail(line)
    box.host(ROTATE)
    assert_conflict(box)
    assert "hush" not in str(box.view())


@pytest.mark.parametrize("edit", [ROTATE, f"{ROTATE}; sed -i s/80/81/ .env"])
def test_it_is_one_across_a_stop_and_beside_an_edit_that_merges(box, edit):
    box.write({".env": DOTENV})
    box.jail(DUMMY)
    box.shadow("stop")
    box.host(edit)
    assert_conflict(box)
    box.apply(*APPROVED, "--force")
    assert box.read(".env") == DOTENV.replace(OLD, "dummy")


@pytest.mark.parametrize(
    ("name", "text"),
    [(".npmrc", f"//npm.test/:_authToken={OLD}\n"), ("id_rsa", OLD), ("id_rsa", OLD * 70_000)],
    ids=["settings", "whole", "large"],
)
def test_it_is_one_for_each_kind_of_secret(box, name, text):
    box.write({name: text})
    box.jail(f"echo other > {name}")
    box.write({name: text.replace(OLD, NEW)})
    assert_conflict(box, name)


@pytest.mark.parametrize(
    ("line", "edit"),
    [
        ("sed -i s/80/81/ .env", ROTATE),
        ("sed -i /OTHER/d .env", ROTATE),
        (DUMMY, "sed -i s/80/81/ .env"),
        (DUMMY, "echo SECRET=made-up-more >> .env"),
        ("sed -i /OTHER/d .env", "touch .env"),
    ],
)
def test_edits_of_other_lines_merge(box, line, edit):
    box.write({".env": DOTENV})
    expected = box.copy_of_project()
    box.host(f"{line}; {edit}", cwd=expected)
    box.jail(line)
    box.shadow("stop")
    box.host(edit)
    box.apply(*APPROVED)
    assert box.read(".env") == (expected / ".env").read_text()


def test_there_is_none_if_the_key_was_renewed_first_or_is_put_back(box):
    box.write({".env": DOTENV})
    box.jail("sed -i s/80/81/ .env")
    box.host(ROTATE)
    box.jail(DUMMY)
    assert "conflict" not in box.changes()[".env"]["flags"]
    box.write({".env": DOTENV})
    assert "conflict" in box.changes()[".env"]["flags"]
    box.host(ROTATE)
    assert "conflict" not in box.changes()[".env"]["flags"]


def test_a_restore_and_a_fork_bring_the_conflict_with_them(box):
    box.write({".env": DOTENV})
    box.jail(DUMMY)
    box.shadow("checkpoint", "dummy")
    box.shadow("fork", "other")
    box.shadow("discard", "--yes")
    box.host(ROTATE)
    box.shadow("restore", "dummy")
    assert_conflict(box)
    box.apply(*APPROVED, "--session", "other", code=3)
    assert NEW in box.read(".env")


def test_a_session_that_has_no_digests_errs_on_the_safe_side(box):
    box.write({".env": DOTENV})
    box.jail(DUMMY)
    box.shadow("stop")
    (ledger,) = box.state.glob("sessions/*/*/ledger.sqlite")
    with closing(sqlite3.connect(ledger)) as database, database:
        assert database.execute("DELETE FROM facts WHERE name = 'hidden_lines'").rowcount == 1
    box.host(ROTATE)
    assert_conflict(box)


def test_neither_a_key_nor_a_plain_digest_of_it_is_stored(box):
    box.write({".env": DOTENV})
    box.jail(DUMMY)
    box.shadow("stop")
    stored = b"".join(data for _, data in snapshot(box.state).values() if data)
    assert b"hidden_lines" in stored and OLD.encode() not in stored
    for text in (OLD, f"API_KEY={OLD}", DOTENV):
        assert hashlib.sha256(text.encode()).digest()[:16] not in stored


@pytest.mark.parametrize("line", ["rm .env", "sed -i /API_KEY/d .env"])
@pytest.mark.parametrize("is_rotated", [True, False], ids=["rotated", "saved"])
@pytest.mark.parametrize(
    ("away", "back"),
    [
        ("discard", "undo"),
        ("discard", "restore 1"),
        ("discard", "fork --at 1 other"),
        ("undo", "undo 2"),
        ("restore clean", "undo"),
    ],
)
def test_it_is_one_when_the_change_comes_back_from_the_log(box, line, away, back, is_rotated):
    box.write({".env": DOTENV})
    box.jail(line)
    if "clean" in away:
        box.shadow("undo")
        box.shadow("checkpoint", "clean")
        box.shadow("undo", "2")
    box.shadow(*away.split())
    box.host(ROTATE if is_rotated else "sed -i s/nothing// .env")
    box.shadow(*back.split())
    session = "other" if "fork" in back else "default"
    box.apply(*APPROVED, "--session", session, code=3 if is_rotated else 0)
    assert (NEW in str(snapshot(box.project))) == is_rotated and OLD not in str(
        snapshot(box.project)
    )


def test_an_edit_of_an_ignored_secret_can_be_undone(box):
    box.write({".env": DOTENV, ".gitignore": ".env\n"})
    box.jail("echo E=5 >> .env")
    box.jail("rm .env")
    box.shadow("undo")
    box.apply(*APPROVED)
    assert box.read(".env") == f"{DOTENV}E=5\n"
