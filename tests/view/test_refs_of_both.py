"""The person and the jail each create a ref of the same name."""

import pytest

from git.repositories import COMMIT, make_repository, state, subjects


@pytest.mark.parametrize("make", ["git tag -am $WHO same", "git branch same"])
@pytest.mark.parametrize("pack", ["git pack-refs --all", "git gc -q --prune=now"])
def test_a_ref_that_both_made_stays_the_jails_when_it_is_packed(box, make, pack):
    make_repository(box)
    box.jail(f"{COMMIT} WHO=jail; c theirs; {make}")
    box.host(f"WHO=host; {make}")
    before = state(box.jail)
    box.jail(pack)
    assert state(box.jail) == before
    assert subjects(box.jail, "same") == ["theirs", "two", "one"]


def test_a_ref_that_both_made_is_the_persons_once_the_jail_deletes_its_own(box):
    make_repository(box)
    box.jail(f"{COMMIT} c theirs; git branch same")
    box.host("git branch same topic")
    box.jail("git branch -qD same")
    assert subjects(box.jail, "same") == ["side", "one"]
