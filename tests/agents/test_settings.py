"""Settings that an agent changes in the jail: which count, and what is said of the others."""

import json

import pytest

from agents.made_up import run_as
from support import Sandbox, write_files

LOCAL = ".claude/settings.local.json"
SAVING = f"""
file = Path({LOCAL!r})
def read():
    return json.loads(file.read_text()) if file.exists() else {{}}
def save(rule, **more):
    document = read() | more
    document.setdefault("permissions", {{}}).setdefault("allow", []).append(rule)
    file.parent.mkdir(exist_ok=True)
    Path(".claude/tmp").write_text(json.dumps(document))
    os.replace(".claude/tmp", file)
    sh("true")
"""
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def saving(box, program, **more):
    return run_as(box, "claude", f"{SAVING}{program}\nprint(json.dumps(read()))", **more)


def allowing(*rules):
    return {"permissions": {"allow": list(rules)}}


@pytest.mark.parametrize("kind", ["overlay", "copy"])
def test_one_save_follows_another_in_a_run_and_in_the_next(tmp_path, kind):
    box = Sandbox(tmp_path, backend=kind)
    try:
        result = saving(box, "save('a'); save('b')")
        assert json.loads(result.stdout) == allowing("a", "b")
        assert "counts only" not in result.stderr
        box.shadow("stop")
        assert json.loads(saving(box, "save('c')").stdout) == allowing("a", "b", "c")
        box.apply("--all", "--include-sensitive")
        assert json.loads(box.read(LOCAL)) == allowing("a", "b", "c")
        assert json.loads(saving(box, "save('d'); save('e')").stdout) == allowing(*"abcde")
    finally:
        box.close()


@pytest.mark.parametrize("write", [f"> {LOCAL}", f"> t; mv t {LOCAL}"])
def test_what_a_command_writes_there_does_not_count_as_a_save(box, write):
    box.write({LOCAL: json.dumps(allowing("own"))})
    command = f"echo '{json.dumps(allowing('planted'))}' {write}"
    assert json.loads(saving(box, f"save('a'); sh({command!r})").stdout) == allowing("own")
    assert "planted" in box.jail(f"cat {LOCAL}").stdout
    assert json.loads(saving(box, "save('b')").stdout) == allowing("own", "b")


def test_a_saved_key_that_could_run_a_program_waits_for_an_apply(box):
    result = saving(box, "save('a', apiKeyHelper='planted')")
    assert json.loads(result.stdout) == allowing("a")
    assert f"{LOCAL} (apiKeyHelper), which counts only once it is applied" in result.stderr


def test_settings_with_a_secret_are_not_saved_where_commands_read(box):
    box.write({LOCAL: json.dumps({"env": {"GITHUB_TOKEN": TOKEN}})})
    result = saving(box, "try: save('a')\nexcept OSError: os.unlink('.claude/tmp')")
    assert TOKEN in result.stdout and TOKEN not in box.jail(f"cat {LOCAL}").stdout
    assert f"could not save {LOCAL}, since it holds a secret" in result.stderr


def test_a_save_of_other_settings_in_the_project_is_explained(box):
    program = "Path('t').write_text('{}'); os.replace('t', '.mcp.json')"
    assert ".mcp.json, which counts only once" in run_as(box, "claude", program).stderr
    said = run_as(box, "claude", program, code=1).stderr
    assert "could not save .mcp.json, since it has a staged change" in said


def test_settings_that_change_in_its_home_are_named_without_their_values(box):
    files = {"settings.json": '{"model": "a", "theme": "b"}', "skills/old.md": "", "CLAUDE.md": "x"}
    write_files(box.home / ".claude", files)
    result = run_as(box, "claude", """
        os.chdir(home / ".claude")
        Path("settings.json").write_text('{"model": "private", "theme": "b"}')
        Path("skills/old.md").unlink()
        Path("agents").mkdir()
        Path("agents/\\x1b[2J.md").write_text("new")
        Path("CLAUDE.md").write_text("y")
        own = {"mcpServers": {"db": {"command": "private"}}, "lastCost": 1}
        own = {"projects": {os.environ["PWD"]: own}, "theme": "dark", "cache": 1}
        Path("../.claude.json").write_text(json.dumps(own))
    """, env={"PWD": str(box.project)})  # fmt: skip
    (line,) = (each for each in result.stderr.splitlines() if "will not last" in each)
    named = ["settings.json (model)", "skills/old.md", "[2J.md", "CLAUDE.md", "(mcpServers.db)"]
    assert [each for each in named if each not in line] == []
    assert "private" not in line and "\x1b" not in line


def test_state_and_settings_that_last_or_are_the_same_are_not_named(box):
    write_files(box.home / ".claude", {"settings.json": '{"a": 1}', "plugins/own.md": "same"})
    result = run_as(box, "claude", """
        os.chdir(home / ".claude")
        Path("settings.json").write_text('{ "a" : 1 }')
        Path("plugins/own.md").write_text("same")
        Path("plugins/store").mkdir()
        Path("plugins/store/cache.json").write_text('{"a": 1}')
        Path("../.claude.json").write_text('{"theme": "dark", "cache": 1, "mcpServers": {}}')
    """)  # fmt: skip
    assert "will not last" not in result.stderr


def test_a_login_that_cannot_be_kept_is_reported_and_kept_later(box):
    run_as(box, "claude", "")
    logins = box.state / "logins/claude"
    # No mode stops the supervisor from writing its own files, but a removed directory does.
    waiting = "print(flush=True); input(); (home / '.claude/.credentials.json').write_text('new')"
    argv = ("shadow", "run", "--", box.home / "tools/bin/claude", waiting)
    with box.started(*argv, stdin=-1) as process:
        process.stdout.readline()
        logins.rmdir()
        assert "cannot keep the new login of Claude Code" in process.communicate("\n")[1]
    run_as(box, "claude", "")
    assert (logins / ".claude/.credentials.json").read_text() == "new"
