"""The manual's commands, examples and links."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from shadowsh.cli.parser import build_parser, verbs_of
from shadowsh.config.profile import Profile
from shadowsh.config.schema import Config, check_table

from support import PYTHON, write_files

TOP = Path(__file__).parents[1]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]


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
