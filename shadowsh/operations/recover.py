"""Settling an apply, a rollback, a discard, an undo or a restore that was interrupted."""

import sqlite3
from collections.abc import Callable
from contextlib import suppress

from shadowsh.errors import ShadowError
from shadowsh.operations import journal
from shadowsh.operations.discard import finish_discard
from shadowsh.operations.restore import finish_restore
from shadowsh.operations.rollback import finish_rollback, record_rollback
from shadowsh.operations.undo import finish_undo
from shadowsh.store.history import Operation, State
from shadowsh.view.staging import Staging

_OUTCOMES = {
    State.WRITING: "the {} is half done, and the next command settles it",
    State.RESTAGING: "the {} is entry {} of the log, and the next command finishes it",
    State.DONE: "entry {1} of the log has what the {0} changed",
}


def recover_project(staging: Staging) -> None:
    """Settle each apply or rollback that was interrupted while it wrote the project."""
    for operation in staging.history.unfinished():
        if operation.state is not State.WRITING:
            continue
        if not journal.is_past_return(staging, operation):
            journal.abandon(staging, operation)
            continue
        journal.resume(staging, operation)
        with staging.durably() as transaction:
            if operation.kind == "rollback":
                record_rollback(staging, transaction, operation)
            else:  # the next sync finds that the project has what is staged
                transaction.set_state(operation.id, State.DONE)


def recover_view(staging: Staging) -> None:
    """Finish each operation that had yet to write the view. Call `recover_project` first."""
    finishers: dict[str, Callable[[Staging, Operation], None]] = {
        "undo": finish_undo,
        "discard": finish_discard,
        "rollback": finish_rollback,
        "restore": finish_restore,
        "fork": finish_restore,
    }
    for operation in staging.history.unfinished():
        staging.recorder.record()  # or what was half done passes for a job's
        finishers[operation.kind](staging, operation)
        reverted = staging.history.get(operation.details.reverts or 0)
        for step in (*operation.steps, *(reverted.steps if reverted else ())):
            staging.recorder.unlogged.forget(step.path)  # no command did that


def tell_what_was_changed(staging: Staging, failure: ShadowError, last_id: int) -> ShadowError:
    """Add to a failure what became of an operation that was logged after entry `last_id`."""
    with suppress(sqlite3.Error):  # that may be the failure
        for operation in staging.history.last(staging.history.last_id() - last_id):
            if operation.id > last_id and operation.kind != "command":
                outcome = _OUTCOMES[operation.state].format(operation.kind, operation.id)
                return ShadowError(f"{failure.message}; {outcome}", failure.hint, failure.exit_code)
    return failure
