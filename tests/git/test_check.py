"""What git says in a check is what it says after the apply."""

import pytest

from git.repositories import COMMIT, make_repository
from support import snapshot

FACTS = """set -e; git diff-index --name-only HEAD; git fsck --strict --no-dangling
git for-each-ref
git stash list --format=%H; git symbolic-ref HEAD; git ls-files --stage; git status --porcelain
grep -r '' --exclude-dir=.git --exclude=.git . | tr '\\t' ' ' | sort"""


def assert_checked_as_it_lands(box, *arguments, then="", **options):
    seen = box.apply(*arguments, "--check", FACTS, **options).stdout
    landed = box.host(then + FACTS, **options).stdout
    assert seen.startswith(landed) and seen[len(landed) :].startswith(("applied", "made the"))
    return landed


@pytest.mark.parametrize("storage", ["files", pytest.param("reftable", marks=pytest.mark.long)])
def test_commits_refs_and_the_index_are_as_after_the_apply(box, storage):
    make_repository(box, storage)
    box.jail(f"""{COMMIT} echo s > one; git stash -q; git checkout -qb work; c theirs; git tag v1
        git branch -qD topic; echo a > added; git add added; echo edit > two""")
    before = snapshot(box.project)
    box.apply("--all", "--check", "git cat-file -e v1 && exit 7", code=3)
    assert snapshot(box.project) == before
    landed = assert_checked_as_it_lands(box, "--all")
    assert "refs/heads/work\n" in landed and "A  added" in landed and "topic" not in landed


@pytest.mark.parametrize("way", ["--rebase", "--force"])
def test_a_diverged_branch_is_checked_as_it_is_settled(repository, way):
    repository.jail(f"{COMMIT} c theirs")
    repository.host(f"{COMMIT} c mine")
    landed = assert_checked_as_it_lands(repository, "--all", way)
    assert "./theirs" in landed and ("./mine" in landed) == (way == "--rebase")


def test_a_branch_is_checked_as_a_checkout_of_it(repository):
    box = repository
    box.host(f"{COMMIT} echo 'deps*' > .gitignore; git add .; c three; echo mine > deps")
    box.jail(f"{COMMIT} c theirs; echo loose > loose; rm one; echo built > deps-of-the-jail")
    box.host(f"{COMMIT} c mine; echo untracked > notes")
    before = snapshot(box.project)
    box.apply("--branch", "work", "--check", "false", code=3)
    assert snapshot(box.project) == before
    checkout = "test -e notes && test -e mine && rm notes && git checkout -q work || exit; "
    landed = assert_checked_as_it_lands(box, "--branch", "work", then=checkout)
    assert "./loose" in landed and "./deps:" in landed and "./mine" not in landed


def test_a_session_with_a_base_in_a_linked_worktree(repository):
    box = repository
    box.host("git worktree add -q -b linked ../linked")
    there = {"cwd": box.home / "linked"}
    box.shadow("run", "--base", "HEAD~", "--", "bash", "-c", "echo edit > one", **there)
    assert "./two" in assert_checked_as_it_lands(box, "one", **there)
    box.shadow("run", "--", "bash", "-c", f"{COMMIT} c theirs", **there)
    checkout = "git checkout -qf work; "
    assert "./two" not in assert_checked_as_it_lands(
        box, "--branch", "work", then=checkout, **there
    )


def test_a_branch_is_checked_with_its_large_files_and_then_signed(repository):
    box = repository
    box.host("""set -e; git lfs install; git lfs track '*.bin'; git add -A; git commit -qm lfs
        mkdir ~/.ssh; ssh-keygen -qt ed25519 -N '' -f ~/.ssh/key
        git config --global gpg.format ssh; git config --global user.signingKey ~/.ssh/key""")
    box.jail("echo first > a.bin; git add a.bin; git commit -qm a; echo second > b.bin")
    applied = box.apply("--branch", "work", "--sign", "--check", "cat a.bin b.bin")
    assert applied.stdout.startswith("first\nsecond\nmade the branch")
    assert "gpgsig" in box.host("git cat-file commit work").stdout
