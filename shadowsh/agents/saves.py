"""Settings in the project that an agent saves itself, such as a rule to stop asking.

The agent normally reads only the person's version of its settings, so that a command cannot plant
any. Of a file that it has saved itself, it also gets the keys that its profile lists.
"""

import hashlib
import json
import os
import threading

from shadowsh.agents.documents import changed_keys, copy_key, is_listed, split_keys
from shadowsh.agents.home import read_host
from shadowsh.agents.lostsettings import with_keys
from shadowsh.agents.records import read_marks, write_marks
from shadowsh.agents.setup import parse_document
from shadowsh.config.profile import Profile
from shadowsh.text.quoting import quote

_writing = threading.Lock()  # runs of one agent share the record


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class OwnSaves:
    """Remembers what an agent saved. `directory` is the session's directory for that agent."""

    def __init__(self, directory: str, profile: Profile, project: str) -> None:
        self._record, self._title, self._project = f"{directory}/saved", profile.title, project
        self._keys = {
            os.fsencode(path): split_keys(keys, project) for path, keys in profile.saves.items()
        }
        self._notes: dict[bytes, str] = {}

    def may_save(self, path: bytes) -> bool:
        return path in self._keys

    @property
    def notes(self) -> list[str]:
        """Lines for the person about the saves of this run that do not count."""
        return [*filter(None, self._notes.values())]

    def note_save(self, path: bytes, content: bytes) -> None:
        """Remember that the agent is about to put `content` at `path`."""
        with _writing:
            marks = read_marks(self._record)
            # The last one stays, since it is in the view until the rename has happened.
            marks[path] = [_digest(content), *marks.get(path, ())[:1]]
            write_marks(self._record, marks)
        changed = changed_keys(self._persons(path), parse_document(content))
        if others := [key for key in changed if not is_listed(key, self._keys[path])]:
            self.note_waiting(with_keys(os.fsdecode(path), others), path)

    def note_waiting(self, described: str, path: bytes) -> None:
        self._notes[path] = (
            f"{self._title} changed {described}, which counts only once it is applied: "
            f"shadow apply --include-sensitive {quote(path)}"
        )

    def note_refusal(self, path: bytes, *, is_masked: bool) -> None:
        why = "it holds a secret; change it outside the jail"
        why = why if is_masked else "it has a staged change; apply or discard that first"
        self._notes[path] = f"{self._title} could not save {quote(path)}, since {why}"

    def _persons(self, path: bytes) -> dict[str, object]:
        found = read_host(f"{self._project}/{os.fsdecode(path)}")
        document = parse_document(found[1]) if found else {}
        return document if isinstance(document, dict) else {}

    def to_show(self, path: bytes, staged: bytes | None) -> bytes | None:
        """What the agent may read of a staged file. None unless it saved those very bytes."""
        if staged is None or _digest(staged) not in read_marks(self._record).get(path, ()):
            return None
        shown, saved = self._persons(path), parse_document(staged)
        for key in self._keys[path]:
            copy_key(saved, shown, key, overwrite=True)
        if not any(True for _ in changed_keys(shown, saved)):
            return staged
        return json.dumps(shown, indent=2, default=str).encode()
