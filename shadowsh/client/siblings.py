"""A quick look at all the sessions of one project, which starts none of them."""

import os
import threading
import time
from typing import Any, NamedTuple

import msgspec

from shadowsh.client.connection import SessionEndedError
from shadowsh.client.control import Control
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.questions import Question
from shadowsh.protocol.shapes import Headline
from shadowsh.store.location import Location
from shadowsh.store.projects import StoredProject

_PATIENCE_SECONDS = 1.0


class Glance(NamedTuple):
    name: str
    is_running: bool
    staged: int | None  # None if the session has not said
    latest: Headline | None = None
    questions: tuple[Question, ...] = ()


def _stored_latest(manifest: dict[str, Any]) -> Headline | None:
    """None if the session did not stop in good order, or if that part is damaged."""
    try:
        return msgspec.convert(manifest.get("latest"), Headline)
    except msgspec.ValidationError:
        return None


class ProjectSessions:
    """A stopped session has left what it has to say in its manifest, and a running one is asked.

    Each is asked in a thread of its own, so that a busy one holds up nobody for long.
    """

    def __init__(self, project: str, *, reads_logs: bool = False) -> None:
        self.project, self._reads_logs = project, reads_logs
        self._asking: dict[str, threading.Thread] = {}
        self._answers: dict[str, Glance] = {}

    def _ask(self, name: str) -> None:
        try:
            with Control(Location(self.project, name), may_start=False) as control:
                state = control.call(verbs.GetState())
                latest = control.call(verbs.GetActivity()).latest if self._reads_logs else None
            self._answers[name] = Glance(name, True, state.staged, latest, (*state.questions,))
        except SessionEndedError:  # it was killed, and left its socket behind
            self._answers[name] = Glance(name, False, None)
        except (ShadowError, OSError):  # whoever opens that session is told why
            self._answers[name] = Glance(name, True, None)

    def _start_asking(self, name: str) -> threading.Thread | None:
        """The thread that asks a session. None if an earlier one is still waiting for it."""
        if (earlier := self._asking.get(name)) and earlier.is_alive():
            return None
        thread = self._asking[name] = threading.Thread(target=self._ask, args=[name], daemon=True)
        thread.start()
        return thread

    def _glance(self, name: str, manifest: dict[str, Any], *, was_asked: bool) -> Glance:
        answer = self._answers.get(name, Glance(name, True, None))
        if was_asked and answer.is_running:
            return answer
        return Glance(name, False, manifest.get("staged"), _stored_latest(manifest))

    def look(self, skipped: str | None = None) -> list[Glance]:
        """The sessions as they are now, by name. One that is slow to answer is as it last was."""
        found = StoredProject.of(self.project)
        manifests = {name: each for name, each in found.manifests.items() if name != skipped}
        for name in set(self._answers) - manifests.keys():
            del self._answers[name]
        live = [name for name in manifests if os.path.exists(f"{found.directory}/{name}/socket")]
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for thread in filter(None, [self._start_asking(name) for name in live]):
            thread.join(max(0, deadline - time.monotonic()))
        return [
            self._glance(name, manifests[name], was_asked=name in live)
            for name in sorted(manifests)
        ]
