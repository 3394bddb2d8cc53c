"""read_file, write_file and edit_file."""

import codecs
import os
import re

import pytest

from shadowsh.errors import ShadowError
from shadowsh.mcp.fileaccess import FileAccess
from shadowsh.mcp.jail import Jail
from shadowsh.mcp.output import MOST_BYTES

from mcp_server.editor import connected
from support import PATIENCE, snapshot, write_files

USES = {"read_file": {}, "write_file": {"content": "x"}, "edit_file": {"old": "e", "new": "x"}}


def staged_bytes(box, name):
    return box.execute("shadowsh", "-c", 'cat -- "$0"', name, text=False).stdout


@pytest.mark.parametrize(
    "name", ["a b/c'd\".txt", "-n", "$(touch pwned)`id`;*", "line\nbreak\n", "deep/er/é\x1b[2J"]
)
def test_any_name_and_content_stay_text(shared_box, editor, name):
    content = f'["$(touch pwned)", {name!r}, "\\n"]\r\n\x1b[2Jno last newline'
    editor.call("write_file", path=name, content=content)
    assert editor.call("read_file", path=f"{shared_box.project}/{name}") == content
    assert staged_bytes(shared_box, name) == content.encode()
    assert name in shared_box.changes() and "pwned" not in shared_box.changes()
    assert not (shared_box.project / name).exists()


@pytest.mark.parametrize("content", ["", "null", '{"a":  1}', "line\n" * 400_000], ids=len)
def test_content_arrives_as_it_was_sent(shared_box, editor, content):
    editor.call("write_file", path="sent", content=content)
    assert staged_bytes(shared_box, "sent") == content.encode()


@pytest.mark.parametrize(
    ("bom", "codec", "end"),
    [
        (b"", "utf-8", "\n"),
        (b"", "utf-8", "\r\n"),
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "\n"),
    ],
)
def test_a_file_keeps_its_mode_encoding_and_line_ends(shared_box, editor, bom, codec, end):
    def spelled(text):
        return bom + text.replace("\n", end).encode(codec)

    name = f"kept-{codec}-{len(bom)}-{len(end)}"
    shared_box.write({name: spelled("één\ntwo\nlast")})
    (shared_box.project / name).chmod(0o751)
    assert editor.call("read_file", path=name) == f"één{end}two{end}last"
    editor.call("edit_file", path=name, old="\ntwo\nla", new="\n2\n3\nla")
    assert staged_bytes(shared_box, name) == spelled("één\n2\n3\nlast")
    editor.call("write_file", path=name, content="all\nnew")
    assert staged_bytes(shared_box, name) == spelled("all\nnew")
    assert shared_box.jail(f"stat -c %a {name}").stdout == "751\n"


def test_an_edit_keeps_stray_bytes_and_mixed_line_ends(shared_box, editor):
    shared_box.write({"mixed": b"caf\xe9\r\nunix\ndos\r\n"})
    assert "not UTF-8" in editor.call("read_file", path="mixed")
    editor.call("edit_file", path="mixed", old="unix", new="a\n\\1")
    editor.call("edit_file", path="mixed", old="dos", new="c\nd")
    assert staged_bytes(shared_box, "mixed") == b"caf\xe9\r\na\n\\1\nc\r\nd\r\n"


@pytest.mark.parametrize(
    ("old", "cause"), [("absent", "not found"), ("b", "3 times"), ("aa", "2 times"), ("", "empty")]
)
def test_an_edit_needs_exactly_one_match(shared_box, editor, old, cause):
    shared_box.write({"matches": "aaa b b b\n"})
    assert cause in editor.refusal("edit_file", path="matches", old=old, new="x")
    assert "matches" not in shared_box.changes()


def test_overlapping_edits_of_one_file_all_land(shared_box, editor):
    shared_box.write({"many": "".join(f"<{n}>\n" for n in range(10))})
    calls = [editor.start("edit_file", path="many", old=f"<{n}>", new=f"{n}") for n in range(10)]
    assert not any(call.result(PATIENCE).is_error for call in calls)
    assert staged_bytes(shared_box, "many").split() == [b"%d" % n for n in range(10)]


def test_a_write_does_not_overwrite_what_a_job_wrote_since_the_read(shared_box):
    def use(file):
        file.write(file.read(file.size).upper())
        shared_box.jail("echo job >> raced")
        return "done"

    shared_box.jail("echo first > raced")
    with pytest.raises(ShadowError, match="another process changed it"):
        FileAccess(Jail(shared_box.api().location, {}), "edit_file", "raced", use).answer()
    assert staged_bytes(shared_box, "raced") == b"first\njob\n"


def test_a_write_is_one_readable_log_entry_that_can_be_undone(shared_box, editor):
    editor.call("write_file", path=f"{shared_box.project}/my notes", content="first draft\n")
    editor.call("edit_file", path="my notes", old="first", new="second")
    written, edited = shared_box.log()[-2:]
    assert (written["command"], written["exit_code"]) == ("write_file 'my notes'", 0)
    assert edited["command"] == "edit_file 'my notes'"
    assert [change["path"] for change in edited["changes"]] == ["my notes"]
    shared_box.api().undo()
    assert editor.call("read_file", path="my notes") == "first draft\n"


def test_a_symlink_within_the_view_is_followed_and_stays(shared_box, editor):
    editor.run("echo old > target; ln -s target alias")
    editor.call("edit_file", path="alias", old="old", new="new")
    assert shared_box.jail("readlink alias; cat target").stdout == "target\nnew\n"


@pytest.mark.parametrize("tool", USES)
def test_a_path_outside_the_view_is_refused(shared_box, editor, tool):
    box = shared_box
    write_files(box.home, {"private": "private text", "project-2/file": "private text"})
    box.host(f"ln -sfn {box.home}/private out; ln -sfn .. up; cat out up/private ../private")
    editor.run("echo jailed text > /tmp/own; ln -sfn /tmp/own staged; cat staged /etc/passwd")
    before = snapshot(box.home, skip=[".local"])
    plain = ["../private", "~/private", "new/../../private", "/etc/passwd", "/tmp/own"]
    plain += [f"{box.project}/../private", f"{box.project}-2/file"]
    for path in [*plain, "out", "up/private", "up/new/file", "staged", "/proc/self/root/tmp/own"]:
        refusal = editor.refusal(tool, path=path, **USES[tool])
        assert "outside the view" in refusal and " text" not in refusal
        assert ("symlink" in refusal) == (path not in plain), refusal
    assert snapshot(box.home, skip=[".local"]) == before
    assert box.jail("cat /tmp/own; ls ~").stdout == "jailed text\nproject\n"


@pytest.mark.parametrize("tool", USES)
def test_what_is_no_regular_file_is_refused(editor, tool):
    editor.run("mkdir -p odd; cd odd; [ -p pipe ] || mkfifo pipe; ln -sfn loop loop")
    causes = {"odd": "directory", ".": "directory", "absent/": "directory", "odd/pipe": "fifo"}
    causes |= {"odd/loop": "loop", "": "not a path", "a\0b": "not a path", "a" * 5000: "not a path"}
    for path, cause in causes.items():
        assert cause in editor.refusal(tool, path=path, **USES[tool])


def test_a_failure_gives_the_systems_cause(shared_box, editor):
    editor.run("echo kept > fixed; chmod 444 fixed; touch closed; chmod 0 closed")
    big = "x" * 1_000_000  # more than the pipe holds
    assert "Permission denied" in editor.refusal("write_file", path="fixed", content=big)
    assert "Permission denied" in editor.refusal("read_file", path="closed")
    assert "Permission denied" in editor.refusal("edit_file", path="closed", old="a", new="b")
    assert "Not a directory" in editor.refusal("write_file", path="fixed/a", content="")
    assert "No such file" in editor.refusal("read_file", path="missing")
    assert "No such file" in editor.refusal("edit_file", path="missing", old="a", new="b")
    assert staged_bytes(shared_box, "fixed") == b"kept\n"
    editor.run("rm -f fixed closed")


def test_a_binary_file_is_named_and_not_shown(shared_box, editor):
    shared_box.write({"image": bytes(range(256))})
    assert "binary file of 256 bytes" in editor.refusal("read_file", path="image")
    assert "binary" in editor.refusal("edit_file", path="image", old="A", new="B")


def test_a_long_file_comes_in_parts_that_add_up(shared_box, editor):
    text = "".join(f"lïne {n}\n" for n in range(1, 8001))
    shared_box.write({"long": text, "wide": "é" * MOST_BYTES})
    parts, line = [], 1
    while line:
        part, _, note = editor.call("read_file", path="long", first_line=line).partition("\n[trunc")
        line = note and int(re.search(r"capped.*first_line=(\d+)", note)[1])
        parts.append(part)
    assert "".join(parts) == text and len(parts) == 3
    assert editor.call("read_file", path="long", first_line=7, line_count=2) == "lïne 7\nlïne 8\n"
    assert "ends before" in editor.refusal("read_file", path="long", first_line=8001)
    assert "Line 1 alone is longer" in editor.call("read_file", path="wide")


def test_a_huge_file_can_be_read_in_parts_but_not_edited(shared_box, editor):
    shared_box.host("seq 3000000 > huge")
    assert "truncated" in editor.call("read_file", path="huge")
    assert editor.call("read_file", path="huge", first_line=2_999_999) == "2999999\n3000000\n"
    assert "larger than" in editor.refusal("edit_file", path="huge", old="1", new="2")
    os.remove(shared_box.project / "huge")


def test_added_roots_are_in_the_view_but_their_credentials_are_not(box):
    write_files(box.home, {"lib/a.py": "old\n", ".ssh/id_ed25519": "made-up", "notes": "old\n"})
    with connected(box, "--also", "../lib", "--backend", "copy") as editor:
        editor.call("edit_file", path="../lib/a.py", old="old", new="new")
        assert "+new" in editor.call("diff", paths=[f"{box.home}/lib"])
        assert "outside the view" in editor.refusal("read_file", path="~/notes")
    assert box.kinds() == {"../lib/a.py": "modified"} and box.session["backend"] == "copy"
    assert (box.home / "lib/a.py").read_text() == "old\n"
    with connected(box, "--session", "wide") as editor:
        box.shadow("run", "--session", "wide", "--also", "~", "--", "true")
        assert editor.call("read_file", path="~/notes") == "old\n"
        assert "No such file" in editor.refusal("read_file", path="~/.ssh/id_ed25519")


def test_a_write_after_a_stale_read_does_not_drop_the_persons_edit(shared_box, editor):
    shared_box.write({"both": "one\ntwo\nthree\n"})
    editor.call("read_file", path="both")
    shared_box.write({"both": "one\ntwo\nthe person's\n"})
    stale = {"path": f"{shared_box.project}/both", "content": "the agent's\ntwo\nthree\n"}
    assert "read all of it again" in editor.refusal("write_file", **stale)
    editor.call("edit_file", path="both", old="two", new="2")
    for part in ({"first_line": 3}, {"line_count": 2}):
        editor.call("read_file", path="both", **part)
        assert "has changed" in editor.refusal("write_file", **stale)
    assert editor.call("read_file", path="both", first_line=3) == "the person's\n"
    for word in ("first", "second"):
        editor.call("write_file", path="both", content=f"{word}\n2\nthe person's\n")
    shared_box.apply("both")
    assert shared_box.read("both") == "second\n2\nthe person's\n"


def test_a_write_is_refused_however_the_agent_saw_the_older_file(shared_box, editor):
    shared_box.write({"by-cat": "old\n"})
    editor.run("cat by-cat")
    editor.refusal("read_file", path="was-absent")
    shared_box.write({"by-cat": "mine\n", "was-absent": "mine\n"})
    for name in ("by-cat", "was-absent"):
        assert "has changed" in editor.refusal("write_file", path=name, content="theirs\n")
        assert editor.call("read_file", path=name) == "mine\n"
        editor.call("write_file", path=name, content="mine\ntheirs\n")


def test_the_agents_own_restore_or_removal_needs_no_new_read(shared_box, editor):
    editor.call("write_file", path="own", content="1")
    editor.call("checkpoint", name="own-1")
    editor.call("write_file", path="own", content="2")
    editor.call("restore", name="own-1")
    editor.call("write_file", path="own", content="3")
    editor.run("rm own")
    editor.call("write_file", path="own", content="4")
    assert staged_bytes(shared_box, "own") == b"4"
