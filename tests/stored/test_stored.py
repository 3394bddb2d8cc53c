"""What each earlier format version stored, which this release must open whole."""

import itertools
import json
import shutil
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from shadowsh.store.contents import Contents
from shadowsh.store.location import Location

from git.repositories import dirt, subjects
from support import PYTHON, assert_cause_and_hint, remove_tree, write_files

HERE = Path(__file__).parent
# The supervisor counts down the number in a file at each write and each statement of a migration.
TRIPWIRE = """
import errno, sqlite3, sys

def has_tripped():
    frame = sys._getframe()
    while frame and not frame.f_code.co_filename.endswith("migration.py"):
        frame = frame.f_back
    if not frame or not os.path.exists({fuse!r}):
        return False
    how, left = open({fuse!r}).read().split()
    with open({fuse!r}, "w") as file:
        file.write(f"{{how}} {{int(left) - 1}}")
    if left == "0":
        os.remove({fuse!r})
        if how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
    return left == "0"

def wired(function):
    def call(*arguments, **options):
        if has_tripped():
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return function(*arguments, **options)
    return call

for name in ("link", "unlink", "rmdir", "mkdir", "fsync"):
    setattr(os, name, wired(getattr(os, name)))

def connect(*arguments, real=sqlite3.connect, **options):
    database, seen = real(*arguments, **options), set()

    def before(statement):
        start = statement.split("(")[0]  # the rows of one table are one step
        if (start not in seen or "COMMIT" in start) and has_tripped():
            database.interrupt()
        seen.add(start)

    database.set_trace_callback(before)
    return database

sqlite3.connect = connect
"""


def each(pattern):
    return pytest.mark.parametrize(
        "stored", sorted(HERE.glob(pattern)), ids=lambda path: f"{path.parent.name}/{path.name}"
    )


def unpack(box, monkeypatch, stored):
    box.execute("tar", "--xattrs", "-xf", stored, cwd=box.home)
    monkeypatch.setenv("XDG_STATE_HOME", str(box.state.parent))
    location = Location(str(box.project), "default")
    Path(location.directory).parent.mkdir(parents=True)
    (box.home / "session").rename(location.directory)
    if (box.home / "contents").exists():
        (box.home / "contents").rename(location.contents_directory)
    manifest = json.loads(Path(location.manifest).read_text())
    Path(location.manifest).write_text(json.dumps(manifest | {"project": str(box.project)}))
    return Path(location.directory)


def unpack_for_mnt(box, stored):
    """Unpack a sample that was made with /mnt/home as its home."""
    box.execute("tar", "--xattrs", "-xf", stored, cwd=box.root)
    for manifest in box.state.glob("sessions/*/*/session.json"):
        fields = json.loads(manifest.read_text())
        del fields["identity"]  # of the directory, which was just made anew
        manifest.write_text(json.dumps(fields))


def assert_whole(box):
    def facts(changes):
        return [(change["path"], change["kind"], change["flags"]) for change in changes]

    assert facts(box.changes().values()) == facts(
        json.loads((box.home / "status.json").read_text())["changes"]
    )
    log = box.log()
    assert [entry["kind"] for entry in log[:4]] == ["command", "apply", "command", "discard"]
    assert (log[5]["blocked"][0]["target"], log[5]["home"]) == ("example.test", ["note"])
    assert all(entry["connections"] == entry["credentials"] == [] for entry in log)
    box.shadow("undo", "4")
    box.apply("--rollback")
    assert box.read("applied") == "1\n2\n3\n"
    box.apply("--all", "--include-sensitive")
    assert box.read("applied") == box.read("edited") == "1\n2\n3\n4\n"
    assert (box.read(".env"), box.read("discarded")) == ("A=made-up\nB=1\n", "y\n" * 150000)


@each("*/*.tar.gz")
def test_a_session_opens_with_its_changes_and_history(box, monkeypatch, stored):
    unpack(box, monkeypatch, stored)
    assert_whole(box)


@each("*/git.tgz")
def test_an_earlier_apply_of_a_commit_rolls_back(box, monkeypatch, stored):
    unpack(box, monkeypatch, stored)
    box.shadow("discard")
    box.apply("--rollback")
    assert (subjects(box.host), dirt(box.host)) == (["first"], [])
    box.apply()
    assert (subjects(box.host), dirt(box.host)) == (["applied", "first"], [])


@each("*/git.tgz")
def test_a_session_opens_with_its_commits_and_pushes(box, monkeypatch, stored):
    unpack(box, monkeypatch, stored)
    status, then = box.json("status"), json.loads((box.home / "status.json").read_text())
    assert [commit["subject"] for commit in status["commits"]] == ["staged"]
    assert status["pushes"] == then.get("pushes", [])
    box.apply()
    assert (subjects(box.host), dirt(box.host)) == (["staged", "applied", "first"], [])
    box.apply("--rollback")
    box.apply("--rollback")
    assert (subjects(box.host), dirt(box.host)) == (["first"], [])
    assert (subjects(box.jail, "@"), dirt(box.jail)) == (["staged", "applied", "first"], [])
    box.apply()
    assert (subjects(box.host), dirt(box.host)) == (["staged", "applied", "first"], [])


@each("*/roots.tgz")
def test_a_session_opens_with_its_added_roots_and_its_work_outside(box, stored):
    unpack_for_mnt(box, stored)
    result = box.at_mnt(
        """shadow status --json
        shadow run --agent claude -- sh -c :
        shadow apply --rollback >&2; cat ../lib/applied
        shadow apply --all --yes --include-sensitive >&2; cat ../lib/{applied,edited} ../notes"""
    )
    first, *lines = result.stdout.splitlines()
    now, then = json.loads(first), json.loads((box.root / "status.json").read_text())
    assert (now["changes"], now["outside"]) == (then["changes"], then["outside"])
    assert [file["path"] for file in now["outside"]] == ["/mnt/home/.npmrc"]
    assert lines == ["1", *["1", "2"] * 3]


@each("*/attempts.tgz")
def test_checkpoints_forks_and_attempts_open_whole(box, stored):
    unpack_for_mnt(box, stored)
    result = box.at_mnt(
        """trap 'shadow stop --all >&2' EXIT
        shadow compare --json attempt-1.2
        shadowsh -c 'cat file; shadow restore two >&2; cat file'
        shadow run -q --session later -- cat file
        shadow run -q --session attempt-1.2 -- ls
        shadow output --session attempt-1.2; shadow output --check --session attempt-1.2"""
    )
    first, *lines = result.stdout.splitlines()
    (attempt,) = json.loads(first)["sessions"]
    assert (attempt["exit_code"], attempt["check"], attempt["files"]) == (0, 0, 1)
    assert lines == ["one", "two", "two", "own2", "2", "checked"]


@each("*/credentials.tgz")
def test_a_session_opens_with_its_stand_ins_and_its_connections(box, stored):
    def traffic(log):
        entry = json.loads(log)["entries"][0]
        return entry["connections"], entry["credentials"]

    unpack_for_mnt(box, stored)
    result = box.at_mnt(
        """shadow log --json
        shadow run -q --credential TOKEN@api.test -- printenv TOKEN
        shadow apply --all --yes --include-sensitive >&2; cat .env"""
    )
    log, *lines = result.stdout.splitlines()
    connections, uses = traffic(log)
    assert (connections, uses) == traffic((box.root / "log.json").read_text())
    assert [(each["host"], each["port"]) for each in connections] == [("localhost", 8080)]
    assert [(use["method"], use["refused"]) for use in uses] == [("GET", False), ("DELETE", True)]
    assert lines == [(box.root / "stand-in").read_text().strip(), "TOKEN=made-up-key", "PORT=2"]


@each("*/credentials.tgz")
def test_a_dotenv_line_keeps_the_stand_in_of_an_earlier_credential(box, stored):
    unpack_for_mnt(box, stored)
    shown = box.at_mnt("shadow discard --yes >&2; shadowsh -c 'cat .env'").stdout
    assert shown == f"TOKEN={(box.root / 'stand-in').read_text()}PORT=1\n"


@pytest.mark.parametrize(
    ("text", "words"), [('{"version": 2}', "upgrade shadowsh"), ('{"version": 1', "is damaged")]
)
def test_a_seed_that_cannot_be_read_is_refused_and_left(box, text, words):
    write_files(box.state, {"stand-in-seed.json": text})
    run = ["run", "--credential=TOKEN@api.test", "--", "true"]
    result = box.shadow(*run, env={"TOKEN": "made-up-key"}, code=None)
    assert_cause_and_hint(result)
    assert words in result.stderr and (box.state / "stand-in-seed.json").read_text() == text


@pytest.mark.long
@pytest.mark.parametrize("how", ["kill", "fail"])
@pytest.mark.parametrize("first", range(3))
@each("v1/*.tar.gz")
def test_a_migration_can_be_cut_short_at_each_step(box, monkeypatch, stored, first, how):
    """Each case takes every third step, since all of them in one test would take minutes."""
    fuse = box.root / "fuse"
    box.use_altered_install({"supervisor/daemon.py": TRIPWIRE.format(fuse=str(fuse))})
    for step in itertools.count(first, 3):
        directory = unpack(box, monkeypatch, stored)
        fuse.write_text(f"{how} {step}")
        result = box.shadow("status", code=None)
        if fuse.exists():
            break
        if result.returncode:
            assert_cause_and_hint(result)
        box.jail("true")  # or each verb starts a supervisor of its own
        assert_whole(box)
        assert not (directory / "store").exists()
        box.shadow("stop")
        remove_tree(box.state)
        remove_tree(box.project)
    assert step > 15


# Opens the project's contents, and dies or fails at the statement with the given number.
OPEN_CONTENTS = """
import os, sqlite3, sys
from shadowsh.store.contents import Contents
from shadowsh.store.location import Location

how, left = sys.argv[1], int(sys.argv[2])

def connect(*arguments, real=sqlite3.connect, **options):
    def before(_statement):
        global left
        if (left := left - 1) == -1:
            os._exit(1) if how == "kill" else database.interrupt()

    database = real(*arguments, **options)
    database.set_trace_callback(before)
    return database

sqlite3.connect = connect
contents = Contents(Location(os.getcwd(), "default"))
try:
    contents.weights()
except sqlite3.OperationalError:
    contents.weights()
sys.exit(left < 0)
"""


@pytest.mark.parametrize("how", ["kill", "fail"])
def test_the_migration_of_contents_can_be_cut_short_at_each_step(box, monkeypatch, how):
    def held():
        with closing(Contents(Location(str(box.project), "default"))) as contents:
            return contents.weights().of_whole

    def start_again():
        for directory in (box.state, box.project):
            shutil.rmtree(directory, ignore_errors=True)
        unpack(box, monkeypatch, HERE / "v2/overlay.tar.gz")

    start_again()
    whole = held()
    assert max(whole.values()) >= 300000
    for step in itertools.count():
        start_again()
        result = box.execute(PYTHON, "-c", OPEN_CONTENTS, how, str(step), code=None)
        assert (result.stderr, held()) == ("", whole)
        if result.returncode == 0:
            break
    assert step > 12
    assert_whole(box)


@each("*/config.toml")
def test_a_configuration_is_in_force_whole(box, stored):
    box.configure(stored.read_text())
    rules = box.json("status", "--policy")["policy"]
    own = {rule["key"] for rule in rules if rule["source"].endswith("config.toml")}
    assert own == tomllib.loads(stored.read_text()).keys() - {"version"}


@each("*/trust.json")
def test_a_trusted_file_stays_trusted(box, stored):
    shutil.copy(stored.with_name("config.toml"), box.project / ".shadowsh.toml")
    box.shadow("trust")
    (record,) = box.state.glob("trust/*.json")
    record.write_text(
        json.dumps(
            json.loads(stored.read_text()) | {"project": json.loads(record.read_text())["project"]}
        )
    )
    assert all(rule["in_force"] for rule in box.json("status", "--policy")["policy"])
