"""One client's calls of verbs: what is remembered between them, and finding each one's handler."""

import socket
import struct
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar, get_type_hints

from msgspec import Struct

from shadowsh.changes.commandlog import CommandRecord
from shadowsh.errors import ShadowError
from shadowsh.linux import frames
from shadowsh.linux.waiting import WRITABLE, wait_for
from shadowsh.logs import log
from shadowsh.operations.apply import Prepared
from shadowsh.operations.recover import tell_what_was_changed
from shadowsh.operations.snapshot import Snapshot
from shadowsh.protocol.verbs import Caller, Length, Paths, Request, Roots
from shadowsh.protocol.wire import Kind
from shadowsh.supervisor.failures import explained
from shadowsh.supervisor.services import Services
from shadowsh.text.quoting import quote
from shadowsh.turn import Pace

_KEPT_SNAPSHOTS = 8
_Item = TypeVar("_Item")


class ShellLines:
    """The command lines of the interactive shell that a client serves."""

    def __init__(self, services: Services) -> None:
        self.first_settings = services.live.config
        self.running: CommandRecord | None = None
        self.started = 0.0
        self.unreported: list[CommandRecord] = []
        self.notes_given: set[str] = set()


class Conversation:
    """One with the person. supervisor/inside has the stricter kind for the jail."""

    def __init__(self, services: Services, client: socket.socket) -> None:
        self.services, self._client = services, client
        self.staging, self.commands = services.workspace.staging, services.workspace.commands
        self.snapshots: dict[int, Snapshot] = {}
        self.on_trial: Prepared | None = None  # the apply that waits for its check
        self.shell = ShellLines(services)
        self.caller = Caller.JAIL  # of the request that is being answered

    def close(self) -> None:
        if self.shell.running:
            self.commands.end(self.shell.running, None)

    def take_snapshot(self) -> int:
        """Remember the staged changes as they are now. Returns the snapshot's number."""
        number = max(self.snapshots, default=0) + 1
        self.snapshots[number] = Snapshot(self.staging)
        self.snapshots.pop(number - _KEPT_SNAPSHOTS, None)
        return number

    def locate(self, paths: Paths) -> list[bytes] | None:
        if paths is None:
            return None
        found: list[bytes] = []
        for path in paths:
            if not (located := self.staging.roots.at_or_below(path)):
                project = quote(self.staging.roots.project)
                raise ShadowError(
                    f"{quote(path)} is not in the project, {project}", "shadow status"
                )
            found += located
        return found

    def run(self, handle: Callable[["Conversation", Any], Struct], request: Struct) -> Struct:
        """Call a request's handler. The caller has the turn."""
        return handle(self, request)

    def in_time(self, items: Iterable[_Item]) -> Iterable[_Item]:
        """The parts of an answer, for as long as the caller may keep the turn."""
        return items

    def working_directories(self) -> list[bytes]:
        """The directories of the view that the calling command is in."""
        return []

    def turn_for(self, request: Request[Any]) -> AbstractContextManager[object]:
        """The turn in which a request is answered."""
        if request.length is Length.BRIEF:
            return self.services.workspace.turn()
        gives_way = request.length is Length.GIVES_WAY
        return self.services.workspace.errand(Pace(self._report_progress, gives_way))

    def _report_progress(self, doing: str, done: int, total: int) -> None:
        # A client that has stopped reading must not hold up the session.
        if wait_for({self._client.fileno(): WRITABLE}, 0):
            with suppress(ConnectionError):  # what was begun is finished without the client
                payload = struct.pack("II", done, total) + doing.encode()
                frames.send(self._client, Kind.PROGRESS, payload)


_Handler = TypeVar("_Handler", bound=Callable[[Conversation, Any], Struct])
HANDLERS: dict[type, Callable[[Conversation, Any], Struct]] = {}


def handler(function: _Handler) -> _Handler:
    """Make a function the handler of the verb that its `request` is annotated with."""
    HANDLERS[get_type_hints(function)["request"]] = function
    return function


def answer(conversation: Conversation, request: Request[Any], caller: Caller) -> Struct:
    """Run a request's handler in the session's turn, if the verb table lets that caller."""
    handle = HANDLERS[type(request)]
    doing = handle.__name__.replace("_", " ")
    if caller not in request.callers:
        raise ShadowError(f"cannot {doing} inside the jail", "do it in a terminal outside the jail")
    services, conversation.caller = conversation.services, caller
    with explained(doing), conversation.turn_for(request):
        last_id = conversation.staging.history.last_id()
        try:
            with explained(doing):
                reply = conversation.run(handle, request)
        except ShadowError as failure:
            raise tell_what_was_changed(conversation.staging, failure, last_id) from None
    if isinstance(request, Roots) and services.cells.has_started:
        services.added_roots.take_up((), log.warning)  # at once, for the shells that are open
    return reply
