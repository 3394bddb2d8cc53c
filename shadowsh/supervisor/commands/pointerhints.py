"""Telling a failed command what the jail lacks, though the person's set-up points at it."""

import itertools
import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping

from shadowsh import places
from shadowsh.jail.cell import Cell
from shadowsh.places import is_within, within_any
from shadowsh.policy.caches import MOVING_VARIABLES, OUTPUTS
from shadowsh.policy.dependencies import package_links
from shadowsh.policy.environment import as_mapping
from shadowsh.policy.facts import LeftOut
from shadowsh.policy.hostpaths import entries_of, resolved_within
from shadowsh.policy.provenance import FOREIGN, applied_link
from shadowsh.policy.searchpaths import SEARCH_PATHS, directories_in
from shadowsh.policy.startup import NAMED_BY
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.request import RunRequest
from shadowsh.supervisor.commands import hints

_NAMES_A_PLACE = re.compile(
    r"(?!XDG_|SHADOWSH_|VSCODE_|GHOSTTY_|KITTY_|WEZTERM_|TMUX_)\w+_(?:HOME|ROOT|DIR|PREFIX)"
)
_NAME_PLACES = {"PATH", "PYTHONPATH", "VIRTUAL_ENV", "ZDOTDIR", *NAMED_BY, *SEARCH_PATHS}
_ARE_WRITABLE = {*MOVING_VARIABLES, *OUTPUTS}
_USUAL_POINTERS = (".venv/bin/python", "venv/bin/python", "node_modules")
_NOT_STARTED = (126, 127)
_MOST_LOOKED_AT, _MOST_REMEMBERED = 300, 1000
_IS_NEW = "leads there, but did not when the session started"


def _links(paths: Iterable[str], project: str, why: str) -> Iterator[LeftOut]:
    """Where the project's links lead now."""
    for path in itertools.islice(paths, _MOST_LOOKED_AT):
        is_usable = is_within(path, project) and len(path) < hints.LONGEST_PATH and "\0" not in path
        if is_usable and not is_within(target := resolved_within(path, project), project):
            yield LeftOut(target, path, FOREIGN if applied_link(path, project) else why)


def _usual_links(project: str, cwd: str) -> Iterator[str]:
    yield from (f"{top}/{name}" for top in {project, cwd} for name in _USUAL_POINTERS)
    if not os.path.islink(folder := f"{project}/node_modules"):
        yield from package_links(folder)


def _in_variables(variables: Mapping[str, str], project: str, why: str) -> Iterator[LeftOut]:
    for name, value in variables.items():
        if name in _NAME_PLACES or (_NAMES_A_PLACE.fullmatch(name) and name not in _ARE_WRITABLE):
            for path in directories_in(value):
                if os.path.isfile(path) or entries_of(path):
                    yield LeftOut(resolved_within(path, project), f"${name}", why)


def _to_expose(left_out: LeftOut) -> str:
    """An interpreter needs the rest of its install."""
    directory, name = os.path.split(left_out.path)
    prefix = directory.removesuffix("/bin")
    is_install = prefix != directory and not is_within(os.path.realpath(places.home()), prefix)
    return prefix if is_install and name.startswith(("python", "pypy")) else left_out.path


class PointerHints:
    """Knows what was left out when the session started, and which commands have been told.

    No failure is known to come from one of these. So each is told once: a pointer in the project
    for each program, and any other for the session. It is told again if the command names it.
    """

    def __init__(self) -> None:
        self._left_out: tuple[LeftOut, ...] = ()
        self._variables: Mapping[str, str] = {}
        self._is_complete = False
        self._told: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    def begin(self, left_out: tuple[LeftOut, ...], variables: Mapping[str, str]) -> None:
        """Take what the plan of the jail left out, and the variables that it was made for."""
        self._left_out, self._variables = left_out, variables

    def _candidates(
        self, request: RunRequest, words: list[str], *, is_agents: bool
    ) -> list[LeftOut]:
        project, cwd = os.fsdecode(request.project), os.fsdecode(request.cwd)
        if not self._is_complete:
            self._left_out += (*_in_variables(self._variables, project, "leads there"),)
            self._is_complete = True
        # An agent could learn from its own variables what the host has.
        variables = {} if is_agents else as_mapping(request.environment)
        changed = {n: value for n, value in variables.items() if value != self._variables.get(n)}
        named = (os.path.normpath(os.path.join(cwd, word)) for word in words)
        return [
            *self._left_out,
            *_links(_usual_links(project, cwd), project, _IS_NEW),
            *_links(named, project, "leads there"),
            *_in_variables(changed, project, _IS_NEW),
        ]

    def blocks(
        self, command: bytes, request: RunRequest, cell: Cell, code: int, *, is_agents: bool
    ) -> list[Block]:
        """For a command that has failed with this exit code."""
        if hints.is_search(command) and code not in _NOT_STARTED:
            return []
        project, words = os.fsdecode(request.project), hints.words_of(command)
        blocks: dict[str, Block] = {}
        for each in self._candidates(request, words, is_agents=is_agents):
            is_settled = within_any(each.path, [project, *blocks])
            if is_settled or not hints.is_outside(cell, project, each.path):
                continue
            is_projects = is_within(each.pointer, project)
            pointer = os.path.relpath(each.pointer, project) if is_projects else each.pointer
            is_named = any(f"/{word}/".find(f"/{pointer}/") >= 0 for word in words)
            is_likely = code in _NOT_STARTED and (pointer == "$PATH" or "/bin/" in pointer)
            is_new = self._tell(each.path, "".join(words[:1]) if is_projects else "")
            if is_new or is_named or is_likely:
                path = hints.abbreviated(needed := _to_expose(each))
                restart = " (or restart the session: shadow stop)" if each.why == _IS_NEW else ""
                why = f"{hints.abbreviated(pointer)} {each.why}"
                blocks[needed] = Block("path", path, why, f"--expose {path}{restart}")
        return list(blocks.values())

    def _tell(self, path: str, program: str) -> bool:
        """Note that a program is told of a path. False if it has been."""
        with self._lock:
            if (path, program) in self._told or len(self._told) > _MOST_REMEMBERED:
                return False
            self._told.add((path, program))
            return True
