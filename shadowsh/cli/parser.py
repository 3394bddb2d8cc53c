"""The verbs of `shadow` and their options. Each verb is the module of its name."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import NoReturn

from shadowsh import __version__
from shadowsh.config.checks import whole_number
from shadowsh.config.options import RUN_OPTIONS
from shadowsh.errors import EXIT_USAGE, ShadowError
from shadowsh.text.quoting import printable, quote


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        shown = printable(message.encode("utf-8", "surrogateescape"))
        raise ShadowError(shown, f"{self.prog} --help", EXIT_USAGE)


class _Once(argparse.Action):
    """For an option that looks repeatable, of which argparse would keep only the last value."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        options: argparse.Namespace,
        value: object,
        option_string: str | None = None,
    ) -> None:
        if getattr(options, self.dest) is not None:
            parser.error(f"give {option_string} only once")
        setattr(options, self.dest, value)


def _explaining(parse: Callable[[str], object]) -> Callable[[str], object]:
    """argparse shows its own vague message for a ValueError."""

    def parsed(text: str) -> object:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return parsed


_count = _explaining(whole_number)


def _add_run_options(parser: Parser, *, without: tuple[str, ...] = ()) -> None:
    parser.add_argument("--base", metavar="REF", help="start a new session from that commit")
    for key, row in RUN_OPTIONS.items():
        if key in without:
            continue
        add = partial(
            parser.add_argument, *filter(None, (row.short_flag, row.spelled)), help=row.help
        )
        if row.type is bool:
            add(action="store_const", const=True)
            if row.widens:
                refusal = row.spelled.replace("--", "--no-")
                parser.add_argument(
                    refusal,
                    dest=key,
                    action="store_const",
                    const=False,
                    help=f"ignore {key} = true in the config",
                )
        elif row.choices:
            add(choices=row.choices)
        elif row.is_list:
            add(
                action="append",
                type=_explaining(row.parse),
                metavar=row.flag,
                help=f"{row.help}; repeatable",
            )
        else:
            add(type=_explaining(row.parse), metavar=row.flag)


def _add_check_options(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--check",
        metavar="CMD",
        action=_Once,
        help="apply only if this shell command passes on what would land",
    )
    add("--no-check", action="store_true", help="skip the check that the configuration sets")


def build_parser() -> Parser:
    parser = Parser(
        prog="shadow",
        description="Run commands in a jail over the project; then apply or discard what changed.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"shadow {__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="VERB", required=True)

    def verb(name: str, does: str, *, json: bool = False) -> Parser:
        added = verbs.add_parser(name, help=does, description=does, allow_abbrev=False)
        added.set_defaults(parser=added)
        added.add_argument("--project", metavar="DIR", help="the project's root")
        added.add_argument("--session", metavar="NAME", help="the session, if not the default one")
        if json:
            added.add_argument("--json", action="store_true", help="print one JSON object")
        return added

    doctor = verb(
        "doctor", "try each kernel feature, and say how to fix what is missing", json=True
    )
    doctor.add_argument("--apparmor", action="store_true", help="only print an AppArmor profile")

    run = verb("run", "run a command in the jail")
    _add_run_options(run)
    run.add_argument("command", nargs=argparse.REMAINDER, metavar="-- CMD...")

    _add_run_options(verb("shell", "start a shell that shows, and asks about, what you change"))

    attempt = verb("attempt", "run a command in several forks at once, and compare", json=True)
    add = attempt.add_argument
    add("-n", "--count", type=_count, required=True, metavar="N", help="how many, up to 32")
    add(
        "--check",
        metavar="CMD",
        action=_Once,
        help="a shell command that each attempt must then pass",
    )
    add("--no-check", action="store_true", help="skip the configured one")
    _add_run_options(attempt)
    add("command", nargs=argparse.REMAINDER, metavar="-- CMD...")

    add = verb(
        "compare", "show how much each session changes, and how it did", json=True
    ).add_argument
    add("sessions", nargs="*", metavar="SESSION", help="by default all those of the project")

    add = verb("output", "print what the attempt in that session has printed").add_argument
    add("--check", action="store_true", help="what its check has printed")

    add = verb("status", "list what is staged", json=True).add_argument
    add("--policy", action="store_true", help="list the rules in force, and where each came from")

    add = verb("diff", "print the staged changes as a patch").add_argument
    add("--stat", action="store_true", help="only count the changed lines")
    add("--commits", action="store_true", help="each staged commit, with its message and patch")
    add("--no-ignored", action="store_true", help="leave out the files that git ignores")
    add("--against", metavar="SESSION", help="start from that session's view, not the project")
    add("paths", nargs="*", metavar="PATH")

    _add_check_options(verb("review", "accept or reject changes by file and by hunk"))

    add = (apply := verb("apply", "write staged changes to the project", json=True)).add_argument
    add("--all", action="store_true", help="every staged change")
    add("-y", "--yes", action="store_true", help="do not ask; needed without a terminal")
    add("--include-sensitive", action="store_true", help="also changes that can run code later")
    add("--force", action="store_true", help="let the staged side win a conflict")
    add("--rebase", action="store_true", help="put the jail's commits on top of yours")
    add("--branch", metavar="NAME", help="make a new branch, and leave your files as they are")
    add(
        "-m", "--message", metavar="MESSAGE", help="for that branch's commit of uncommitted changes"
    )
    add("--sign", action="store_true", help="sign the commits with your key as they land")
    _add_check_options(apply)
    add("--rollback", action="store_true", help="revert the last apply, and stage it again")
    add("paths", nargs="*", metavar="PATH")

    add = verb("push", "send the pushes that the jail has staged").add_argument
    add("-y", "--yes", action="store_true", help="do not ask; needed without a terminal")
    add("--include-sensitive", action="store_true", help="also commits that hold a sensitive file")
    add("--drop", action="store_true", help="forget them instead")

    add = verb("discard", "drop staged changes").add_argument
    add("--all", action="store_true", help="every staged change, as with no PATH")
    add("--outside", action="store_true", help="instead, the work outside the project, for good")
    add("-y", "--yes", action="store_true", help="do not ask")
    add("paths", nargs="*", metavar="PATH")

    add = verb(
        "log", "list commands and operations, with what each changed", json=True
    ).add_argument
    add("-n", "--last", type=_count, metavar="N", help="only the last N entries")
    add("paths", nargs="*", metavar="PATH", help="only the entries that changed these")

    add = verb("show", "print what one entry of the log changed, as a patch").add_argument
    add("--no-ignored", action="store_true", help="leave out the files that git ignores")
    add("id", type=_count, metavar="ID")
    add("paths", nargs="*", default=[], metavar="PATH")

    add = verb(
        "undo", "revert what one command, discard, restore or undo did to the view"
    ).add_argument
    add(
        "id", type=_count, nargs="?", metavar="ID", help="by default the last that changed anything"
    )

    add = verb("checkpoint", "keep the whole staged state under a name", json=True).add_argument
    add("--list", action="store_true", help="list the checkpoints instead")
    add("--remove", metavar="NAME", action=_Once, help="delete that checkpoint instead")
    add("name", nargs="?", metavar="NAME")

    add = verb("restore", "put the view back to a checkpoint or a log entry").add_argument
    add("target", metavar="NAME|ID", help="a checkpoint, or the entry of the log to go back to")

    add = verb("fork", "make a new session as a copy of this one").add_argument
    add("--at", metavar="NAME|ID", help="as it was at that checkpoint, or after that log entry")
    add("name", metavar="NAME")

    add = verb("watch", "follow a session live, and apply or discard from there").add_argument
    add("--all", action="store_true", help="a table of all the project's sessions")
    add("--ask", action="store_true", help="meanwhile, a blocked connection waits for your answer")

    verb("export", "copy the staged files and the work outside to a new directory").add_argument(
        "directory", metavar="DIR"
    )

    add = verb("allow", "let the live session reach a host").add_argument
    add("--once", action="store_true", help="only let through what waits for it now")
    add("hosts", nargs="+", metavar="HOST", help="as for --allow-host")

    add = verb("deny", "refuse the connections and requests that wait for a host").add_argument
    add("hosts", nargs="+", metavar="HOST", help="as for --allow-host")

    add = verb("publish", "let your machine reach a port of the session", json=True).add_argument
    add("port", nargs="?", metavar="[HOSTPORT:]PORT", help="without it, list the published ports")
    add("--remove", metavar="PORT", action=_Once, help="stop publishing that port instead")

    verb("ps", "list the session's processes, and the ports that they listen on", json=True)

    add = verb("roots", "list the directories that --also has added", json=True).add_argument
    add("--remove", metavar="DIR", action="append", default=[], help="stop staging it; repeatable")

    add = verb("env", "print the exports that give an agent the jail as its shell").add_argument
    add("agent", nargs="?", metavar="AGENT", help="its profile, for the variables that it needs")

    _add_run_options(
        verb("mcp", "serve the jail's tools to an agent in an editor, by MCP on stdio"),
        without=("publish", "tty", "agent", "quiet"),
    )

    verb("trust", "accept the project's .shadowsh.toml as it is now")

    add = verb("sessions", "list the sessions of all projects", json=True).add_argument
    add(
        "--remove",
        metavar="NAME",
        action="append",
        help="instead, delete this project's session, or a round such as attempt-2; repeatable",
    )
    add("-y", "--yes", action="store_true", help="do not ask, even if it has work")

    add = verb("stop", "end the session's processes, and keep its changes").add_argument
    add("--all", action="store_true", help="every session of every project")

    add = verb("gc", "free the space of old history and unused sessions").add_argument
    add("--keep-days", type=_count, metavar="N", help="keep this much history; by default 14")

    add = verb("completions", "print the completion script for a shell").add_argument
    add("shell", choices=("bash", "zsh", "fish"))
    return parser


def verbs_of(parser: Parser) -> dict[str, Parser]:
    (action,) = (each for each in parser._actions if each.dest == "verb")
    assert isinstance(action.choices, dict)
    return action.choices


def _refuse_verb(parser: Parser, word: str) -> NoReturn:
    import difflib

    near = difflib.get_close_matches(word[:100], verbs_of(parser), n=1)
    hint = f"did you mean {near[0]}?" if near else "shadow --help"
    raise ShadowError(f"there is no verb {quote(word[:100])}", hint, EXIT_USAGE)


def parse(arguments: list[str]) -> argparse.Namespace:
    # What follows `--` is split off here: argparse's handling of it differs between versions.
    at = arguments.index("--") if "--" in arguments else len(arguments)
    parser = build_parser()
    if arguments and arguments[0][:1] != "-" and arguments[0] not in verbs_of(parser):
        _refuse_verb(parser, arguments[0])
    options, unknown = parser.parse_known_args(arguments[:at])
    rest = arguments[at + 1 :]
    if "command" in options:
        options.command += arguments[at:] if options.command else rest
    elif "paths" in options and not any(word.startswith("-") for word in unknown):
        options.paths += unknown + rest
        unknown = []
    else:
        unknown += rest
    if unknown:
        options.parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return options
