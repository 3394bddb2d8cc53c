"""When a session asks the person, whose question it is, and what an answer does."""

import os
from contextlib import suppress
from functools import partial

from shadowsh.config.durations import seconds_of
from shadowsh.config.hosts import LOCALHOST, Address, parse_rules
from shadowsh.config.schema import Table
from shadowsh.jail.cell import Cell
from shadowsh.linux import processes
from shadowsh.linux.tree import Tree
from shadowsh.net.asking import Person
from shadowsh.net.questions import Questions
from shadowsh.policy import addresses
from shadowsh.protocol.questions import Choice, Question
from shadowsh.store.location import Location
from shadowsh.store.watchers import has_answerer
from shadowsh.supervisor.livesettings import LiveSettings
from shadowsh.supervisor.workspace import Workspace

_LONGEST_COMMAND = 8192


def _host(name: str) -> str | Address:
    """A host as the rules judge it."""
    with suppress(ValueError):  # a name, not an address
        return addresses.parse("127.0.0.1" if name == LOCALHOST else name)
    return name


class Asking:
    """One for each session. All its cells put their questions here, and none can read them."""

    def __init__(self, location: Location, live: LiveSettings, workspace: Workspace) -> None:
        self._location, self._live, self._workspace = location, live, workspace
        self.questions = Questions(workspace.news, lambda: seconds_of(live.config.ask_timeout))

    def person_for(self, options: Table, cell: Cell) -> Person:
        """How a new cell asks. `options` are those of the run that it is for."""
        is_asked, command_of = partial(self.is_asked, options), partial(self._command_of, cell)
        return Person(self.questions, is_asked, command_of)

    def is_asked(self, options: Table) -> bool:
        """Whether a run with these options asks, as things are now."""
        if "ask" in options:
            return bool(options["ask"])
        return self._live.config.ask or has_answerer(self._location.project, self._location.name)

    def _command_of(self, cell: Cell, pid: int) -> str:
        """The line that the log will have for a process's command. A job that has outlived its
        command, and a program in an interactive shell, go by their own arguments."""
        commands, keeper, own = self._workspace.commands, 0, b""
        with suppress(OSError, IndexError), Tree("/proc") as proc:  # it has exited
            keeper = processes.field(proc, cell.lineage(pid)[-1], b"status", b"NSpid")
            own = proc.read(b"%d/cmdline" % pid, _LONGEST_COMMAND) or b""
        line = commands.running_line(cell, keeper) or own.rstrip(b"\0").replace(b"\0", b" ")
        return os.fsdecode(commands.redacted(line))

    def waiting_for(self, host: str) -> list[Question]:
        """The open questions that a host covers, written as for `allow_host`."""
        rules = parse_rules(host)
        return [
            question
            for question in self.questions.listed()
            if any(rule.covers(_host(question.wish.host), question.wish.port) for rule in rules)
        ]

    def answer(self, question: Question, choice: Choice) -> None:
        """Carry out an answer. If "always" cannot be written down, the question stays open."""
        wish, live = question.wish, self._live
        if choice == "always":
            from shadowsh.config.editing import add_allowed_host

            roots = self._workspace.staging.roots.all
            projects = [root.directory for root in roots if root.kind != "home"]
            add_allowed_host(live.files[0], wish.target, projects)
        elif choice == "session" and wish.method:
            self.questions.granted.add(wish)
        elif choice == "session" and wish.target not in live.allowed:
            live.allowed.append(wish.target)
        if choice in ("session", "always"):
            self._workspace.commands.blocks.forget([wish.target])
        self.questions.answer([question.id], is_allowed=choice != "no")
