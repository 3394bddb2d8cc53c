import os

import pexpect
import pytest

from support import assert_cause_and_hint, snapshot

LINES = "".join(f"line {number}\n" for number in range(30))


def finish(screen, keys="\r"):
    screen.child.send(keys)
    screen.child.expect(pexpect.EOF)
    return screen.child.before.decode()


def test_files_are_accepted_rejected_or_left(box):
    box.write({"d/gone": "bye\n"})
    box.jail("rm -r d; mkdir n; echo 1 > n/a; echo 2 > n/b; echo 3 > c")
    with box.screen("shadow", "review") as screen:
        screen.wait_for(r"D d/gone .*\n.*A c .*-bye")
        screen.press("?", "accept, reject or undecide")
        screen.press("x", "-bye")
        screen.press("YNY", r"\[\+\] D d/gone.*\n\[-\] A c.*\n\[\+\] A n/a.*\n\[ \] A n/b")
        assert "applied 4 changes" in finish(screen)
    assert set(snapshot(box.project)) == {"n", "n/a"}
    assert box.kinds() == {"c": "added", "n/b": "added"}


def test_quitting_applies_nothing(box):
    box.jail("touch a")
    with box.screen("shadow", "review") as screen:
        screen.wait_for("A a")
        assert "nothing applied" in finish(screen, "Yq")
    assert os.listdir(box.project) == []


def test_a_command_line_typed_by_mistake_applies_nothing(box):
    box.jail("touch a")
    with box.screen("shadow", "review") as screen:
        screen.wait_for("A a")
        screen.press("mypy\r", "Enter again to apply")
        assert "nothing applied" in finish(screen, "q")


def test_changed_words_are_marked(box):
    box.write({"file": "keep this old word\n"})
    box.jail("sed -i s/old/new/ file")
    with box.screen("shadow", "review") as screen:
        screen.wait_for(r"\+keep this new word")
        row = next(n for n, line in enumerate(screen.cells.display) if "new word" in line)
        cells = screen.cells.buffer[row].values()
        assert "".join(cell.data for cell in cells if cell.reverse) == "new"
        assert {cell.fg for cell in cells if cell.data == "k"} == {"green"}


@pytest.mark.parametrize("later", ["echo later >> file", "rm file"])
@pytest.mark.parametrize("keys", ["Y", "yn"])
def test_exactly_the_bytes_shown_are_applied(box, later, keys):
    box.write({"file": LINES})
    box.jail("sed -i -e 1s/line/first/ -e 30s/line/last/ file")
    shown = LINES.replace("line 0", "first 0")
    with box.screen("shadow", "review") as screen:
        screen.wait_for(r"\+last")
        box.jail(later)
        finish(screen, keys + "\r")
    assert box.read("file") == (shown.replace("line 29", "last 29") if keys == "Y" else shown)
    assert list(box.kinds()) == ["file"]


def test_accepting_all_leaves_out_what_is_sensitive_and_takes_git_whole(box):
    box.commit_all()
    box.jail("touch .envrc plain; git add plain; git commit -qm second")
    with box.screen("shadow", "review") as screen:
        screen.wait_for(r"sensitive: it runs when")
        finish(screen, "A\r")
    assert box.kinds() == {".envrc": "added"}
    assert box.host("git fsck; git log -1 --format=%s").stdout == "second\n"


@pytest.mark.parametrize(
    ("keys", "result"), [("m", "mine\n"), ("t", "theirs\n"), ("e", "mine\ntheirs\n")]
)
def test_a_conflict_is_resolved(box, keys, result):
    box.write({"file": "base\n"})
    box.jail("echo theirs > file")
    box.write({"file": "mine\n"})
    with box.screen("shadow", "review", env={"EDITOR": "sed -i /^[^a-z]/d"}) as screen:
        screen.wait_for("conflict: changed in the project too")
        screen.press(keys, r"\[[m+]\] C file")
        finish(screen)
    assert box.read("file") == box.jail("cat file").stdout == result
    assert box.kinds() == {}


@pytest.mark.parametrize("columns", [100, 40])
@pytest.mark.parametrize("verb", ["status", "diff", "log", "review", "watch"])
def test_no_name_or_content_can_hide_or_fake_a_line(shared_box, verb, columns):
    trick = "\x1b[1A\x1b[2K\r\u202e\u2028\x9b"
    shared_box.execute("shadowsh", "-c", f'echo "seen$0end" > "z$0\nz"; : > a # {trick}', trick)
    with shared_box.screen("shadow", verb, size=(60, columns)) as screen:
        if verb == "review":
            screen.wait_for("help")
            screen.press("J", r"\+seen\\033\[1A")
        else:
            screen.wait_for(r"\\nz")
        for piece in ("\x1b[1A\x1b[2K", "\u202e", "\u2028", "\x9b"):
            assert piece.encode() not in screen.raw


def test_without_a_terminal_it_points_to_diff(box):
    assert_cause_and_hint(box.shadow("review", code=2), "shadow diff")


def test_a_long_diff_goes_through_the_pager_and_a_short_one_does_not(box):
    for count, is_paged in ((3, False), (100, True)):
        box.jail(f"seq {count} > file")
        with box.terminal("shadow", "diff", env={"PAGER": "sed s/^/paged/"}) as child:
            assert (b"paged" in child.read()) == is_paged


@pytest.mark.parametrize("pager", ["no-such-pager", "/etc/passwd"])
def test_a_pager_that_cannot_run_is_a_failure(box, pager):
    box.jail("seq 100 > file")
    with box.terminal("shadow", "diff", env={"PAGER": pager}) as child:
        assert f"cannot run the pager, {pager}".encode() in child.read()
        assert child.wait() == 1


def stage(box, data):
    box.jail("cat > file", input=data, text=False)


@pytest.mark.parametrize(("bom", "codec"), [("\ufeff", "utf-16-be"), ("", "utf-32-le")])
def test_one_hunk_of_a_wide_text_lands_in_its_encoding(box, bom, codec):
    first = LINES.replace("line 0", "première")
    both = (bom + first.replace("line 29", "last")).encode(codec)
    box.write({"file": (bom + LINES).encode(codec)})
    stage(box, both)
    with box.screen("shadow", "review") as screen:
        screen.wait_for(r"encoding UTF-(.|\n)*\+première(.|\n)*\+last")
        finish(screen, "yn\r")
    assert (box.project / "file").read_bytes() == (bom + first).encode(codec)
    assert box.view()["file"][1] == both


def test_a_change_of_encoding_is_told_and_taken_whole(box):
    converted = LINES.replace("line 0", "first").replace("line 29", "last").encode()
    box.write({"file": LINES.encode("utf-16")})
    stage(box, converted)
    with box.screen("shadow", "review") as screen:
        screen.wait_for(r"encoding UTF-16LE with BOM -> 8-bit(.|\n)*\+first(.|\n)*\+last")
        finish(screen, "y\r")
    assert (box.project / "file").read_bytes() == converted


@pytest.mark.parametrize("theirs", ["utf-16", "utf-8"])
def test_a_wide_conflict_is_edited_as_utf8_and_lands_in_the_persons_encoding(box, theirs):
    box.write({"file": "base\n".encode("utf-16")})
    stage(box, "theirs é\n".encode(theirs))
    box.write({"file": "mine\n".encode("utf-16")})
    editor = r"sed -i -e 's/\xff//' -e t -e '/^[<=>]/d' -e 's/mine/&\xff/'"  # first a stray byte
    with box.screen("shadow", "review", env={"EDITOR": editor}) as screen:
        screen.wait_for("conflict: changed in the project too")
        screen.press("e", "save it as UTF-8")
        screen.press("e", r"\[\+\] C file")
        finish(screen)
    assert (box.project / "file").read_bytes() == "mine\ntheirs é\n".encode("utf-16")
    assert box.kinds() == {}
