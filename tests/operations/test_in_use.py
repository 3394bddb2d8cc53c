"""Applying while a process, on either side, has a file open."""

import json
import shlex
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest

from shadowsh import ShadowError

from support import PYTHON, assert_cause_and_hint, snapshot, wait_until

# Each writes numbers until its input ends, and then prints how many.
DATABASE_WRITER = """
import select, sqlite3, sys
name, mode, how = sys.argv[1:]
def connect():
    database = sqlite3.connect(name, isolation_level=None)
    database.executescript(f"pragma synchronous = off; pragma journal_mode = {mode};"
        "pragma wal_autocheckpoint = 20; create table if not exists t (n, filler)")
    return database
database, count = connect(), 0
while not count or not select.select([0], [], [], 0.003)[0]:
    if how == "reopens":
        database = connect()
    database.execute("insert into t values (?, randomblob(500))", [count])
    if how == "reopens":
        database.close()
    if (count := count + 1) == 1:
        print(flush=True)
database.close()
print(count)
"""
LOG_WRITER = """
import os, select, sys
name, how = sys.argv[1:]
connect = lambda: os.open(name, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
log, count = connect(), 0
while not count or not select.select([0], [], [], 0.001)[0]:
    if how == "reopens" and count:
        log = connect()
    os.write(log, b"%d\\n" % count)
    if how == "reopens":
        os.close(log)
    if (count := count + 1) == 1:
        print(flush=True)
print(count)
"""
OPEN_DATABASE = """
import os, sqlite3
database = sqlite3.connect("app.db")
database.executescript("pragma journal_mode = wal; create table t (n); insert into t values (7)")
"""
KILLED_WRITER = OPEN_DATABASE + "os._exit(0)"
QUERY = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute(sys.argv[2]); c.close()"


class Writer:
    def __init__(self, process):
        self.process, self.count = process, None


@contextmanager
def writer(box, side, program, *arguments):
    start = ["shadow", "run", "-q", "--"] if side == "jail" else []
    with box.started(*start, PYTHON, "-c", program, *arguments, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        yield (running := Writer(process))
        running.count = int(process.communicate("")[0])


def query_in_jail(box, name, statement):
    box.shadow("run", "-q", "--", PYTHON, "-c", QUERY, name, statement, code=None)


def rows_of(path):
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        return [n for (n,) in database.execute("select n from t")]


def try_apply(session):
    """The paths that landed."""
    try:
        return [change["path"] for change in session.apply()["applied"]]
    except ShadowError as error:
        assert error.exit_code == 3, error
        return []


@pytest.mark.parametrize("script", ["sed -i 1d log", "rm log", "mv log old", "chmod 600 log"])
def test_a_file_that_the_host_is_writing_is_held_and_the_rest_lands(box, script):
    box.write({"log": "first\nsecond\n"})
    with box.job("exec 3>> log; echo; read; echo last >&3", jailed=False) as server:
        box.jail(f"{script}; echo new > other")
        result = box.apply("--all", "--json", code=3)
        assert_cause_and_hint(result, f"bash (pid {server.pid} outside the jail) is using log")
        (held,) = json.loads(result.stdout)["held"]
        assert held.get("from", held["path"]) == "log"
        use = {"where": "host", "path": "log", "pid": server.pid, "process": "bash"}
        assert held["in_use"] == use
    assert snapshot(box.project).keys() == {"log", "other"}
    assert box.read("log") == "first\nsecond\nlast\n"


def test_a_directory_stays_for_a_file_in_it_that_is_held(box):
    box.write({"logs/open": "", "logs/closed": ""})
    with box.job("exec 3>> logs/open; echo; read", jailed=False):
        box.jail("rm -r logs")
        box.apply(code=3)
        assert snapshot(box.project).keys() == {"logs", "logs/open"}
    box.apply()
    assert snapshot(box.project) == {}


def test_force_replaces_a_file_in_use_and_a_reader_holds_nothing_back(box):
    box.write({"read": "old", "written": "old"})
    with box.job("exec 3< read 4>> written; echo; read", jailed=False):
        box.jail("echo new | tee read written")
        box.apply("read")
        box.apply("written", code=3)
        box.apply("--all", "--force")
    assert box.read("read") == box.read("written") == "new\n"


def test_a_rollback_names_the_process_that_is_writing_an_applied_file(box):
    box.jail("touch log other")
    box.apply()
    with box.job("exec 3>> log; echo; read", jailed=False) as server:
        assert_cause_and_hint(box.shadow("apply", "--rollback", code=3), f"pid {server.pid} ")
        assert snapshot(box.project).keys() == {"log", "other"}
    box.shadow("apply", "--rollback")
    assert snapshot(box.project) == {}


@pytest.mark.parametrize("name", ["app.db", "no-suffix"])
@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_that_a_job_has_open_is_held_until_it_closes(box, name, mode):
    with writer(box, "jail", DATABASE_WRITER, name, mode, "holds") as job:
        box.jail("touch other")
        assert_cause_and_hint(box.apply(code=3), f"in the jail) is using {name}")
        assert snapshot(box.project).keys() == {"other"}
    box.apply()
    assert rows_of(box.project / name) == [*range(job.count)]


def test_a_database_that_is_a_directory_is_held_whole(box):
    script = "mkdir data; cd data; touch CURRENT LOCK 1.ldb ../other; exec 3> 2.log; echo; read"
    with box.job(script):
        assert_cause_and_hint(box.apply(code=3), "is using data/2.log")
        assert snapshot(box.project).keys() == {"other"}


@pytest.mark.parametrize("verb", ["apply", "discard"])
def test_a_database_goes_with_the_log_that_its_killed_writer_left(box, verb):
    box.shadow("run", "--", PYTHON, "-c", KILLED_WRITER)
    assert "app.db-wal" in box.kinds()
    box.shadow(verb, "--yes", "app.db")
    assert box.kinds() == {}
    assert rows_of(box.project / "app.db") == [7] if verb == "apply" else not snapshot(box.project)


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_discard_or_an_undo_leaves_an_open_database_whole(box, mode):
    with writer(box, "jail", DATABASE_WRITER, "app.db", mode, "holds") as job:
        box.jail("touch other")
        assert "is using app.db" in box.shadow("discard", code=3).stdout
        box.jail("touch another; sleep 0.1")
        assert "still writing: app.db" in box.shadow("undo", str(box.log()[-1]["id"])).stdout
        assert all(path.startswith("app.db") for path in box.kinds())
    box.apply()
    assert rows_of(box.project / "app.db") == [*range(job.count)]


def test_the_hosts_commit_does_not_rewrite_a_database_under_a_job(box):
    box.execute(PYTHON, "-c", QUERY, "app.db", "create table t (n)")
    with box.job("exec 3<> app.db; echo; read"):
        before = box.view()
        box.execute(PYTHON, "-c", QUERY, "app.db", "create table other (n)")
        assert box.view() == before != snapshot(box.project)
    assert (box.view(), box.kinds()) == (snapshot(box.project), {})


@pytest.mark.parametrize("watching", ["", "ctypes.CDLL(None).inotify_init()"])
@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_the_hosts_journal_does_not_stay_beside_a_jobs_database(box, mode, watching):
    box.execute(PYTHON, "-c", QUERY, "app.db", "create table t (n)")
    holder = f"import ctypes\nfile = open('app.db', 'r+')\n{watching}\nprint(flush=True); input()"
    with box.job(shlex.join([PYTHON, "-c", holder])):
        before = box.view()
        with closing(sqlite3.connect(box.project / "app.db")) as database, database:
            database.execute(f"pragma journal_mode = {mode}")
            database.execute("insert into t values (7)")
            box.jail("true")
        assert box.view() == before != snapshot(box.project)
    assert (box.view(), box.kinds()) == (snapshot(box.project), {})


def test_a_read_only_query_of_the_hosts_open_database_holds_nothing_back_later(box):
    connect = "import sqlite3; sqlite3.connect('file:app.db?mode=ro', uri=True)"
    query = f"{connect}.execute('select * from t')"
    idle = f"{OPEN_DATABASE}print(flush=True); input(); database.close()"
    with box.started(PYTHON, "-c", idle, stdin=subprocess.PIPE) as server:
        server.stdout.readline()
        box.shadow("run", "--", PYTHON, "-c", query)
        box.jail("touch other")
        server.communicate("\n")
    assert box.kinds() == {"other": "added"}


@pytest.mark.parametrize("ignored", ["log", ""])
def test_an_undo_reaches_the_command_behind_what_a_job_has_logged(box, ignored):
    box.write({".gitignore": ignored, "log": ""})
    box.jail("while echo; do sleep .01; done >> log 2>&1 &")
    box.jail("touch mistake")
    wait_until(lambda: box.log()[-1]["command"] is None)
    assert "touch mistake" in box.shadow("undo").stdout
    assert box.kinds() == {"log": "modified"}


def test_a_growing_log_lands_from_a_review_that_did_not_open_it(box):
    box.write({"log": ""})
    with writer(box, "jail", LOG_WRITER, "log", "reopens"):
        box.jail("touch first")
        with box.screen("shadow", "review") as screen:
            screen.wait_for("first")
            screen.press("A\r", "applied 2 changes")


def test_a_database_is_a_conflict_if_the_hosts_killed_writer_left_commits_in_its_log(box):
    box.execute("sh", "-c", '"$0" -c "$1" app.db "pragma journal_mode = wal"', PYTHON, QUERY)
    query_in_jail(box, "app.db", "create table other (n)")
    box.execute(PYTHON, "-c", KILLED_WRITER)
    assert_cause_and_hint(box.apply(code=3), "app.db", "changed on both sides")
    assert rows_of(box.project / "app.db") == [7]


def test_a_log_that_a_job_is_writing_lands_after_the_question_as_it_was_shown(box):
    box.write({".gitignore": "log"})
    with (
        writer(box, "jail", LOG_WRITER, "log", "holds"),
        box.screen("shadow", "apply", "--all") as s,
    ):
        s.wait_for("apply 1 change")
        s.press("y\r", "applied 1 change")
    numbers = box.read("log").split()
    assert numbers and numbers == [*map(str, range(len(numbers)))]


def test_a_file_that_a_job_keeps_rewriting_never_lands_in_part(box):
    box.write({"state": "start\nend\n"})
    rewrite = "{ echo $((++n)); seq 999; echo end; } > state"
    loop = f"while [ ! -e /tmp/stop ]; do {rewrite}; sleep .002; done"
    with box.job(f"({loop}) & echo; read; touch /tmp/stop; wait"):
        session = box.api()
        for _ in range(30):
            try_apply(session)
            assert box.read("state").endswith("end\n")


def test_files_that_a_job_makes_and_removes_fail_no_apply(box):
    loop = "while [ ! -e /tmp/stop ]; do echo > t$((++n)); rm -f t$((n - 3)); done"
    with box.job(f"({loop}) & echo; read; touch /tmp/stop; wait"):
        session = box.api()
        assert sum(len(try_apply(session)) for _ in range(30))


@pytest.mark.long
@pytest.mark.parametrize("how", ["holds", "reopens"])
@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_jailed_database_is_sound_through_100_applies(box, mode, how):
    with writer(box, "jail", DATABASE_WRITER, "app.db", mode, how) as job:
        session = box.api()
        for _ in range(100):
            if "app.db" in try_apply(session):
                rows = rows_of(box.copy_of_project() / "app.db")
                assert rows == [*range(len(rows))]
    box.apply()
    assert rows_of(box.project / "app.db") == [*range(job.count)]


@pytest.mark.long
@pytest.mark.parametrize("how", ["holds", "reopens"])
@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_the_hosts_database_loses_no_row_through_100_applies(box, mode, how):
    with writer(box, "host", DATABASE_WRITER, "app.db", mode, how) as server:
        box.jail("true")
        session = box.api()
        for turn in range(100):
            query_in_jail(
                box, "app.db", f"pragma user_version = {turn}" if turn % 2 else "select * from t"
            )
            try_apply(session)
            with suppress(ShadowError):
                session.discard()
    assert rows_of(box.project / "app.db") == [*range(server.count)]


@pytest.mark.long
@pytest.mark.parametrize("how", ["holds", "reopens"])
@pytest.mark.parametrize("side", ["host", "jail"])
def test_a_log_loses_no_line_through_100_applies(box, side, how):
    box.write({"log": "top\n-\n-\n"})
    box.jail("true")
    session, landed = box.api(), 0
    with writer(box, side, LOG_WRITER, "log", how) as log:
        for turn in range(100):
            if side == "host":
                box.jail(f"sed -i 1s/.*/top{turn}/ log")
            landed += len(try_apply(session))
            numbers = box.read("log").split()[3:]
            assert numbers == [*map(str, range(len(numbers)))]
            if side == "host":
                session.discard()
    box.apply()
    assert box.read("log").split()[3:] == [*map(str, range(log.count))]
    assert snapshot(box.project).keys() == {"log"}
    assert side == "host" or landed > 50


def killed_after(statements):
    connect = "import os, sqlite3; database = sqlite3.connect('app.db')"
    return PYTHON, "-c", f"{connect}; database.executescript({statements!r}); os._exit(0)"


@pytest.mark.parametrize("way_out", ["apply --all --force", "discard"])
@pytest.mark.parametrize("killed", ["jail", "host", "jail and host"])
def test_one_sides_log_never_meets_the_other_sides_database(box, killed, way_out):
    def commit(side, statements):
        closed = PYTHON, "-c", QUERY.replace("execute", "executescript"), "app.db", statements
        start = ["shadow", "run", "--"] if side == "jail" else []
        box.execute(*start, *(killed_after(statements) if side in killed else closed))

    box.execute(PYTHON, "-c", OPEN_DATABASE + "database.close()")
    commit("jail", "create table jails (n); insert into t values (8)")
    commit("host", "create table hosts (n); create index i on t (n); insert into t values (9)")
    box.apply(code=3)
    box.shadow(*way_out.split(), "--yes")
    assert rows_of(box.project / "app.db") == [7, 9 if way_out == "discard" else 8]


def test_a_rollback_refuses_a_database_with_later_commits_in_its_log(box):
    box.execute(PYTHON, "-c", OPEN_DATABASE + "database.close()")
    query_in_jail(box, "app.db", "create table other (n)")
    box.apply()
    box.execute(*killed_after("insert into t values (9)"))
    assert_cause_and_hint(box.shadow("apply", "--rollback", code=3), "app.db-wal")
    assert rows_of(box.project / "app.db") == [7, 9]
