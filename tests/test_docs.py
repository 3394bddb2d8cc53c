"""The manual's commands, examples and links."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from shadowsh.cli.parser import build_parser, verbs_of
from shadowsh.config.profile import Profile
from shadowsh.config.schema import Config, check_table

from git.servers import ids, serving_origin
from support import PYTHON, write_files

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
OUTSIDE_PROGRAMS = (
    "bwrap",
    "chromium",
    "claude",
    "codex",
    "gh",
    "make",
    "npm",
    "pip",
    "psql",
    "python",
)
KEYS = ("ANTHROPIC_API_KEY", "GH_TOKEN", "NPM_TOKEN", "OPENAI_API_KEY")
IN_A_TEST = {
    r"/run/postgresql/\S+": "$SSH_AUTH_SOCK",
    r"/dev/(ttyUSB0|nvidia\*)": "/dev/null",
    r" -- git ": " -- gh ",  # no test may reach that server
    r"^shadow apply": "shadow apply --yes",
    r"^shadow watch": "shadow watch --help",  # it would not end
    r"^shadow publish 3000": "shadow publish",  # the tester may be using that port
    r"&'$": "& wait'",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def having(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@having("console")
def test_a_transcript_is_real(box, page):
    box.write({"greet.py": 'print("helo")\n', "notes.txt": "keep me\n"})
    write_files(box.home, {".ssh/id_ed25519": "made-up"})
    for shown in blocks(page, "console"):
        replayed = "".join(
            f"$ {command}\n{box.host(f'exec 2>&1; {command}', code=None).stdout}"
            for command in re.findall(r"^\$ (.*)", shown, re.MULTILINE)
        )
        assert replayed.replace(str(box.home), "/home/me") == shown


def shadow_lines(page):
    return re.findall(r"(?m)^shadow.*", "".join(blocks(page, "sh")))


def put_in_place_of(box, programs):
    """Scripts with these names, which leave a file in the project when they run."""
    write_files(box.home / "bin", dict.fromkeys(programs, "#!/bin/sh\ntouch ran$$\n"))
    box.host("chmod +x ~/bin/*")
    box.env["PATH"] = f"{box.home}/bin:{box.env['PATH']}"


@pytest.mark.parametrize(
    "page", [p for p in PAGES if shadow_lines(p) and p.name != "git.md"], ids=lambda page: page.name
)
def test_a_command_is_taken_and_starts_its_program(box, page):
    put_in_place_of(box, OUTSIDE_PROGRAMS)
    box.write({"install.sh": "touch ran", "task.md": ""})
    box.env |= dict.fromkeys(KEYS, "made-up-key") | {"SSH_AUTH_SOCK": f"{box.home}/socket"}
    box.execute(PYTHON, "-c", "import socket; socket.socket(socket.AF_UNIX).bind('../socket')")
    for line in shadow_lines(page):
        for shown, here in IN_A_TEST.items():
            line = re.sub(shown, here, line)
        box.host(line)
    sessions = [each["session"] for each in box.json("sessions")["sessions"]]
    patches = "".join(box.shadow("diff", "--session", name).stdout for name in sessions)
    assert "b/ran" in patches or (box.project / "ran").exists()


def test_the_commands_for_git_work(box):
    put_in_place_of(box, ["claude"])
    box.write({"app.py": "broken\n"})
    with serving_origin(box, "http") as server:
        for line in shadow_lines(TOP / "docs/git.md"):
            box.host(re.sub(r"^shadow (apply|push)", r"\g<0> --yes", line))
        assert [*server.refs().values()] == ids(box.host, "main")
    logged = box.host("git log --no-walk=unsorted --format=%s main fix-parser export").stdout
    assert logged.splitlines() == ["Fix the app", "Fix the parser", "Add the export"]


@having("python")
def test_a_program_runs(box, page):
    for program in blocks(page, "python"):
        assert "'kind': 'added'" in box.execute(PYTHON, "-c", program).stdout


@having("toml")
def test_a_configuration_is_valid(page):
    for text in blocks(page, "toml"):
        assert check_table(tomllib.loads(text)) != Config()


def test_every_key_is_documented():
    (example,) = blocks(TOP / "docs/policy.md", "toml")
    assert {*tomllib.loads(example), "agents", "credentials"} == set(Config.__struct_fields__)
    text = (TOP / "docs/agents.md").read_text()
    assert [key for key in Profile.__struct_fields__ if f"`{key}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_verb_option_and_link_in_the_text_exists(page):
    verbs, text = verbs_of(build_parser()), page.read_text()
    for line in re.findall(r"`shadow ([a-z][^`|\n]*)", text):
        verb, *words = shlex.split(line.partition(" -- ")[0].rstrip('\\")'))
        options = {word for word in words if word.startswith("-")}
        assert options <= verbs[verb]._option_string_actions.keys(), line
    for name, _, anchor in (each.partition("#") for each in re.findall(r"]\(([^)]+)\)", text)):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_reference_is_that_of_the_parser(box):
    box.execute(PYTHON, TOP / "docs/generate.py", ".")
    for name in ("docs/cli.md", "man/shadow.1"):
        assert box.read(name) == (TOP / name).read_text(), "run: python docs/generate.py ."
