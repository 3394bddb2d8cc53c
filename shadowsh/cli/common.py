"""What the verbs share."""

from argparse import Namespace
from typing import Any

from shadowsh.client.locate import current_directory, locate, path_in_project
from shadowsh.store.location import Location

JSON_VERSION = 1


def location_of(options: Namespace, *, may_be_gone: bool = False) -> Location:
    return locate(options.project, options.session, may_be_gone=may_be_gone)


def print_json(location: Location | None, **fields: Any) -> None:
    import json

    about = {"project": location.project, "session": location.name} if location else {}
    print(json.dumps({"version": JSON_VERSION, **about, **fields}))


def paths_of(location: Location, options: Namespace) -> list[str] | None:
    """None for all."""
    return [path_in_project(location, path, current_directory()) for path in options.paths] or None


def check_of(options: Namespace) -> str | bool:
    """The check that the flags ask for, as `chosen_check` takes it."""
    command: str | None = options.check
    if command is None:
        return not options.no_check
    if options.no_check:
        options.parser.error("give --check or --no-check, not both")
    if not command.strip():
        options.parser.error("--check needs a command")
    return command
