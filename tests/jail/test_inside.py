"""`shadow` in the jail: it looks at its own session and rewinds it, and does no more."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from shadowsh.cli.parser import build_parser, verbs_of

from git.repositories import COMMIT
from git.servers import PASSWORD, serving_origin
from support import PYTHON, SCRIPTS, assert_cause_and_hint, snapshot, write_files

SECRET = "made-up-secret-7c1e"
WITHHELD = "(not shown in the jail)"
OWN_SHADOW = "/run/shadowsh/bin/shadow"
REWIND = "echo 1 > a; shadow checkpoint one; echo 2 > a; touch b; shadow restore one; cat a; ls"
AGENT = f"#!{PYTHON}\nimport subprocess, sys\nexec(sys.argv[-1])\n"
# All that the verbs can say, in one process.
EVERYTHING = """
import shadowsh
from shadowsh.cli.dispatch import dispatch
lines = ["status", "status --json", "diff", "diff --stat", "diff --commits", "log", "log --json"]
lines += ["checkpoint --list --json", *(f"show {e['id']}" for e in shadowsh.Session().log())]
for line in lines:
    assert dispatch(line.split()) == 0
"""


def inside(box, line, **options):
    return json.loads(box.jail(f"shadow {line} --json", **options).stdout)


def python(script):
    return f"{PYTHON} -c {shlex.quote(script)}"


def all_it_says(run, **options):
    return run(python(EVERYTHING), **options).stdout


def install_agent(box):
    write_files(box.home, {"tools/bin/claude": AGENT})
    (box.home / "tools/bin/claude").chmod(0o755)
    box.env["PATH"] += f":{box.home}/tools/bin"


def test_it_shows_what_the_person_sees(box):
    box.write({"d/old": "one\n"})
    box.commit_all()
    box.jail(f"{COMMIT} c theirs; echo two > d/old; echo odd > $'caf\\xe9\\n'")
    for line in ("status", "status --json", "diff", "diff --stat", "diff --commits", "show 1"):
        assert box.jail(f"shadow {line}").stdout == box.shadow(*line.split()).stdout != ""
    assert "+two" in box.jail("cd d; shadow diff old").stdout
    assert "+two" in box.jail("cd /tmp; shadow diff d/old").stdout
    assert inside(box, "log d/old") == box.json("log", "d/old")


def test_a_patch_of_many_frames_arrives_whole(box):
    box.jail("printf %03000000d 0 > big")
    assert box.jail("shadow diff | md5sum").stdout == box.host("shadow diff | md5sum").stdout


@pytest.mark.parametrize("backend_name", ["overlay", "copy"])
def test_a_restore_is_logged_between_the_two_parts_of_its_command(box, backend_name):
    script = f"{REWIND}; touch c"
    result = box.shadow("run", f"--backend={backend_name}", "--", "bash", "-c", script)
    assert result.stdout.endswith("1\na\n")
    assert box.kinds() == {"a": "added", "c": "added"}
    assert [line.split()[1] for line in result.stderr.splitlines() if "added" in line] == ["a", "c"]
    log = [(e["kind"], e["exit_code"], [c["path"] for c in e["changes"]]) for e in box.log()]
    assert log == [
        ("command", None, ["a", "b"]),
        ("restore", None, ["a", "b"]),
        ("command", 0, ["c"]),
    ]
    box.shadow("undo", "2")
    assert box.jail("cat a b").stdout == "2\n"


@pytest.mark.parametrize("backend_name", ["overlay", "copy"])
def test_the_shell_that_restores_keeps_its_directory(box, backend_name):
    box.env["SHADOWSH_BACKEND"] = backend_name
    box.write({"old/file": "theirs\n", "gone/file": ""})
    script = """set -e; rm -r gone; shadow checkpoint start
        (cd old; echo edit > file; shadow restore start; cat file >&2)
        (mkdir gone; cd gone; touch x; shadow restore start; touch y; ls >&2)
        mkdir -p new/deep other; cd new/deep; touch x ../x; (cd /; shadow restore start)
        /bin/pwd >&2; touch y; find .. ../../o* >&2"""
    shown = ["theirs", "y", f"{box.project}/new/deep", "..", "../deep", "../deep/y"]
    assert box.jail(script).stderr.split() == [*shown, "../../old", "../../old/file"]


@pytest.mark.parametrize("options", [["--allow-host=example.test"], ["--nested"], ["--also=~"]])
def test_it_works_in_a_run_with_options(box, options):
    assert box.shadow("run", *options, "--", "bash", "-c", REWIND).stdout.endswith("1\na\n")


def test_it_works_in_a_sandbox_in_the_jail(box):
    sandbox = ["run", "-q", "--nested", "--", "bwrap", "--unshare-all", "--ro-bind", "/", "/"]
    sandbox += ["--proc", "/proc"]
    box.jail("touch a")
    assert "1 change staged" in box.shadow(*sandbox, "shadow", "status").stdout
    hidden = box.shadow(*sandbox, "--tmpfs", "/run", "shadow", "status", code=1)
    assert_cause_and_hint(hidden, "cannot reach the session")


def test_it_works_for_an_agent_and_for_its_commands(box):
    install_agent(box)
    program = f"subprocess.run({REWIND!r}, shell=True); subprocess.run(['shadow', 'log'])"
    result = box.shadow("run", "--", "claude", program)
    assert "1\na\n" in result.stdout and f"claude$ {REWIND}" in result.stdout
    assert [line.split()[1] for line in result.stderr.splitlines() if "added" in line] == ["a"]


def test_it_works_in_an_interactive_shell(box):
    write_files(box.home, {".bashrc": "PS1='mine> '"})
    with box.screen("shadowsh") as screen:
        screen.wait_for(r"mine>\Z")
        screen.press("shadow checkpoint clean\r", r"checkpoint clean has(.|\n)*mine>\Z")
        screen.press("touch a; shadow restore clean\r", r"restored clean(.|\n)*\[shadow\] mine>\Z")
        screen.press("clear; shadow log\r", r"\$ shadow checkpoint clean")
    assert box.kinds() == {}


def test_the_python_api_works_there(box):
    script = """if True:
        import asyncio, pathlib, shadowsh
        session, file = shadowsh.Session(), pathlib.Path("a")
        file.write_text("one\\n")
        session.checkpoint("one")
        file.unlink()
        assert "+one" in session.show(session.restore("one")["id"])
        assert "+one" in asyncio.run(shadowsh.AsyncSession().diff("a"))
        print(session, session.status()["changes"][0]["path"], session.checkpoints()[0]["name"])
        for call in (
            "run('true')", "run('true', backend='copy')", "apply()", "apply(branch='b')", "push()",
            "rollback()", "discard()", "undo()", "allow('example.test')", "roots()", "fork('b')",
            "stop()", "start_from('@')", "diff(against='b')", "__class__(name='b')",
            "__class__('/tmp')",
        ):
            try:
                eval("session." + call)
            except shadowsh.ShadowError as error:
                assert "outside the jail" in error.hint, (call, error)
            else:
                raise AssertionError(call)
    """
    assert box.jail(python(script)).stdout == f"Session({str(box.project)!r}, 'default') a one\n"
    assert box.kinds() == {"a": "added"} and snapshot(box.project) == {}


def test_every_other_verb_says_where_to_run_it(box):
    box.jail("touch a")
    box.shadow("fork", "other")
    words = {"run": "-- true", "export": "out", "allow": "a.test", "fork": "b"}
    words |= {"attempt": "-n 2 -- true", "apply": "--all --yes", "deny": "a.test"}
    allowed = {"status", "diff", "log", "show", "checkpoint", "restore", "completions"}
    lines = [f"{verb} {words.get(verb, '')}" for verb in verbs_of(build_parser()).keys() - allowed]
    lines += ["status --policy", "diff --against other", "log --session other"]
    lines += ["restore 1 --project /tmp", "run -q -- true"]
    said = box.jail("; ".join(f"! shadow {line} || exit" for line in lines)).stderr.splitlines()
    assert said[1::2] == ["hint: run it in a terminal outside the jail"] * len(lines)
    assert all(line.endswith("cannot be used inside the jail") for line in said[::2])
    assert box.kinds() == {"a": "added"} and snapshot(box.project) == {}


def test_it_acts_on_its_own_session_whatever_the_variables_say(box):
    box.jail("touch theirs")
    box.env |= {"SHADOWSH_SESSION": "default", "SHADOWSH_PROJECT": str(box.project)}
    script = "touch mine; shadow status --json --session b --project .; cd /; shadow status --json"
    for line in box.shadow("run", "--session=b", "--", "bash", "-c", script).stdout.splitlines():
        assert json.loads(line)["session"] == "b"
        assert [change["path"] for change in json.loads(line)["changes"]] == ["mine"]


def test_it_runs_with_no_variables_and_from_an_install_that_is_not_on_path(box):
    launcher = SCRIPTS / "shadowsh"
    box.env["PATH"] = "/usr/bin:/bin"
    box.write({"argparse.py": "raise SystemExit(9)"})
    script = f"PYTHONPATH=. shadow status; cd /; env -i {OWN_SHADOW} status; echo $PATH"
    assert box.execute(launcher, "-c", script).stdout == (
        f"nothing staged in {box.project}\n" * 2 + "/usr/bin:/bin:/run/shadowsh/bin\n"
    )
    bare = box.execute("env", "-i", f"HOME={box.home}", launcher, "-c", "shadow status")
    assert bare.stdout.startswith("nothing staged")


def test_it_runs_from_an_install_with_a_space_in_its_path(box):
    venv = box.home / "my tools"
    subprocess.run([PYTHON, "-m", "venv", "--copies", "--without-pip", venv], check=True)
    box.use_altered_install({})
    (packages,) = venv.glob("lib/*/site-packages")
    subprocess.run(["cp", "-aT", next(box.scripts.parent.glob("lib/*/site-packages")), packages])
    subprocess.run(["cp", box.scripts / "shadowsh", venv / "bin"], check=True)
    script = f"import shadowsh; shadowsh.Session().run(['{OWN_SHADOW}', 'status'], check=True)"
    assert box.execute(venv / "bin/python", "-c", script).stdout.startswith("nothing staged")


def test_it_shows_masks_and_never_secrets(box):
    box.write({".env": f"TOKEN={SECRET}\n", "plain": "one\n"})
    box.jail("echo A=1 >> .env; shadow checkpoint one; mv .env moved; echo two > plain")
    box.jail("shadow restore one")
    box.apply("--all", "--include-sensitive")
    box.shadow("apply", "--rollback", "--yes")
    box.apply("--all", "--include-sensitive")
    box.host(f"echo OTHER_TOKEN={SECRET}2 >> .env")
    box.jail(f"rm .env; : {SECRET}")
    said = all_it_says(box.jail)
    assert SECRET in box.read(".env") and "TOKEN=" in said and SECRET not in said
    for entry in box.log():
        assert SECRET not in box.jail(f"shadow restore {entry['id']}; cat .env", code=None).stdout


def test_it_shows_nothing_of_the_host_or_of_other_sessions(box):
    install_agent(box)
    write_files(box.home, {"private-notes/rc": f". {box.project}/sourced", "datasets-x/file": ""})
    write_files(box.home, {".bashrc": ""})
    with serving_origin(box, "http") as server:
        box.host(f"git remote set-url origin {server.url().replace('://', '://a-login:pass-9@')}")
        box.jail(f"{COMMIT} c theirs; git push -q", env={"SHADOWSH_SESSION": "first-try"})
    box.shadow("fork", "--session=first-try", "default")
    box.jail("touch only-in-the-other", env={"SHADOWSH_SESSION": "first-try"})
    box.shadow(
        "run", "--allow-host=example.test", "--", "sh", "-c", "touch a ~/wide-home; : wide-line"
    )
    box.shadow(
        "run", "--", "claude", "open('b', 'w'); subprocess.run(['sh', '-c', 'ls # own']) # prompt"
    )
    box.jail("ls ~/datasets-?; ls ~/datasets-x", code=2)
    private = ["a-login", "first-try", "wide-line", "# prompt", "wide-home", "outside the project"]
    outside, said = all_it_says(box.host), all_it_says(box.jail)
    assert [word for word in private if word not in outside] == []
    private += ["pass-9", PASSWORD, "only-in-the-other", str(box.state)]
    assert [word for word in private if word in said] == []
    assert "ls # own" in said and inside(box, "status")["pushes"][0]["url"] == WITHHELD


def test_the_lines_of_a_widened_shell_are_not_shown(box):
    write_files(box.home, {".bashrc": "PS1='mine> '"})
    with box.screen("shadow", "shell", "--allow-host=example.test") as screen:
        screen.wait_for(r"mine>\Z")
        screen.press("echo $((6*7))\r", r"42\n.*mine>\Z")
    assert box.log()[0]["command"] == "echo $((6*7))"
    assert inside(box, "log")["entries"][0]["command"] == WITHHELD


def test_a_reason_does_not_name_the_file_of_the_host_that_runs_a_change(box):
    write_files(box.home, {".xprofile": ". ~/private/rc", "private/rc": f". {box.project}/run"})
    box.jail("touch run")
    assert inside(box, "status")["changes"][0]["reason"] == "runs when a shell starts"
    assert "private" not in all_it_says(box.jail)


@pytest.mark.parametrize("project", ["home", "added"])
def test_it_does_not_tell_which_hidden_files_exist(box, project):
    write_files(box.home, {".ssh/there": SECRET})
    box.configure('also = ["~"]' if project == "added" else "")
    where = {"cwd": box.home if project == "home" else box.project}
    box.jail("echo mine > ~/.ssh/there", code=None, **where)
    assert SECRET not in all_it_says(box.jail, **where)
    for verb in ("diff", "log"):
        there, absent = (
            box.jail(f"shadow {verb} ~/.ssh/{name}", code=1, **where).stderr.replace(name, "")
            for name in ("there", "absent")
        )
        assert there == absent


def test_a_failure_names_no_file_of_the_session(box):
    box.jail("echo new > file")
    directory = Path(box.session["directory"])
    failing = f"def _scratch_file(_): open({str(directory / 'missing')!r})"
    box.shadow("stop")
    box.use_altered_install({"supervisor/handlers/looking.py": failing})
    assert str(directory) in box.shadow("diff", code=1).stderr
    refused = box.jail("shadow diff", code=1)
    assert_cause_and_hint(refused, "No such file", "outside the jail")
    assert str(box.state) not in refused.stderr


def test_it_works_again_after_the_supervisor_was_killed(box):
    box.jail("touch a; shadow checkpoint one; rm a")
    box.kill_supervisor()
    assert box.jail("shadow restore one > /dev/null; ls").stdout == "a\n"
