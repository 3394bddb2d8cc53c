"""Apply and rollback, killed or failed at each of their writes."""

import itertools

import pytest
from tripwire import install_tripwire

from support import PYTHON, assert_cause_and_hint, snapshot

START = "mkdir d to-file; echo 1 > d/in; echo 2 > to-file/in; echo 3 > edited; echo 4 > to-dir"
WORK = "rm -r d to-file to-dir; echo 5 > to-file; mkdir to-dir; ln -s x to-dir/in; echo 6 > edited"


@pytest.mark.long
@pytest.mark.parametrize("how", ["kill", "fail"])
@pytest.mark.parametrize("verb", ["--all", "--rollback"])
@pytest.mark.parametrize("root_count", [1, 2])
def test_the_roots_are_wholly_before_or_wholly_after(box, how, verb, root_count):
    fuse = install_tripwire(box)
    roots = [box.project, *([box.add_root_elsewhere()] if root_count == 2 else [])]
    box.host(f"echo 1 > edited; cd {roots[-1]}; {START}")
    unapplied = [*map(snapshot, roots)]
    box.jail(f"echo 2 > edited; cd {roots[-1]}; {WORK}")
    applied, staged = [*map(box.view, roots)], box.changes()
    start, way_back = (unapplied, "--rollback") if verb == "--all" else (applied, "--all")
    if verb == "--rollback":
        box.apply()

    for step in itertools.count():
        fuse.write_text(f"{how} {step}")
        result = box.apply(verb, code=None)
        if fuse.exists():
            break
        assert result.returncode == 1
        assert_cause_and_hint(result)
        changes = box.changes()
        assert ([*map(snapshot, roots)], changes) in [(unapplied, staged), (applied, {})]
        if [*map(snapshot, roots)] != start:
            box.apply(way_back)
    assert step > 15
    assert result.returncode == 0
    assert [*map(box.view, roots)] == applied


@pytest.mark.long
@pytest.mark.parametrize("how", ["kill", "fail"])
@pytest.mark.parametrize("verb", ["discard", "undo", "restore start"])
def test_the_view_is_wholly_before_or_wholly_after_and_no_command_is_blamed(box, how, verb):
    fuse = install_tripwire(box)
    box.host(START)
    box.shadow("checkpoint", "start")
    box.jail(WORK)
    staged = box.view()
    for step in itertools.count():
        fuse.write_text(f"{how} {step}")
        result = box.shadow(*verb.split(), code=None)
        if fuse.exists():
            break
        view = box.view()
        assert view in (staged, snapshot(box.project))
        if how == "fail":
            assert (view != staged) == (
                result.returncode == 0 or "the log" in result.stderr or "discarded" in result.stderr
            )
        changing = [entry for entry in box.log() if entry["changes"]]
        assert [entry["command"] for entry in changing if entry["kind"] == "command"] == [WORK]
        if view != staged:
            box.shadow("undo", str(changing[-1]["id"]))
            assert box.view() == staged
    assert step > 10


@pytest.mark.long
@pytest.mark.parametrize("how", ["kill", "fail"])
def test_a_restore_of_staged_work_is_whole_or_not_begun(box, how):
    fuse = install_tripwire(box)
    box.host(START)
    box.jail(WORK)
    staged, changes = box.view(), box.changes()
    box.shadow("checkpoint", "work")
    for step in itertools.count():
        box.shadow("discard")
        fuse.write_text(f"{how} {step}")
        box.shadow("restore", "work", code=None)
        if fuse.exists():
            break
        assert (box.view(), box.changes()) in [(staged, changes), (snapshot(box.project), {})]
    assert step > 10


@pytest.mark.long
@pytest.mark.parametrize("when", ["made", "started"])
def test_a_fork_is_whole_or_absent(box, when):
    fuse, listing = install_tripwire(box), "find . -printf '%p %M %l\\n' | sort; grep -r '' | sort"
    box.host(START)
    box.jail(WORK)
    staged = box.jail(listing).stdout
    for step in itertools.count():
        name, in_fork = f"f{step}", {"env": {"SHADOWSH_SESSION": f"f{step}"}}
        if when == "started":
            box.shadow("fork", name)
        fuse.write_text(f"kill {step * 3}")
        box.shadow("fork", name, code=None) if when == "made" else box.jail(
            ":", code=None, **in_fork
        )
        if fuse.exists():
            break
        if not list(box.state.glob(f"sessions/*/{name}/session.json")):
            box.shadow("fork", name)
        assert box.jail(listing, **in_fork).stdout == staged
        box.shadow("stop", "--session", name)
    assert step > 1


FILL = "head -c 20M /dev/zero > {}/filler 2> /dev/null"


def on_small_disks(box, script):
    """The project and the state each get 4 MB, in a mount namespace that ends with the script."""
    mount = "mkdir -p ~/.local; for d in ~/.local $PWD; do mount -t tmpfs -o size=4M x $d; done"
    whole = f"{mount}; cd $PWD; trap 'shadow stop > /dev/null' EXIT; {script}"
    return box.execute("unshare", "-rm", "bash", "-c", whole)


def test_a_full_project_disk_changes_nothing_and_loses_nothing(box):
    result = on_small_disks(
        box,
        f"""echo old > a; shadowsh -c 'echo new > a; seq 100000 > b'
        {FILL.format(".")}; truncate -s -100K filler
        shadow apply --all --yes; echo $?; cat a; ls -A
        rm filler; shadow apply --all --yes; cat a""",
    )
    assert result.stdout == "1\nold\na\nfiller\napplied 2 changes\nnew\n"
    assert_cause_and_hint(result, "No space left")


def test_a_rollback_onto_a_full_disk_changes_nothing(box):
    result = on_small_disks(
        box,
        f"""seq 100000 > a; echo old > b; shadowsh -c 'rm a; echo new > b'; shadow apply --all -y
        {FILL.format(".")}
        shadow apply --rollback; echo $?; cat b; ls -A
        rm filler; shadow apply --rollback > /dev/null; wc -l < a; cat b""",
    )
    assert result.stdout == "applied 2 changes\n1\nnew\nb\nfiller\n100000\nold\n"
    assert_cause_and_hint(result, "No space left")


def test_a_full_state_disk_is_named_and_a_command_can_free_it(box):
    result = on_small_disks(
        box,
        f"""shadowsh -c 'echo kept > a'; shadowsh -c '{FILL.format(".")}'
        shadow apply a --yes; echo $?; ls -A
        shadowsh -c 'rm filler'; shadow apply --all --yes; cat a""",
    )
    assert result.stdout == "1\napplied 1 change\nkept\n"
    assert_cause_and_hint(result, "free some space")


def test_nothing_runs_if_the_state_disk_is_full_from_the_start(box):
    script = f"{FILL.format('~/.local')}; shadowsh -c '{PYTHON} -V'; echo $?"
    result = on_small_disks(box, script)
    assert result.stdout == "125\n"
    assert_cause_and_hint(result, "free some space")
