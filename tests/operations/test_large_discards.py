"""A large new directory leaves the view at once, and its files are deleted afterwards."""

from pathlib import Path

import pytest

from support import snapshot, wait_until

FILL = "mkdir -p $0/sub; for n in {1..250}; do echo $0 $n > $0/sub/$n; done; chmod 555 $0/sub"
LISTING = "find . -printf '%p %M\\n' | sort; grep -r . | sort"
NEVER_DELETES = "DroppedTrees._delete = lambda *_: None"


def fill(box, *directories):
    for directory in directories:
        box.execute(box.scripts / "shadowsh", "-c", FILL, directory)


def dropped(box):
    return [*Path(box.session["directory"]).glob("dropped/*")]


def test_the_view_is_the_projects_again_and_an_undo_brings_all_back(box):
    box.use_altered_install({"view/dropping.py": NEVER_DELETES})
    box.write({"old/kept": "kept\n"})
    fill(box, "new", "old/inner")
    before, project = box.jail(LISTING).stdout, snapshot(box.project)
    box.shadow("discard")
    assert len(dropped(box)) == 2
    assert box.jail(LISTING).stdout == box.host(LISTING).stdout
    assert box.kinds() == {} and snapshot(box.project) == project
    assert box.jail(
        "mkdir new old/inner; find new old/inner; rmdir new old/inner"
    ).stdout.split() == [
        "new",
        "old/inner",
    ]
    box.shadow("undo")
    assert box.jail(LISTING).stdout == before


def test_what_a_crash_left_is_deleted_at_the_next_start(box):
    usual = box.scripts
    box.use_altered_install({"view/dropping.py": NEVER_DELETES})
    fill(box, "new")
    box.shadow("discard")
    (left,) = dropped(box)
    box.kill_supervisor()
    assert left.exists()
    box.scripts = usual
    assert box.jail("ls -A").stdout == ""
    wait_until(lambda: not left.exists())


@pytest.mark.parametrize("why", ["a job runs", "a file of it stays", "the project has it too"])
def test_it_goes_file_by_file_if(box, why):
    box.use_altered_install({"view/dropping.py": NEVER_DELETES})
    fill(box, "new")
    box.jail("chmod 755 new/sub; echo kept > new/kept")
    if why == "a job runs":
        with box.job("cd new; echo; read"):
            box.shadow("discard")
    elif why == "a file of it stays":
        box.shadow("discard", *(f"new/sub/{number}" for number in range(2, 251)))
    else:
        box.write({"new/sub/mine": "mine\n"})
        box.shadow("discard")
    left = {"a file of it stays": ["1", "kept"], "the project has it too": ["mine"]}.get(why, [])
    assert sorted(box.jail("find . -type f -printf '%f '").stdout.split()) == left
    assert not dropped(box)
