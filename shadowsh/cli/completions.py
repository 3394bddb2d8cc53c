"""shadow completions: a script for each shell, made from the parser."""

import argparse
import itertools
import os
import shlex
import sys
from contextlib import suppress
from typing import NamedTuple

from shadowsh.cli.parser import build_parser, verbs_of
from shadowsh.errors import ShadowError


class Option(NamedTuple):
    flag: str
    help: str
    value: str  # "" if it takes none; else "directories", "sessions", or "text"


class Verb(NamedTuple):
    name: str
    help: str
    options: list[Option]
    rest: str  # "paths", "command", some words, or ""


def _verbs() -> list[Verb]:
    values = {"project": "directories", "session": "sessions", "against": "sessions"}
    verbs = []
    for name, parser in verbs_of(build_parser()).items():
        options, rest = [], ""
        for action in parser._actions:
            if action.option_strings:
                value = "" if action.nargs == 0 else values.get(action.dest, "text")
                options.append(Option(action.option_strings[-1], action.help or "", value))
            elif action.choices or action.dest in ("paths", "command"):
                rest = " ".join(action.choices) if action.choices else action.dest
        verbs.append(Verb(name, parser.description or "", options, rest))
    return verbs


_HEADING = "# Made by `shadow completions {}`. Do not edit.\n"
_BASH = """\
_shadow_offer() {
    local name
    while IFS= read -r name; do
        [[ $name == "$2"* ]] && COMPREPLY+=("$name")
    done < <(shadow --complete "$1" "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2> /dev/null)
}

_shadow() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]} flags rest valued
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        COMPREPLY=($(compgen -W '%s' -- "$word"))
        return
    fi
    case ${COMP_WORDS[1]} in
%s
    esac
    if [[ $before == --project ]]; then
        compopt -o dirnames
    elif [[ $before == --session ]]; then
        _shadow_offer sessions "$word"
    elif [[ " $valued " == *" $before "* ]]; then
        return
    elif [[ $word == -* ]]; then
        COMPREPLY=($(compgen -W "$flags" -- "$word"))
    elif [[ $rest == paths ]]; then
        compopt -o filenames 2> /dev/null
        _shadow_offer paths "${word//\\\\/}"
    elif [[ $rest == command ]]; then
        compopt -o default
        [[ $before == -- ]] && COMPREPLY=($(compgen -c -- "$word"))
    else
        COMPREPLY=($(compgen -W "$rest" -- "$word"))
    fi
}
complete -F _shadow shadow
"""
_ZSH = """\
_shadow_offer() {
    local -a names=(${(f)"$(shadow --complete $1 ${(Q)typed} 2> /dev/null)"})
    compadd -a names
}

_shadow() {
    local -a typed=(${words[2,CURRENT-1]}) verbs=(
%s
    )
    if ((CURRENT == 2)); then
        _describe verb verbs
        return
    fi
    shift words
    ((CURRENT--))
    case $words[1] in
%s
    esac
}

if [[ $funcstack[1] == _shadow ]]; then _shadow "$@"; else compdef _shadow shadow; fi
"""


def _bash(verbs: list[Verb]) -> str:
    cases = []
    for verb in verbs:
        flags = " ".join(option.flag for option in verb.options)
        valued = " ".join(option.flag for option in verb.options if option.value)
        cases.append(f"    {verb.name}) flags='{flags}' valued='{valued}' rest='{verb.rest}' ;;")
    return _HEADING.format("bash") + _BASH % (" ".join(v.name for v in verbs), "\n".join(cases))


def _zsh(verbs: list[Verb]) -> str:
    values = {
        "": "",
        "text": ":value: ",
        "directories": ":directory:_files -/",
        "sessions": ":session:{_shadow_offer sessions}",
    }
    rests = {"": [], "paths": ["*:path:{_shadow_offer paths}"], "command": ["*::command:_normal"]}
    cases = []
    for verb in verbs:
        specs = [f"{o.flag}[{o.help}]{values[o.value]}" for o in verb.options]
        specs += rests.get(verb.rest, [f":word:({verb.rest})"])
        lines = " \\\n        ".join(map(shlex.quote, specs))
        cases.append(f"    {verb.name}) _arguments -S \\\n        {lines} ;;")
    names = "\n".join(f"        {shlex.quote(f'{verb.name}:{verb.help}')}" for verb in verbs)
    return "#compdef shadow\n" + _HEADING.format("zsh") + _ZSH % (names, "\n".join(cases))


def _fish(verbs: list[Verb]) -> str:
    offer = "'(shadow --complete {} (commandline -opc)[2..] 2>/dev/null)'"
    values = {
        "": "",
        "text": " -x",
        "directories": " -xa '(__fish_complete_directories)'",
        "sessions": f" -xa {offer.format('sessions')}",
    }
    rests = {
        "paths": offer.format("paths"),
        "command": "'(__fish_complete_subcommand --fcs-skip=2)'",
    }
    lines = ["complete -c shadow -f"]
    for verb in verbs:
        about = shlex.quote(verb.help)
        lines.append(f"complete -c shadow -n __fish_use_subcommand -a {verb.name} -d {about}")
        start = f"complete -c shadow -n '__fish_seen_subcommand_from {verb.name}'"
        for option in verb.options:
            about = shlex.quote(option.help)
            lines.append(f"{start} -l {option.flag[2:]}{values[option.value]} -d {about}")
        if verb.rest:
            lines.append(f"{start} -a {rests.get(verb.rest, shlex.quote(verb.rest))}")
    return _HEADING.format("fish") + "\n".join(lines) + "\n"


def main(options: argparse.Namespace) -> int:
    sys.stdout.write({"bash": _bash, "zsh": _zsh, "fish": _fish}[options.shell](_verbs()))
    return 0


def complete(what: str, typed: list[str]) -> int:
    """What the scripts ask for: staged paths or sessions, one to a line."""
    from shadowsh.client.control import ask
    from shadowsh.client.locate import locate
    from shadowsh.places import is_within
    from shadowsh.protocol.verbs import Overview

    following = dict(itertools.pairwise(typed))
    names: list[str] = []
    with suppress(ShadowError, OSError):
        location = locate(following.get("--project"), following.get("--session") or None)
        if what == "sessions":
            listed = os.listdir(os.path.dirname(location.directory))
            names = [name for name in listed if not name.startswith(".")]
        else:
            start = os.getcwd() if is_within(os.getcwd(), location.project) else location.project
            changes = ask(location, Overview()).changes
            paths = (f"{location.project}/{change['path']}" for change in changes)
            names = [os.path.relpath(path, start) for path in paths]
    # A name with a control character could draw on the terminal when it is listed.
    sys.stdout.writelines(f"{'./' * (n[0] == '-')}{n}\n" for n in sorted(names) if n.isprintable())
    return 0
