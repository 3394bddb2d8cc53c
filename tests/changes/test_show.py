"""`shadow show`, and `shadow log PATH`."""

import os

import pexpect
import pytest

from shadowsh import ShadowError

from support import assert_cause_and_hint, snapshot

TOKEN = "made-up-4f9c1d7e2b"


def show(box, id_, *arguments):
    return box.api().show(id_, *arguments)


def last_id(box):
    return box.api().log(1)[0]["id"]


def replay(box, copy, id_):
    box.execute("git", "apply", input=box.shadow("show", str(id_)).stdout, cwd=copy)


def test_the_patches_of_all_kinds_of_entry_replay_the_view(box):
    box.write({"text": "1\n2\n", "gone": "bye\n", "old name": "moved\n", "tool": "x", "f": "f\n"})
    copy = box.copy_of_project()
    steps = [
        lambda: box.jail("echo 3 >> text; rm gone; mv 'old name' $'new\\nname'; chmod +x tool"),
        lambda: box.jail("printf '\\0\\1' > blob; ln -sf text f; mkdir d; echo é > d/$'\\xff'"),
        lambda: box.api().checkpoint("two"),
        lambda: box.jail("sed -i 1d text"),
        lambda: box.api().discard("blob"),
        lambda: box.api().undo(),
        lambda: box.api().restore("two"),
    ]
    replayed = 0
    for step in steps:
        step()
        if last_id(box) > replayed:
            replay(box, copy, last_id(box))
            assert snapshot(copy) == box.view()
            replayed = last_id(box)
    assert "restore of two" in box.shadow("log").stdout
    assert show(box, 1, "text").count("diff --git") == 1


def test_an_apply_and_a_rollback_show_what_they_did_to_the_project(box):
    box.write({"text": "1\n"})
    copy = box.copy_of_project()
    box.jail("echo 2 >> text; echo new > new")
    box.shadow("fork", "other")
    for operation in (box.api().apply, box.api().rollback):
        operation()
        replay(box, copy, last_id(box))
        assert snapshot(copy) == snapshot(box.project)
    forked = box.shadow("show", "1", "--session", "other").stdout
    assert "fork of default" in forked and "+new\n" in forked


def test_git_is_told_by_its_refs(box):
    box.write({"a": "1\n"})
    box.commit_all()
    old = box.host("git rev-parse --short=7 HEAD").stdout.strip()
    script = "echo 2 > a; git commit -qam second; touch .git/hooks/x; git rev-parse --short=7 HEAD"
    new = box.jail(script).stdout.strip()
    told = show(box, 1)
    assert f"# .git: refs/heads/main moves from {old} to {new}\n" in told
    assert f"#   {new} second\n" in told and "# .git/hooks/x: added" in told
    box.api().discard()
    discarded = show(box, 2)
    assert f"refs/heads/main moves from {new} to {old}\n" in discarded
    for text in (told, discarded):
        assert text.count("diff --git") == 1 and "objects" not in text
    assert [entry["id"] for entry in box.api().log(paths=".git/refs/heads/main")] == [1, 2]


def test_it_says_what_was_not_kept_or_is_forgotten(box):
    box.write({".gitignore": "out\n"})
    box.commit_all()
    box.jail("echo first > out")
    assert "+first\n" in show(box, 1)  # the view still has it
    assert box.api().show(1, ignored=False) == ""
    with box.terminal("shadow", "show", "1") as child:
        child.expect("1 ignored change in out; to see them: shadow show 1 PATH")
    box.jail("echo other > out; echo kept > text")
    assert show(box, 1) == "# out: added, but its new contents were not kept\n"
    assert "+kept\n" in show(box, 2)
    box.jail("true")
    assert box.shadow("show", "3").stdout.endswith("$ true  (exit 0)\n# it changed nothing\n")
    assert_cause_and_hint(box.shadow("show", "9" * 30, code=None), "shadow ")
    assert_cause_and_hint(box.shadow("show", "1", "--session", "none", code=1), "no session")
    with pytest.raises(ShadowError, match="no entry"):
        show(box, -(10**30))
    box.shadow("gc", "--keep-days", "0")
    assert_cause_and_hint(box.shadow("show", "1", code=1), "forgotten", "keep_days")


def test_no_content_or_command_line_reaches_a_terminal_raw(box):
    box.jail("printf '\\033]0;x\\007\\n' > $'\\033[2J' # \x1b[2J\n# diff --git a/x b/x")
    with box.terminal("shadow", "show", "1", env={"NO_COLOR": "1"}) as child:
        child.expect(pexpect.EOF)
    assert b"+\\033]0;x\\a" in child.before and b"\x1b" not in child.before
    assert child.before.count(b"\ndiff --git") == 1


def test_no_apply_or_rollback_shows_a_secret(box):
    settings = f'{{\n"name": "a",\n"api_key": "{TOKEN}Zx81Qq"\n}}\n'
    box.write({".env": f"KEY={TOKEN}\n", "id_rsa": f"{TOKEN}\n", "local.json": settings})
    box.write({"old/.env": f"KEY={TOKEN}-old\n", "text": "1\n"})
    assert TOKEN in box.host("cat local.json").stdout
    box.jail('echo ADDED=1 >> .env; rm id_rsa; sed -i \'s/"a"/"b"/\' local.json; echo 2 > text')
    box.jail("mv old new")
    session = box.api()
    session.apply(include_sensitive=True)
    assert box.read(".env") == f"KEY={TOKEN}\nADDED=1\n" and TOKEN in box.read("new/.env")
    shown = [show(box, id_) for id_ in (1, 2, 3)]
    session.rollback()
    session.discard()
    box.host("rm -r .env id_rsa local.json old")  # so that only the history knows them
    box.shadow("stop")
    shown += [box.shadow("show", str(id_)).stdout for id_ in range(1, 6)]
    assert TOKEN not in "".join(shown)
    assert "#   +ADDED=" in shown[2] and "\n+2\n" in shown[2]
    assert "# id_rsa: it holds secrets" in shown[2]
    assert "# local.json: modified; it is a secret" in shown[2]


@pytest.mark.parametrize("how", ["listed", "listed and deleted", "moved", "no longer exposed"])
def test_a_file_that_is_masked_later_is_masked_in_earlier_entries(box, how):
    name = ".env" if how == "no longer exposed" else "notes.dat"
    box.write({name: f"A={TOKEN}\n"})
    box.configure(f'expose = ["{box.project}/.env"]' if name == ".env" else "")
    box.jail(f"echo B=2 >> {name}")
    box.api().discard()
    if how != "moved":
        box.jail(f"echo C=3 >> {name}")
        box.api().apply(include_sensitive=True)
    ids = [entry["id"] for entry in box.log()]
    assert TOKEN in show(box, 1) and TOKEN in show(box, ids[-1])
    box.configure('mask = ["notes.dat"]' if how.startswith("listed") else "")
    if how == "moved":
        os.rename(box.project / name, box.project / ".env")
    elif how == "listed and deleted":
        os.unlink(box.project / name)
    for id_ in ids:
        assert TOKEN not in (text := show(box, id_)) and f"# {name}: " in text


def test_a_copy_of_a_file_that_is_masked_later_is_masked_too(box):
    box.write({"notes.dat": f"{TOKEN}\n"})
    box.jail("cp notes.dat copy.dat")
    assert TOKEN in show(box, 1)
    box.configure('mask = ["notes.dat"]')
    assert TOKEN not in (text := show(box, 1)) and "# copy.dat: " in text


def test_the_log_of_a_path_has_only_what_changed_it(box):
    box.write({"src/a": "a\n", "other": ""})
    library = box.home / "lib"
    library.mkdir()
    box.shadow("run", "-q", "--also", library, "--", "true")
    box.jail("echo b >> src/a; echo x > other")  # 2
    box.jail("echo y > other; echo l > ../lib/l")
    box.jail("mv src/a src/b")
    box.jail("echo c >> src/b; touch src/bb")  # 5

    def ids(*paths, last=None):
        return [entry["id"] for entry in box.api().log(last, paths=paths)]

    assert ids("src/b") == ids("src") == [2, 4, 5]
    assert ids("src/a") == [2, 4] and ids("src/bb") == [5] and ids("never") == []
    assert ids("other", "src/bb") == [2, 3, 5] and ids(library) == ids("../lib/l") == [3]
    entries = box.json("log", "b", "-n", "2", cwd=box.project / "src")["entries"]
    assert [[(c["kind"], c["path"]) for c in entry["changes"]] for entry in entries] == [
        [("renamed", "src/b")],
        [("modified", "src/b")],
    ]
    assert "+++ b/../lib/l\n" in show(box, 3)
    assert box.shadow("log", "never").stdout == "no entry of the log changed never\n"
    assert_cause_and_hint(box.shadow("log", "/etc", code=1), "not in the project")
