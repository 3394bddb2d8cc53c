"""Keeping secrets out of the patch of a log entry.

The history has real bytes: those that an apply or a rollback wrote and replaced, and those of a
file that was masked only later. So each version is judged again whenever it is shown.
"""

from collections.abc import Iterator
from itertools import compress

from shadowsh.protocol.verbs import Caller
from shadowsh.secrets.contents import LARGEST_EXAMINED, kind_by_content
from shadowsh.secrets.filenames import Kind, is_installed
from shadowsh.secrets.redaction import redact_whole
from shadowsh.store.history import Operation, Step
from shadowsh.view.staging import Staging

Versions = tuple[bytes, bytes]  # before a step, and after it


class PastSecrets:
    """Redacts the versions of one entry's files."""

    def __init__(self, staging: Staging, operation: Operation, caller: Caller) -> None:
        self._project, self._caller = staging.masked_project, caller
        self._is_a_discard = operation.kind == "discard"
        self._is_of_the_project = operation.kind in ("apply", "rollback")
        self._recorded = {*operation.details.secrets, *(s.path for s in operation.steps if s.shown)}

    def _originals(self, step: Step, versions: Versions) -> Iterator[Kind]:
        """The kind of each masked file that has the very bytes of one of these versions.

        For the jail, only the project's own versions count. Otherwise it could write guesses of a
        secret, and see which of them is masked.
        """
        is_trusted = self._caller is Caller.PERSON or self._is_of_the_project
        are_compared = is_trusted or step.was_unstaged, is_trusted or self._is_a_discard
        for data in compress(versions, are_compared):
            for path, mask in self._project.masks.items():
                _mode, size, *_ = mask.stamp  # of the real file
                if size == len(data) and self._project.tree.read(path, size) == data:
                    yield mask.kind

    def _kind(self, step: Step, versions: Versions) -> Kind | None:
        """The kind of secret that the file is now, or that either version would be."""
        project, path = self._project, step.path
        project.entry(path)  # which makes its mask, if it needs one
        if mask := project.masks.get(path):
            return mask.kind
        kinds = [project.secrets.kind_by_path(path)]
        # The person may have moved the file to a name that is masked.
        sides = filter(None, (step.before, step.after))
        kinds += [project.secrets.known.get((e.inode, e.size, e.mtime)) for e in sides]
        kinds += self._originals(step, versions)
        if not is_installed(path):
            kinds += [kind_by_content(path, v) for v in versions if 0 < len(v) <= LARGEST_EXAMINED]
        return next((kind for kind in kinds if kind not in (None, Kind.OWN)), None)

    def redacted(self, step: Step, versions: Versions) -> Versions | None:
        """Both versions of a step's file without their secrets. None if it is no secret."""
        path, kind = step.path, self._kind(step, versions)
        was_masked = path in self._recorded
        if not was_masked and (kind is None or self._project.is_exposed(path)):
            return None
        before, after = (self._project.redact(path, kind or Kind.WHOLE, v) for v in versions)
        if not (was_masked or before or after or path in self._project.masks):
            return None
        if self._is_of_the_project:
            # The jail may never have seen these bytes, and only a dotenv file is sure to have been
            # masked then as it would be now.
            whole = redact_whole(path, None)
            is_dotenv = kind is Kind.DOTENV
            before, after = (each if each and is_dotenv else whole for each in (before, after))
        return (before.text if before else versions[0], after.text if after else versions[1])
