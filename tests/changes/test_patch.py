from hypothesis import given
from hypothesis import strategies as st

from shadowsh.text import linediff

lines = st.lists(st.sampled_from("abcdef"), max_size=30)


def patched(old, new):
    result = list(old)
    for edit in reversed(linediff.edits(old, new)):
        result[edit.old_start : edit.old_end] = new[edit.new_start : edit.new_end]
    return result


@given(lines, lines)
def test_edits_lead_from_old_to_new(old, new):
    assert patched(old, new) == new


def test_a_long_text_still_gets_small_edits():
    old = list(range(100_000))
    new = [-1 if line % 10_000 == 5 else line for line in old]
    assert len(linediff.edits(old, new)) == 10
    assert patched(old, new) == new


def test_the_patch_is_what_git_prints(box):
    box.write({"text": "".join(f"{n}\n" for n in range(40)), "gone": "bye", "a b": "1\n"})
    box.commit_all()
    box.jail("sed -i '2d; 9s/.*/x/; 30a y' text; rm gone; echo 2 >> 'a b'; chmod +x 'a b'")
    assert box.shadow("diff").stdout == box.jail("git diff").stdout
    assert box.shadow("diff", "text").stdout == box.jail("git diff text").stdout
    assert box.shadow("diff", "--stat").stdout == box.jail("git diff --stat").stdout


def test_what_a_patch_cannot_hold_is_told_first(box):
    box.commit_all()
    box.jail("mkdir empty; mkfifo pipe; truncate -s 1G huge; git commit -q --allow-empty -m x")
    told = box.shadow("diff").stdout.splitlines()
    assert all(line.startswith("# ") for line in told)
    named = {line.split(":")[0] for line in told if not line.startswith("#  ")}
    assert named == {"# empty", "# pipe", "# huge", "# .git"}


def test_wide_text_is_read_at_a_terminal_and_stays_exact_in_a_pipe(box):
    def versions(word):
        files = {codec: f"é\n{word} {codec}\n".encode(codec) for codec in ("utf-16", "utf-32-be")}
        return files | {"blob": b"\0\1\n" + word.encode()}

    staged = versions("new") | {"converted": "same\n".encode("utf-16")}
    box.write(versions("old") | {"converted": "same\n"})
    for name, data in staged.items():
        box.jail(f"cat > {name}", input=data, text=False)
    with box.terminal("shadow", "diff", env={"TERM": "dumb"}) as child:
        shown = child.read().decode().replace("\r\n", "\n")
    for codec, name in (("utf-16", "UTF-16LE with BOM"), ("utf-32-be", "UTF-32BE")):
        heading = f"encoding {name}\n--- a/{codec}\n+++ b/{codec}\n@@ -1,2 +1,2 @@\n"
        assert f"{heading} é\n-old {codec}\n+new {codec}\n" in shown
    assert "encoding 8-bit -> UTF-16LE with BOM\n" in shown
    assert shown.count("Binary files differ") == 1
    assert box.shadow("diff", "--stat").stdout.splitlines()[:4] == [
        " blob      | Bin 6 -> 6 bytes",
        " converted | 0",
        " utf-16    | 2 +-",
        " utf-32-be | 2 +-",
    ]
    assert [path for path, each in box.changes().items() if "binary" in each["flags"]] == ["blob"]
    copy = box.copy_of_project()
    box.execute("git", "apply", input=box.shadow("diff").stdout, cwd=copy)
    assert {name: (copy / name).read_bytes() for name in staged} == staged
