"""Work in git comes back whole, whatever the person has done in git meanwhile."""

import pytest
from operations.ways import WAYS

from git.repositories import COMMIT, dirt, make_repository, state, subjects

ALL_WAYS = WAYS | {"fork": (["checkpoint full", "discard"], "fork other --at full")}
WORK = {
    "a packed commit": "c theirs; git gc -q",
    "a deleted branch": "git branch -qD topic",
    "only packing": "git pack-refs --all; touch loose",
}
each_way = pytest.mark.parametrize(("away", "back"), ALL_WAYS.values(), ids=ALL_WAYS)


def away_and_back(box, work, away, mine, back, storage="files"):
    """Returns the jail's state after its work."""
    make_repository(box, storage)
    box.shadow("checkpoint", "empty")
    box.jail(COMMIT + work)
    worked = state(box.jail)
    for verb in away:
        box.shadow(*verb.split())
    box.host(COMMIT + mine)
    box.shadow(*back.split())
    if back.startswith("fork"):
        box.env["SHADOWSH_SESSION"] = "other"
    return worked


@each_way
@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_refs_come_back_after_the_persons_gc(box, work, away, back):
    worked = away_and_back(box, work, away, "git gc -q", back)
    assert state(box.jail) == worked
    box.apply()
    assert state(box.host) == worked


@each_way
def test_the_persons_commit_shows_beside_work_in_the_other_storage_format(box, away, back):
    work, mine = "git switch -qc work; c theirs; git gc -q", "c mine; git gc -q"
    away_and_back(box, work, away, mine, back, "reftable")
    assert subjects(box.jail, "work") == ["theirs", "two", "one"]
    assert subjects(box.jail, "main") == ["mine", "two", "one"]


@each_way
@pytest.mark.parametrize("mine", ["c mine", "git switch -q topic"])
def test_an_index_that_comes_back_does_not_take_back_the_persons_commit(box, mine, away, back):
    away_and_back(box, "echo 1 > added; git add added", away, mine, back)
    assert dirt(box.jail) == ["A  added"]
    box.apply()
    assert dirt(box.host) == ["A  added"]
