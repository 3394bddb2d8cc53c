"""Settling an apply, a rollback or an undo that was interrupted."""

from shadowsh.apply import journal
from shadowsh.apply.rollback import finish_rollback
from shadowsh.apply.undo import finish_undo
from shadowsh.changes.history import State
from shadowsh.changes.staging import Staging


def recover_project(staging: Staging) -> None:
    for operation in staging.history.unfinished():
        if operation.state is State.WRITING:
            journal.abandon(staging, operation)


def recover_view(staging: Staging) -> None:
    for operation in staging.history.unfinished():
        (finish_undo if operation.kind == "undo" else finish_rollback)(staging, operation)
