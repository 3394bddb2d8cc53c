"""Work comes back after the directory that held it has gone."""

import pytest
from operations.ways import WAYS

from git.repositories import COMMIT, make_repository, state, subjects
from support import assert_cause_and_hint, snapshot

ALL_WAYS = WAYS | {"undo": (["undo 1"], "undo 2")}
each_way = pytest.mark.parametrize(("away", "back"), ALL_WAYS.values(), ids=ALL_WAYS)
# Whatever their ids, the jail's objects then lie in directories that are the person's.
SHARED_DIRECTORIES = "git branch team/mine; mkdir -p $(printf '.git/objects/%02x ' {0..255})"


def take_away(box, work, verbs):
    box.shadow("checkpoint", "empty")
    box.jail(work)
    for verb in verbs:
        box.shadow(*verb.split())


@each_way
def test_a_new_file_comes_back_in_a_directory_that_the_person_removed(box, away, back):
    box.write({"a/b/old": ""})
    take_away(box, "echo work > a/b/new", away)
    box.host("rm -r a")
    box.shadow(*back.split())
    assert box.kinds() == {"a": "added", "a/b": "added", "a/b/new": "added"}
    box.apply()
    assert box.read("a/b/new") == "work\n" and box.view() == snapshot(box.project)


def test_the_directories_go_again_when_the_undo_is_undone(box):
    box.write({"a/b/old": ""})
    take_away(box, "touch a/b/new", ["discard"])
    box.host("rm -r a")
    box.shadow("undo")
    box.shadow("undo", "3")
    assert (box.view(), box.kinds()) == ({}, {})


@pytest.mark.parametrize(
    ("mine", "named"),
    [
        ("rm -r a", "a/b/old"),
        ("echo mine >> a/b/old", "a/b/old"),
        ("rm -r a; touch a", "a"),
        ("mv a moved; ln -s moved a", "a"),
    ],
)
def test_a_clash_with_the_person_is_refused_with_a_way_back_to_the_work(box, mine, named):
    box.write({"a/b/old": "old\n"})
    take_away(box, "echo work >> a/b/old" if named != "a" else "echo work > a/b/new", ["discard"])
    box.host(mine)
    refused = box.shadow("undo", code=3)
    assert_cause_and_hint(refused, f"2: {named} changed again later, in the project", "restore 1`")
    assert box.kinds() == {}
    box.shadow("restore", "1")
    assert box.jail("cat a/b/*").stdout.endswith("work\n")
    assert "conflict" in box.changes()[named]["flags"]


def test_a_clash_with_an_applied_command_blames_no_later_entry(box):
    box.jail("echo work > file")
    box.apply()
    box.write({"file": "mine\n"})
    assert_cause_and_hint(box.shadow("undo", code=3), "in the project", "by hand")


@pytest.mark.parametrize("start", [{"a/old": ""}, {}], ids=["the project's", "the jail's"])
def test_a_directory_that_a_later_command_removed_stays_away(box, start):
    box.write(start)
    box.jail("mkdir -p a; touch a/file")
    box.jail("rm a/file")
    box.jail("rm -r a")
    assert_cause_and_hint(box.shadow("undo", "2", code=3), "a changed", "later entries first")
    assert box.view() == {}


def test_a_repository_that_the_person_removed_does_not_come_back_in_pieces(box):
    make_repository(box)
    take_away(box, "git tag -am note first", ["discard"])
    box.host("rm -rf .git")
    assert_cause_and_hint(box.shadow("undo", code=3), ".git", "in the project")
    assert box.view() == snapshot(box.project)


@each_way
def test_commits_come_back_after_git_gc_removed_their_directories(box, away, back):
    make_repository(box)
    box.host(SHARED_DIRECTORIES)
    take_away(box, f"{COMMIT} git switch -qc team/theirs; c theirs", away)
    box.host("git branch -qD team/mine; git gc -q")
    box.host("! ls -d .git/objects/?? && ! ls .git/refs/heads/team")
    box.shadow(*back.split())
    assert subjects(box.jail, "team/theirs") == ["theirs", "two", "one"]
    box.apply()
    assert subjects(box.host, "team/theirs") == ["theirs", "two", "one"]
    assert state(box.host) == state(box.jail)


def test_a_commit_rolls_back_after_git_gc(box):
    make_repository(box)
    box.host(SHARED_DIRECTORIES)
    box.jail(f"{COMMIT} git branch -qD team/mine; c theirs")
    box.apply()
    box.host("git gc -q")
    box.apply("--rollback")
    assert subjects(box.host, "main") == ["two", "one"]
    assert subjects(box.jail, "main") == ["theirs", "two", "one"]
