"""Work that the jail writes outside every root is named, can be exported, and is kept."""

import json
import os
import tempfile
from pathlib import Path

import pytest

from support import PYTHON, assert_cause_and_hint, remove_tree, snapshot, write_files


def outside(box, **options):
    """Each path, from home if it is there, with its kind."""
    files = box.json("status", **options)["outside"]
    return {file["path"].replace(f"{box.home}/", "~/"): file["kind"] for file in files}


def exported(box, *arguments, **options):
    """The contents of the outside files in a new export, by their paths from home."""
    directory = box.root / os.urandom(4).hex()
    box.shadow("export", *arguments, directory, **options)
    files = snapshot(directory / "outside-project").items()
    return {f"/{p}".replace(f"{box.home}/", "~/"): data for p, (_, data) in files if data}


def as_agent(box, program):
    return box.shadow("run", "--agent", "claude", "--", PYTHON, "-c", f"{WRITE}\n{program}")


WRITE = """
import os
def write(path, text="x"):
    os.makedirs(os.path.dirname(path := os.path.expanduser(path)), exist_ok=True)
    open(path, "w").write(text)
"""


def test_a_sibling_is_named_everywhere_and_outlasts_all_but_its_own_discard(box):
    (box.home / "lib").mkdir()
    script = "mkdir ../lib; printf work > ../lib/a.py; touch staged"
    summary = box.shadow("run", "--", "sh", "-c", script).stderr
    assert "~/lib/a.py  never applied" in summary and "shadow export DIR" in summary
    for result in (box.shadow("status"), box.apply(), box.apply()):
        assert "1 file outside the project, never applied\n  outside   ~/lib/a.py" in result.stdout
        assert "shadow export DIR" in result.stdout and "--also ~/lib\n" in result.stdout
    file = {"path": f"{box.home}/lib/a.py", "group": f"{box.home}/lib", "kind": "home"}
    assert box.json("apply", "--all", "--yes")["outside"] == box.api().status()["outside"] == [file]

    box.shadow("discard", "--yes")
    box.shadow("stop")
    said = box.shadow("gc", "--keep-days", "0").stdout
    assert "kept 1 file" in said and "~/lib/a.py" in said and "removed 0 unused" in said
    assert exported(box) == {"~/lib/a.py": b"work"}
    assert box.jail("cat ../lib/a.py").stdout == "work"

    refused = box.shadow("discard", "--outside", code=1).stderr
    assert "~/lib/a.py" in refused and "cannot be undone" in refused and outside(box)
    assert "discarded 1 file" in box.shadow("discard", "--outside", "--yes").stdout
    box.jail("test ! -e ../lib")
    box.shadow("stop")
    assert "removed 1 unused" in box.shadow("gc", "--keep-days", "0").stdout


def test_a_discard_of_outside_work_waits_for_jobs(box):
    box.jail("echo a > ~/a; sleep 100 > /dev/null 2>&1 &")
    assert_cause_and_hint(box.shadow("discard", "--outside", "--yes", code=1), "shadow stop")
    assert outside(box) == {"~/a": "home"}


def test_routine_files_and_our_own_are_not_named(box):
    pem = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    write_files(box.home, {".bashrc": "export TOKEN=ghp_" + "a" * 36, ".npmrc": "n"})
    write_files(box.home, {".cache/uv/a": "", ".claude/settings.json": "{}", "ca": f"# a\n{pem}"})
    (box.home / "link").symlink_to("project")
    box.env |= {"SSL_CERT_FILE": f"{box.home}/ca", "TMPDIR": f"{box.home}/scratch"}
    box.configure('expose = ["~/.npmrc"]')
    noise = (
        ".cache/uv/b .cache/x/y .bash_history .npm/_logs/a .local/state/a .cargo/registry/a "
        "scratch/a build/CACHEDIR.TAG build/a.o lib/__pycache__/a.pyc /tmp/notes /var/tmp/a/b"
    )
    script = f"cd; for p in {noise}; do mkdir -p $(dirname $p); echo x > $p; done; mkfifo pipe"
    env = {"PWD": f"{box.home}/link"}
    assert box.shadow("run", "--", "sh", "-c", script, env=env).stderr == ""
    own = "for p in '.claude/todos/a', '.claude.json', '.claude.json.backup': write('~/' + p)"
    assert "never applied" not in as_agent(box, own).stderr
    assert outside(box) == {}
    box.kill_supervisor()
    (box.home / ".bashrc").unlink()
    box.jail("echo x > ~/real")
    assert outside(box) == {"~/real": "home"}


def test_what_an_agents_file_tool_wrote_outlasts_the_reset_of_its_home(box):
    assert "~/lib/a.py  never applied" in as_agent(box, "write('../lib/a.py', 'one')").stderr
    assert outside(box) == {"~/lib/a.py": "agent"} and box.log()[-1]["home"] == ["lib/a.py"]
    program = "assert not os.path.exists('../lib'); write('../lib/a.py', 'two'); os.system('true')"
    assert "~/lib/a.py  never applied" in as_agent(box, program).stderr
    assert exported(box) == {"~/lib/a.py": b"two", "~/lib/a.py.~1~": b"one"}


def test_work_in_the_way_of_a_generated_file_or_a_mount_is_set_aside(box):
    write_files(box.home, {".bashrc": "# mine\n", "data/set": "host"})
    box.jail("echo alias a=b >> ~/.bashrc; printf jail > ~/data")
    box.shadow("stop")
    box.configure('expose = ["~/data"]')
    assert box.jail("cat ~/.bashrc ~/data/set").stdout == "# mine\nhost"
    assert outside(box) == {"~/.bashrc": "aside", "~/data": "aside"}
    assert exported(box) == {"~/.bashrc": b"# mine\nalias a=b\n", "~/data": b"jail"}


def test_a_global_install_is_named_and_gc_frees_only_the_cache(box):
    write_files(box.home, {".cargo/bin/cargo": "", ".cargo/registry/index/a": ""})
    script = "cd ~/.cargo; printf tool > bin/rg; echo crate > registry/b; mkdir -p x/y; cd x/y"
    script += "; for n in 1 2 3 4 5 6; do echo > $n; done; chmod 555 ."
    assert "~/.cargo/bin/rg" in box.shadow("run", "--", "sh", "-c", script).stderr
    assert outside(box)["~/.cargo/bin/rg"] == "toolchain"
    assert "outside   ~/.cargo/ with 7 files\n" in box.shadow("status").stdout
    box.shadow("stop")
    assert "kept 7 files" in box.shadow("gc").stdout
    box.jail("cd ~/.cargo; test ! -e bin/rg -a ! -e registry/b")
    assert len(files := exported(box)) == 7 and files["~/.cargo/bin/rg"] == b"tool"


@pytest.mark.parametrize("parent", ["/tmp", "/var/tmp"])
def test_a_project_in_a_temporary_directory_has_its_siblings_named(box, parent):
    project = tempfile.mkdtemp(dir=parent)
    try:
        script = (
            f"mkdir ../lib {project}.b; echo a > ../lib/a; echo b > {project}.b/b; "
            f"echo c > $(mktemp -p {parent}); echo d > ../build.log"
        )
        summary = box.shadow("run", "--", "sh", "-c", script, cwd=project).stderr
        assert f"outside   {parent}/lib/a  never applied" in summary
        assert outside(box, cwd=project) == {f"{parent}/lib/a": "tmp", f"{project}.b/b": "tmp"}
    finally:
        box.shadow("stop", cwd=project)
        remove_tree(project)


def test_a_worktree_is_named_even_among_temporary_files(box):
    box.write({"a": "one"})
    box.commit_all()
    made = box.jail("d=$(mktemp -d); git worktree add -q $d/w; printf $d/w").stdout
    assert outside(box) == {f"{made}/.git": "tmp", f"{made}/a": "tmp"}


def test_a_file_that_the_person_has_copied_into_place_is_named_no_more(box):
    box.jail("echo one > ~/a; echo two > ~/b")
    write_files(box.home, {"a": "one\n", "b": "owt\n"})
    assert outside(box) == {"~/b": "home"}


def test_awkward_names_and_modes_are_shown_safely_and_exported(box):
    box.jail(
        "mkdir outside-project ~/shut; printf a > ~/shut/a; chmod 0 ~/shut; "
        r"printf b > ~/$'\e[2J\xff'; chmod 4755 ~/$'\e[2J\xff'; ln -s /etc/passwd ~/link"
    )
    assert r'"~/\033[2J\377"' in box.shadow("status").stdout
    box.shadow("stop")
    assert "kept 3 files" in box.shadow("gc").stdout
    box.shadow("export", out := box.root / "out")
    files = snapshot(f"{out}/outside-project_{box.home}")
    assert files["shut/a"][1] == b"a" and files["link"][1] == b"/etc/passwd"
    assert files["\x1b[2J\udcff"] == ("0o100755", b"b")


def test_the_work_of_a_project_that_is_gone_is_exported_and_named_before_a_discard(box):
    box.jail("printf work > ~/a; touch staged")
    box.shadow("stop")
    remove_tree(box.project)
    gone = "--project", box.project
    assert exported(box, *gone, cwd="/") == {"~/a": b"work"}
    result = box.shadow("discard", *gone, "--yes", cwd="/")
    assert "~/a" in result.stderr and "1 change and 1 file outside" in result.stdout


def test_the_finding_survives_its_record(box):
    box.jail("mkdir ../lib; echo a > ../lib/a; echo b > ../library")
    session = box.session["directory"]
    box.shadow("stop")
    record = Path(session, "outside.json")
    record.write_text(json.dumps({"version": 99}))
    assert_cause_and_hint(box.shadow("status", code=1), "version 99", "upgrade")
    record.write_text("{")  # which is as good as none, as in a session of an earlier release
    assert outside(box) == {"~/lib/a": "home", "~/library": "home"}
    box.jail("true")
    assert outside(box) == {"~/lib/a": "home", "~/library": "home"}
