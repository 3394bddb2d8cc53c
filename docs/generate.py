"""Writes docs/cli.md and man/shadow.1 from the parser, below the directory that is named."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from shadowsh import __version__
from shadowsh.cli.parser import build_parser, verbs_of

COMMON = ("project", "session")
NOTE = "Made by docs/generate.py. Do not edit."


def spelled(action: argparse.Action) -> str:
    value = str(action.metavar or "|".join(action.choices or ()))
    if action.option_strings:
        return ", ".join(action.option_strings) + f" {value}" * (action.nargs != 0)
    return {"?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}.get(
        str(action.nargs), value
    )


def verbs() -> Iterator[tuple[str, str, list[tuple[str, str]]]]:
    """Each one's synopsis, what it does, and its options. The common ones come first."""
    parsers = verbs_of(build_parser())
    common = [(spelled(a), a.help) for a in parsers["status"]._actions if a.dest in COMMON]
    yield "shadow VERB", "Every verb takes these, and --help.", common
    for name, parser in parsers.items():
        own = [action for action in parser._actions if action.dest not in (*COMMON, "help")]
        words = ["[OPTIONS]"] * any(action.option_strings for action in own)
        words += [spelled(action) for action in own if not action.option_strings]
        does = f"{parser.description[0].upper()}{parser.description[1:]}."
        yield (
            " ".join(["shadow", name, *words]),
            does,
            [(spelled(a), a.help) for a in own if a.help],
        )


def markdown() -> Iterator[str]:
    yield f"<!-- {NOTE} -->\n# The shadow command"
    for synopsis, does, options in verbs():
        yield f"\n## `{synopsis}`\n\n{does}"
        if options:
            yield "\n| option | meaning |\n|---|---|"
        for option, meaning in options:
            yield "| `{}` | {} |".format(option.replace("|", r"\|"), meaning.replace("*", r"\*"))


def manual() -> Iterator[str]:
    def roff(text: str) -> str:
        return r"\&" + text.replace("-", r"\-")

    yield f'.\\" {NOTE}\n.TH SHADOW 1 "" "shadowsh {__version__}"'
    yield ".SH NAME\nshadow \\- run commands in a jail, and apply or discard what they changed"
    yield ".SH VERBS"
    for synopsis, does, options in verbs():
        yield f'.SS "{roff(synopsis)}"\n{roff(does)}'
        for option, meaning in options:
            yield f".TP\n\\fB{roff(option)}\\fR\n{roff(meaning)}"
    yield ".SH EXIT STATUS\nFor run and shell, as for shadowsh."
    yield "Otherwise 0 done, 1 failed, 2 usage, 3 held back by a conflict or a sensitive change."
    yield ".SH SEE ALSO\n.BR shadowsh (1)"


if __name__ == "__main__":
    for name, lines in {"docs/cli.md": markdown(), "man/shadow.1": manual()}.items():
        path = Path(sys.argv[1], name)
        path.parent.mkdir(exist_ok=True)
        path.write_text("\n".join(lines) + "\n")
