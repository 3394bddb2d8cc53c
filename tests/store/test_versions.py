"""Similar contents share their pages, and each still reads back exactly."""

import itertools
import os
import random
import shutil
import sqlite3
import stat
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

from shadowsh.linux.tree import Tree
from shadowsh.store import content, versions
from shadowsh.store.contents import Contents
from shadowsh.store.entry import Entry
from shadowsh.store.files import Files
from shadowsh.store.location import Location

SIZES = pytest.mark.parametrize("size", [200_000, 2_000_000], ids=["row", "file"])


@pytest.fixture
def session(tmp_path, monkeypatch):
    """Opens the store of one project, as the session with that name."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with ExitStack() as stack:

        def opened(name="default"):
            location = Location("/project", name)
            os.makedirs(location.directory, exist_ok=True)
            return stack.enter_context(closing(Contents(location)))

        yield opened


def put(contents, data):
    entry = Entry(stat.S_IFREG, len(data), 0, 0, 0, contents.put(bytes(data)))
    contents.flush()
    return entry


def used(contents):
    contents.sweep()  # which empties SQLite's log
    return sum(file.stat().st_blocks * 512 for file in Path(contents.directory).iterdir())


def assert_exact(contents, entry, data):
    assert contents.has(entry) and entry.content == content.digest(data, len(data))
    assert contents.read(entry) == data
    with contents.data(b"", entry) as stored, tempfile.TemporaryFile() as copy:
        assert content.copy(stored, entry.size, copy.fileno()) == entry.content
        assert copy.read() == data


@SIZES
@pytest.mark.parametrize("kind", ["log", "database"])
def test_a_version_costs_about_what_changed(session, size, kind):
    contents, dice = session(), random.Random(1)
    data, kept = bytearray(dice.randbytes(size)), []
    put(contents, data)
    before = used(contents)
    for _ in range(20):
        for place in [len(data)] if kind == "log" else [24, dice.randrange(size - 80)]:
            data[place : place + 80] = dice.randbytes(80)
        kept.append((put(contents, data), bytes(data)))
    assert used(contents) - before < 20 * 3 * 4096
    for entry, then in kept:
        assert_exact(contents, entry, then)


def edit(dice, data):
    place, length = dice.randrange(len(data)), dice.choice([1, 4096, 5000, 70_000])
    match dice.randrange(5):
        case 0:
            return data + dice.randbytes(length)
        case 1:
            return data + bytes(length)
        case 2:
            return data[: max(20_000, len(data) - length)]
        case 3:
            return data[:place] + bytes(length) + data[place + length :]
    return data[:place] + dice.randbytes(length) + data[place + length :]


@pytest.mark.parametrize("size", [40_000, 1 << 18, 1_500_000])
def test_any_edits_by_two_sessions_read_back_whatever_else_is_released(session, size):
    dice = random.Random(size)
    kept = {session("one"): [], session("two"): []}
    recent = [dice.randbytes(size)]
    for step in range(150):
        contents = dice.choice(list(kept))
        recent = [*recent[-2:], edit(dice, dice.choice(recent))]
        kept[contents].append((put(contents, recent[-1]), recent[-1]))
        if step % 10 == 9:
            kept[contents] = dice.sample(kept[contents], len(kept[contents]) // 2)
            contents.keep_only({entry.content for entry, _ in kept[contents]})
            for each, pairs in kept.items():
                for entry, data in pairs:
                    assert each.has(entry) and each.read(entry) == data
    for contents, pairs in kept.items():
        for entry, data in pairs:
            assert_exact(contents, entry, data)
        contents.keep_only(set())
    assert used(contents) < 128 << 10


def test_a_version_with_many_pages_reads_back(session):
    contents, data = session(), os.urandom(8 << 20)
    put(contents, data)
    entry = put(contents, data := data + os.urandom(3 << 20))
    assert used(contents) < 12 << 20
    assert_exact(contents, entry, data)


def test_two_files_that_look_alike_each_find_their_own_versions(session):
    contents, start = session(), os.urandom(1_100_000)  # which covers every sampled place
    files = [start + os.urandom(900_000) for _ in range(2)]
    for _ in range(15):
        files = [data + b"line\n" for data in files]
        entries = [put(contents, data) for data in files]
    assert used(contents) < 4 * 2_000_000
    assert [contents.read(entry) for entry in entries] == files


def test_old_versions_of_a_file_that_keeps_changing_can_be_freed(session):
    contents, data = session(), bytearray(os.urandom(1 << 20))
    for _ in range(40):
        data[600_000:800_000] = os.urandom(200_000)
        entry = put(contents, data)
    contents.keep_only({entry.content})
    assert used(contents) < 2.3 * len(data)
    assert contents.read(entry) == data


def test_versions_of_a_sparse_file_stay_sparse(session, tmp_path):
    contents, far = session(), 40 << 30
    with open(tmp_path / "sparse", "wb", 0) as file, Tree(str(tmp_path)) as tree:
        file.write(start := os.urandom(1 << 20))
        for number in range(1, 5):
            os.pwrite(file.fileno(), b"%d" % number, far + (number << 20))
            entry = contents.capture(Files(tree), b"sparse", Files(tree).entry(b"sparse"))
    assert used(contents) < 1.5 * len(start)
    with contents.data(b"", entry) as stored, open(tmp_path / "copy", "w+b") as copy:
        assert content.copy(stored, entry.size, copy.fileno()) == entry.content
        assert (copy.read(len(start)), os.pread(copy.fileno(), 2, far + (3 << 20))) == (
            start,
            b"3\0",
        )
    status = (tmp_path / "copy").stat()
    assert status.st_size == far + (4 << 20) + 1 and status.st_blocks * 512 < 2 * len(start)


@pytest.mark.parametrize("meanwhile", ["extends", "deletes"])
def test_another_session_may_change_a_family_while_it_is_compared(session, monkeypatch, meanwhile):
    one, two, data = session("one"), session("two"), os.urandom(1 << 20)
    put(two, data)
    put(two, data + b"second")
    compare = versions.compare

    def compare_and_be_overtaken(*arguments):
        monkeypatch.setattr(versions, "compare", compare)
        found = compare(*arguments)
        if meanwhile == "extends":
            put(two, b"third" + data[5:])
        else:
            two.keep_only(set())
        return found

    monkeypatch.setattr(versions, "compare", compare_and_be_overtaken)
    entry = put(one, data + b"ours")
    assert versions.compare is compare
    assert_exact(one, entry, data + b"ours")


def test_a_version_whose_base_has_gone_is_stored_again(session):
    contents, data = session(), os.urandom(1 << 20)
    base, entry = put(contents, data), put(contents, data + b"more")
    os.unlink(f"{contents.directory}/{base.content.hex()}")
    assert not contents.has(entry)
    assert_exact(contents, put(contents, data + b"more"), data + b"more")


@pytest.mark.long
@SIZES
def test_work_that_is_cut_short_at_any_statement_loses_nothing_synced(session, monkeypatch, size):
    def connect(*arguments, real=sqlite3.connect, **options):
        def before(_statement):
            if next(fuse, None) == 0:  # what a crash now would leave
                shutil.copytree(contents.directory, left)
                database.interrupt()

        database = real(*arguments, **options)
        database.set_trace_callback(before)
        return database

    monkeypatch.setattr(sqlite3, "connect", connect)
    data, other = os.urandom(size), os.urandom(size)
    for step in itertools.count():
        fuse, contents = iter(()), session()
        left = Path(f"{contents.directory}-left")
        entries = [put(contents, each) for each in (other, other + b"1", data, data + b"1")]
        contents.sync()
        fuse = itertools.count(step, -1)
        with suppress(sqlite3.OperationalError):
            contents.keep_only({entries[-1].content, put(contents, data + b"12").content})
        fuse = iter(())
        contents.close()
        if not left.exists():
            break
        shutil.rmtree(contents.directory)
        left.rename(contents.directory)
        with closing(session()) as contents:
            contents.sweep()
            assert_exact(contents, entries[-1], data + b"1")
            for each in (data + b"12", other + b"1"):
                assert_exact(contents, put(contents, each), each)
        shutil.rmtree(contents.directory)
    assert step > 40


def test_undo_and_rollback_give_each_version_of_a_real_database(box):
    def run(sql):
        script = "import sqlite3, sys; sqlite3.connect('db').executescript(sys.argv[1])"
        return box.shadow("run", "-q", "--", "python3", "-c", script, sql)

    run("CREATE TABLE t (a); INSERT INTO t VALUES (randomblob(3000000))")
    box.apply()
    seen = [(box.project / "db").read_bytes()]
    for number in range(4):
        run(f"INSERT INTO t VALUES ({number})")
        seen.append(box.jail("cat db", text=False).stdout)
    for then in reversed(seen[2:-1]):
        box.shadow("undo")
        assert box.jail("cat db", text=False).stdout == then
    box.apply()
    assert (box.project / "db").read_bytes() == seen[2]
    box.apply("--rollback")
    assert (box.project / "db").read_bytes() == seen[0]
    box.shadow("stop")
    assert sum(file.stat().st_size for file in box.state.glob("sessions/*/.contents/*")) < 3_500_000
