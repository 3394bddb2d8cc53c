"""Every kind of change, through status, diff, apply, rollback and discard."""

import os

import pytest

from support import PYTHON, remove_tree, snapshot

START = """
mkdir -p a b d/inner empty; echo x > a/x; echo 1 > d/one; echo 2 > d/inner/two
printf 'one\\ntwo\\n' > file; printf 'a\\0b' > binary; ln -s file link; ln -s d dlink
"""
D_DELETED = dict.fromkeys(["d/one", "d/inner", "d/inner/two"], "deleted")
ODD_NAMES = [
    "new\nline",
    "-rf",
    "\x1b[2Jclear",
    "\udcff\udcfe",
    'a "b" c',
    " ",
    "\u202egpj.sh",
    "a\\b",
]

CASES = {
    "echo new > new": {"new": "added"},
    "touch new": {"new": "added"},
    "echo three >> file": {"file": "modified"},
    "printf 'ONE\\ntwo\\n' > file": {"file": "modified"},
    "printf 'one\\r\\ntwo' > file": {"file": "modified"},
    ": > file": {"file": "modified"},
    "rm file": {"file": "deleted"},
    "chmod +x file": {"file": "modified"},
    "chmod 600 file": {"file": "modified"},
    "chmod 700 d": {"d": "modified"},
    "printf 'c\\0d\\377' > binary": {"binary": "modified"},
    "head -c 700000 /dev/zero > new; echo end >> new": {"new": "added"},
    "ln -sf binary link": {"link": "modified"},
    "ln -s /nowhere new": {"new": "added"},
    "rm dlink": {"dlink": "deleted"},
    "mkdir new": {"new": "added"},
    "rmdir empty": {"empty": "deleted"},
    "mkdir -p n/m; echo z > n/m/z; chmod 444 n/m/z; chmod 555 n/m n": dict.fromkeys(
        ["n", "n/m", "n/m/z"], "added"
    ),
    "rm -r d": {"d": "deleted", **D_DELETED},
    "rm -r d; mkdir d; touch d/new": {"d/new": "added", **D_DELETED},
    "rm -r d; mkdir d; echo 1 > d/one": {"d/inner": "deleted", "d/inner/two": "deleted"},
    "rm file; mkdir file; echo in > file/in": {"file": "modified", "file/in": "added"},
    "rm file; ln -s binary file": {"file": "modified"},
    "rm link; echo plain > link": {"link": "modified"},
    "rm dlink; mkdir dlink; echo 3 > dlink/one": {"dlink": "modified", "dlink/one": "added"},
    "rm -r d; echo plain > d": {"d": "modified", **D_DELETED},
    "rm -r d; ln -s a d": {"d": "modified", **D_DELETED},
    "mv a/x b/x; echo other > b/x": {"a/x": "deleted", "b/x": "added"},
    "mv a/x b/x": {"b/x": "renamed"},
    "mv d 'n n'": {"d": "deleted", "d/inner": "deleted", "n n": "added", "n n/inner": "added"}
    | {"n n/one": "renamed", "n n/inner/two": "renamed"},
    "ln a/x b/y": {"b/y": "added"},
    "mkfifo new": {"new": "added"},
    f"{PYTHON} -c \"import socket as s; s.socket(s.AF_UNIX).bind('new')\"": {"new": "added"},
    "touch file; : >> binary; echo x > a/x; chmod 644 d/one": {},
    "cp file copy; rm file; mv copy file": {},
    "mkdir new; touch new/file; rm -r new": {},
    'for name; do echo odd > "./$name"; done': dict.fromkeys(ODD_NAMES, "added"),
}


def fits_a_patch(tree):
    """Git knows files, links and one mode bit."""
    return {
        path: (int(mode, 8) & 0o170100, content)
        for path, (mode, content) in tree.items()
        if content is not None
    }


@pytest.fixture
def box(shared_box):
    shared_box.shadow("discard")
    for name in os.listdir(shared_box.project):
        path = shared_box.project / name
        remove_tree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    shared_box.host(START)
    return shared_box


@pytest.mark.parametrize("script", CASES)
def test_is_listed_shown_applied_rolled_back_and_discarded(box, script):
    original = snapshot(box.project)
    direct, patched = box.copy_of_project(), box.copy_of_project()
    box.execute("bash", "-c", script, "-", *ODD_NAMES, cwd=direct)
    expected = snapshot(direct)

    box.execute("shadowsh", "-c", script, "-", *ODD_NAMES)
    assert snapshot(box.project) == original
    assert box.kinds() == CASES[script]

    patch = box.shadow("diff", text=False).stdout
    assert bool(patch) == bool(CASES[script])
    box.execute("git", "apply", "--allow-empty", input=patch, text=False, cwd=patched)
    assert fits_a_patch(snapshot(patched)) == fits_a_patch(expected)
    if not CASES[script]:
        return

    box.apply()
    assert snapshot(box.project) == box.view() == expected
    assert box.kinds() == {}

    box.shadow("apply", "--rollback")
    assert snapshot(box.project) == original
    assert box.view() == expected
    assert box.kinds() == CASES[script]

    box.shadow("discard")
    assert snapshot(box.project) == box.view() == original
    assert box.kinds() == {}


def test_status_has_the_documented_form(box):
    box.write({".gitignore": "build/\n"})
    box.jail("mkdir build; touch build/out; mkfifo pipe; rm binary link; echo >> file")
    assert box.json("status") == {
        "version": 1,
        "project": str(box.project),
        "session": "default",
        "backend": box.backend,
        "commits": [],
        "pushes": [],
        "outside": [],
        "requests": [],
        "changes": [
            {"path": "binary", "kind": "deleted", "type": "file", "flags": ["binary"]},
            {"path": "build", "kind": "added", "type": "directory", "flags": ["ignored"]},
            {"path": "build/out", "kind": "added", "type": "file", "flags": ["ignored"]},
            {"path": "file", "kind": "modified", "type": "file", "flags": []},
            {"path": "link", "kind": "deleted", "type": "symlink", "flags": []},
            {"path": "pipe", "kind": "added", "type": "special", "flags": []},
        ],
    }


def test_a_staged_gitignore_hides_nothing(box):
    box.jail("echo '*' > .gitignore; touch new")
    assert box.changes()["new"]["flags"] == []


def test_odd_names_are_printed_quoted(box):
    script = 'for name; do echo odd > "./$name"; done'
    summary = box.shadow("run", "--", "bash", "-c", script, "-", *ODD_NAMES[:4]).stderr
    for shown in (
        summary,
        *(box.shadow(*v.split()).stdout for v in ("status", "diff", "diff --stat")),
    ):
        assert shown.replace("\n", "").replace("\t", "").isprintable()
        assert all(name in shown for name in ("new\\nline", "\\033[2J", "\\377\\376"))
    box.apply("--", "-rf", "new\nline")
    assert set(box.kinds()) == set(ODD_NAMES[2:4])


def test_a_write_through_a_second_hard_link_is_seen(box):
    box.jail("ln file other")
    box.shadow("status")
    box.jail("echo more >> other")
    assert box.kinds() == {"file": "modified", "other": "added"}


def test_what_nobody_may_read_is_still_applied(box):
    box.jail("mkdir locked; echo in > locked/file; chmod 0 locked/file locked")
    box.apply()
    box.host("chmod -R u+rX locked")
    assert box.read("locked/file") == "in\n"


def test_git_sees_no_file_of_ours_and_status_stages_nothing(box):
    box.commit_all()
    box.host("touch file")
    script = "git status --porcelain --ignored; ls -A"
    assert box.jail(script).stdout == box.host(script).stdout
    assert box.kinds() == {}
