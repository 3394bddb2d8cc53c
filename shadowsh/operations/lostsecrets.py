"""Real values that an apply has taken out of the project.

The view only ever had their masks, so nothing that is staged can bring them back. A rollback can.
"""

from collections import Counter
from collections.abc import Iterable

from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.secrets.files import LARGEST
from shadowsh.secrets.redaction import MARK
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.history import Operation, Step
from shadowsh.text.quoting import name_some
from shadowsh.view.gitplaces import is_in_usual_git_directory
from shadowsh.view.staging import Staging


def _lines(staging: Staging, entries: Iterable[Entry | None]) -> Counter[bytes]:
    files = (each for each in entries if each and is_file(each) and each.size <= LARGEST)
    texts = (staging.contents.read(each) for each in files if staging.contents.has(each))
    return Counter(line for text in texts for line in text.splitlines())


def _dropped_marks(staging: Staging, steps: list[Step]) -> set[bytes]:
    """The redacted lines that steps of the view removed, and did not merely move."""
    before = _lines(staging, (step.before for step in steps))
    return {line for line in before - _lines(staging, (s.after for s in steps)) if MARK in line}


def _secret_steps(applied: Operation) -> list[Step]:
    secrets = set(applied.details.secrets)
    return [s for s in applied.steps if s.path in secrets and not is_in_usual_git_directory(s.path)]


def _removed_from(staging: Staging, applied: Operation) -> set[bytes]:
    """The secret files from which an apply took lines that it wrote to no other."""
    steps = _secret_steps(applied)
    kept = _lines(staging, (step.after for step in steps)).keys()
    return {
        step.path
        for step in steps
        if step.before
        and (step.before.size > LARGEST or _lines(staging, [step.before]).keys() - kept)
    }


def _how_to_roll_back(id_: int, count: int) -> str:
    times = f" ({count} times, once for each apply from {id_} on)" if count > 1 else ""
    return f"shadow apply --rollback{times}"


def rollback_for(staging: Staging, path: bytes) -> str | None:
    """The command that takes back the latest apply which removed a part of this secret, if any."""
    for count, applied in enumerate(staging.history.changing("apply"), 1):
        if path in applied.details.secrets and path in _removed_from(staging, applied):
            return _how_to_roll_back(applied.id, count)
    return None


def refuse_undo_of_lost_secrets(staging: Staging, target: Operation) -> None:
    """Raise a ShadowError if an entry removed or replaced a secret, and that has been applied."""
    later: list[Operation] = []
    for applied in staging.history.changing("apply"):
        if applied.id < target.id:
            break
        later.append(applied)
    secrets = {step.path for applied in later for step in _secret_steps(applied)}
    steps = [step for step in target.steps if step.path in secrets]
    if not (dropped := _dropped_marks(staging, steps)):
        return
    paths = {step.path for step in steps if dropped & _lines(staging, [step.before]).keys()}
    for count, applied in reversed(list(enumerate(later, 1))):
        if lost := sorted(paths & _removed_from(staging, applied)):
            raise ShadowError(
                f"cannot undo {target.id}: apply {applied.id} removed real values from "
                f"{name_some(lost)}, and an undo could bring back only their placeholders",
                f"first get them back: {_how_to_roll_back(applied.id, count)}",
                EXIT_HELD,
            )
