"""The power fails just before each sync of each operation, and just after its last."""

import itertools
import os
import signal
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from asroot import ACCOUNT, CUTS, Disk, in_own_mounts, run, sandbox_of_account

from support import snapshot, wait_until

pytestmark = [pytest.mark.only_as_root, pytest.mark.timeout(900)]

# The supervisor counts down the number in a file at each sync, and at zero it stops.
STOP_AT_A_SYNC = """
from shadowsh.errors import ShadowError
from shadowsh.linux.tree import Tree
from shadowsh.operations import journal, transition
from shadowsh.store.contents import Contents
from shadowsh.store.transaction import Transaction

def count():
    if os.path.exists({fuse!r}):
        left = int(open({fuse!r}).read())
        with open({fuse!r}, "w") as file:
            file.write(str(left - 1))
        if left == 0:
            os.rename({fuse!r}, f"{fuse}.{{os.getpid()}}")
            os.kill(os.getpid(), signal.SIGSTOP)

def counted(function):
    return lambda *arguments: count() or function(*arguments)

def and_after(function):  # the ledger's own sync follows that of the contents
    return lambda *arguments: function(*arguments) or count()

Tree.sync, os.fsync, os.fdatasync = map(counted, (Tree.sync, os.fsync, os.fdatasync))
Transaction.durably, Contents.sync = counted(Transaction.durably), and_after(Contents.sync)
transition._SYNC_SECONDS = 1000

def write_git(*arguments, real=journal._write_git):
    if os.path.exists({refusal!r}):
        raise ShadowError("refused", exit_code=3)
    real(*arguments)

journal._write_git = write_git
"""
START = "mkdir d to-file; seq 100 > d/in; seq 200 > to-file/in; seq 3 > edited; seq 4 > to-dir"
WORK = (
    "rm -r d to-file to-dir; seq 5 > to-file; mkdir to-dir; seq 60000 > to-dir/in; seq 7 > edited"
)
APPLY = ["apply", "--all", "--yes"]
# The verbs that come first, the one that is cut, and what takes that back.
OPERATIONS = {
    "apply": ([], APPLY, ["apply", "--rollback"]),
    "reverted apply": ([], APPLY, None),
    "rollback": ([APPLY, ["stop"]], ["apply", "--rollback"], APPLY),
    "discard": ([], ["discard"], ["undo"]),
    "undo": ([], ["undo"], ["undo", "{}"]),
    "undo of a discard": ([["discard"], ["stop"]], ["undo"], ["undo", "{}"]),
    "restore": ([["checkpoint", "work"], ["discard"], ["stop"]], ["restore", "work"], ["undo"]),
}


@contextmanager
def on_a_disk(directory, backend):
    """A sandbox whose home, with the project and the session, is on a disk that can lose power."""
    box = sandbox_of_account(directory / "box", backend)
    with closing(Disk(directory, box.home)) as disk:
        box.project.mkdir()
        run("chown", "-R", f"{ACCOUNT.pw_uid}:{ACCOUNT.pw_gid}", box.home)
        try:
            yield box, disk
        finally:
            box.shadow("stop", "--all", cwd="/")


def supervisor_of(box):
    box.jail("true")
    return box.session["pid"]


def lose_power(disk, cut, supervisor):
    disk.cut_power(cut)
    os.kill(supervisor, signal.SIGKILL)
    disk.restart()


def state(box):
    return (view := box.view()) and (snapshot(box.project), view)


def commands_with_changes(box):
    return [e["command"] for e in box.log() if e["kind"] == "command" and e["changes"]]


@pytest.mark.parametrize("cut", CUTS)
@pytest.mark.parametrize("name", OPERATIONS)
@in_own_mounts
def test_an_operation_is_wholly_done_or_wholly_not(tmp_path, backend, name, cut):
    earlier, verb, way_back = OPERATIONS[name]
    with on_a_disk(tmp_path, backend) as (box, disk):
        fuse, refusal = box.root / "fuse", box.root / "refusal"
        wiring = STOP_AT_A_SYNC.format(fuse=str(fuse), refusal=str(refusal))
        box.use_altered_install({"supervisor/daemon.py": wiring})
        box.host(START)
        box.jail(WORK)
        for each in earlier:
            box.shadow(*each)
        before = state(box)
        box.shadow("stop")
        disk.save()
        code = 0 if way_back else 3
        if code:
            refusal.touch()
        box.shadow(*verb, code=code)
        after = state(box)
        assert (after != before) == bool(way_back)

        for step in itertools.count():
            box.shadow("stop")
            disk.load()
            supervisor = supervisor_of(box)
            box.host(f"echo {step} > {fuse}")
            blown = Path(f"{fuse}.{supervisor}")
            with box.started(box.scripts / "shadow", *verb) as client:
                wait_until(lambda blown=blown: blown.exists() or client.poll() is not None)
                is_done = not blown.exists()
                assert not is_done or client.returncode == code
                lose_power(disk, cut, supervisor)
            fuse.unlink(missing_ok=True)

            found = state(box)
            if is_done or found != before:
                assert found == after, step
            if found != before:
                assert commands_with_changes(box) == [WORK]
                last = max(entry["id"] for entry in box.log() if entry["changes"])
                box.shadow(*(word.format(last) for word in way_back))
                assert state(box) == before, step
            if is_done:
                break
        assert step >= 5


@pytest.mark.parametrize("cut", CUTS)
@in_own_mounts
def test_what_never_reached_the_disk_is_not_applied_as_empty_files(tmp_path, backend, cut):
    with on_a_disk(tmp_path, backend) as (box, disk):
        box.host("for name in followed merged touched edited; do seq 2000 > $name; done")
        disk.save()
        box.jail("touch followed touched; sed -i 1s/.*/jail/ merged; echo jail >> edited")
        box.host("echo host >> followed; echo host >> merged; sync followed merged")
        real = snapshot(box.project)
        lose_power(disk, cut, supervisor_of(box))
        box.apply(code=None)
        for name, (_, content) in snapshot(box.project).items():
            assert set(content.split()) - {b"jail", b"1"} == set(real[name][1].split()) - {b"1"}
