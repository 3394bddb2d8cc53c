"""Work in git comes back whole, however each side has packed its refs meanwhile."""

import pytest

from git.repositories import COMMIT, make_repository, state

# Each is what takes the work out of the view, and what brings it back.
WAYS = {
    "discard": (["discard"], "undo"),
    "restore": (["restore empty"], "undo"),
    "checkpoint": (["checkpoint full", "discard"], "restore full"),
    "entry": (["discard"], "restore 1"),
    "fork": (["checkpoint full", "discard"], "fork other --at full"),
}
WORK = {
    "a packed commit": "c theirs; git gc -q",
    "a deleted branch": "git branch -qD topic",
    "only packing": "git pack-refs --all; touch loose",
}


@pytest.mark.parametrize(("away", "back"), WAYS.values(), ids=WAYS)
@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_work_comes_back_after_the_persons_gc(box, work, away, back):
    make_repository(box)
    box.shadow("checkpoint", "empty")
    box.jail(COMMIT + work)
    worked = state(box.jail)
    for verb in away:
        box.shadow(*verb.split())
    box.host("git gc -q")
    box.shadow(*back.split())
    if back.startswith("fork"):
        box.env["SHADOWSH_SESSION"] = "other"
    assert state(box.jail) == worked
    box.apply()
    assert state(box.host) == worked
