"""Finding a project's conversations and memory among those that an agent keeps for all projects."""

import glob
import json
import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from shadowsh.hostgit import ask_git
from shadowsh.places import is_within, within_any
from shadowsh.policy.hostpaths import links_along

OnHost = Callable[[str], str]  # from a path in the agent's home to the person's file

_LONGEST_LINE = 16 << 20
_FIRST_RECORDS = 200  # among which a transcript names its directory
_LONGEST_CLAUDE_NAME = 200


@dataclass
class History:
    """What belongs to one project. Paths are relative to home."""

    conversations: list[str] = field(default_factory=list)
    memory: list[str] = field(default_factory=list)
    lines: dict[str, list[bytes]] = field(default_factory=dict)  # of files that all projects share
    index: str = ""  # a pattern for the files that the agent builds from its conversations


def _records(path: str) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Each line of a file that is a JSON object, and that object."""
    if not os.path.isfile(path):
        return
    with suppress(OSError), open(path, "rb") as file:  # unreadable: it has no records
        while line := file.readline(_LONGEST_LINE):
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                continue
            if isinstance(record, dict):
                yield line.rstrip(b"\n"), record


def _is_in(directory: object, project: str) -> bool:
    return isinstance(directory, str) and is_within(os.path.normpath(directory), project)


def _find(on_host: OnHost, project: str, directory: str, pattern: str) -> list[str]:
    """The matching paths, less those that a link in the project leads to: the jail may make one."""
    root = on_host(directory)
    return [
        f"{directory}/{name}"
        for name in sorted(glob.glob(pattern, root_dir=root))
        if not any(is_within(link, project) for link in links_along(f"{root}/{name}"))
    ]


def claude_name(directory: str) -> str:
    """The name of Claude Code's folder for a working directory. Several can share one."""
    # As JavaScript sees it: in UTF-16 units.
    units = [unit for (unit,) in struct.iter_unpack("<H", directory.encode("utf-16-le", "replace"))]
    name = re.sub(r"[^a-zA-Z0-9]", "-", "".join(map(chr, units)))
    if len(name) <= _LONGEST_CLAUDE_NAME:
        return name
    number, digits = 0, ""
    for unit in units:
        number = (number * 31 + unit) % 2**32
    number = min(number, 2**32 - number)
    while number:
        number, digit = divmod(number, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return f"{name[:_LONGEST_CLAUDE_NAME]}-{digits or 0}"


def _checkouts(project: str) -> list[str]:
    """The worktrees of the project's repository, the main one first."""
    listed = os.fsdecode(ask_git(project, "worktree", "list", "--porcelain"))
    found = re.findall(r"(?m)^worktree (.*)", listed)
    # A `.git` file can name any repository, so that one must know the project too.
    return found if project in found else [project]


def _claude(on_host: OnHost, project: str) -> History:
    """Names of folders are ambiguous (`a/b` and `a-b`), so each transcript's own record decides."""
    history, checkouts, top = History(), _checkouts(project), ".claude/projects"
    exact = {f"{top}/{claude_name(each)}" for each in (project, checkouts[0])}
    below = _find(on_host, project, top, f"{claude_name(project)[:_LONGEST_CLAUDE_NAME]}*")
    for folder in sorted({*exact, *below}):
        directories = []
        for path in _find(on_host, project, folder, "*.jsonl"):
            first = islice(_records(on_host(path)), _FIRST_RECORDS)
            cwd = next((each["cwd"] for _, each in first if isinstance(each.get("cwd"), str)), "")
            directories += [os.path.normpath(cwd)] if cwd else []
            if _is_in(cwd, project):
                own = path.removesuffix(".jsonl")
                tasks = f".claude/tasks/{os.path.basename(own)}"
                history.conversations.append(path)
                history.conversations += _find(on_host, project, f"{own}/subagents", "*.json*")
                history.conversations += _find(on_host, project, tasks, "*.json")
        is_shared = not all(within_any(each, checkouts) for each in directories)
        if (folder in exact or directories) and not is_shared:
            for pattern in ("*.md", "*/*.md"):
                history.memory += _find(on_host, project, f"{folder}/memory", pattern)
    prompts = ".claude/history.jsonl"
    history.lines[prompts] = [
        line for line, each in _records(on_host(prompts)) if _is_in(each.get("project"), project)
    ]
    return history


def _codex(on_host: OnHost, project: str) -> History:
    """Codex's memory is left out, since it mixes all projects."""
    # It lists only what its database has, and scans the conversations only to make a new one.
    history, ids = History(index=".codex/state_*.sqlite*"), set()
    for path in _find(on_host, project, ".codex/sessions", "*/*/*/rollout-*.jsonl"):
        for _, first in islice(_records(on_host(path)), 1):
            about = first.get("payload")
            if isinstance(about, dict) and _is_in(about.get("cwd"), project):
                history.conversations.append(path)
                ids.add(str(about.get("id", "")))
    for path, key in (".codex/history.jsonl", "session_id"), (".codex/session_index.jsonl", "id"):
        records = _records(on_host(path))
        history.lines[path] = [line for line, each in records if str(each.get(key)) in ids]
    return history


FINDERS: dict[str, Callable[[OnHost, str], History]] = {"claude": _claude, "codex": _codex}
