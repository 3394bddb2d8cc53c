"""Checkpoints: naming the whole staged state, and finding it again."""

import time

from shadowsh.changes.listing import count_staged
from shadowsh.errors import ShadowError
from shadowsh.operations.rewind import state_after
from shadowsh.operations.states import StagedState, capture
from shadowsh.protocol.names import check_checkpoint_name, is_entry_id, shown_name
from shadowsh.store.checkpoints import About, Checkpoint
from shadowsh.store.ledger import Row
from shadowsh.text.quoting import quote
from shadowsh.view.staging import Staging

MOST_BY_AGENTS = 50


def _check_new(staging: Staging, name: str, *, is_agents: bool) -> None:
    check_checkpoint_name(name)
    others = staging.checkpoints.all()
    if any(each.name == name for each in others):
        hint = f"choose another name; or first: shadow checkpoint --remove {quote(name)}"
        raise ShadowError(f"there is a checkpoint {quote(name)} already", hint)
    if is_agents and sum(each.about.is_agents for each in others) >= MOST_BY_AGENTS:
        raise ShadowError(
            f"an agent can keep at most {MOST_BY_AGENTS} checkpoints",
            "shadow checkpoint --remove NAME",
        )


def make_checkpoint(
    staging: Staging, name: str, *, is_agents: bool
) -> tuple[Checkpoint, list[bytes]]:
    """Also returns the files that jobs kept writing meanwhile."""
    _check_new(staging, name, is_agents=is_agents)
    (rows, records, absorbed), unsteady = capture(staging)
    earlier = staging.checkpoints.latest_rows()
    changes: dict[bytes, Row | None] = dict.fromkeys(earlier.keys() - rows.keys())
    changes |= {path: row for path, row in rows.items() if earlier.get(path) is not row}
    about = About(time.time(), staging.history.last_id(), count_staged(staging), records, is_agents)
    about.absorbed = absorbed
    with staging.durably() as transaction:
        id_ = transaction.add_checkpoint(name, about, changes)
    staging.checkpoints.remember(id_, rows)
    _keep_mirrors(staging)
    return Checkpoint(id_, name, about), unsteady


def _keep_mirrors(staging: Staging) -> None:
    staging.repositories.keep_mirrors(each.about.records for each in staging.checkpoints.all())


def _find(staging: Staging, name: str) -> Checkpoint:
    if (found := staging.checkpoints.named(name)) is None:
        raise ShadowError(f"there is no checkpoint {shown_name(name)}", "shadow checkpoint --list")
    return found


def remove_checkpoint(staging: Staging, name: str, *, is_agents: bool) -> None:
    found = _find(staging, name)
    if is_agents and not found.about.is_agents:
        hint = "remove it in a terminal outside the jail"
        raise ShadowError(f"the checkpoint {quote(name)} was made outside the jail", hint)
    with staging.durably() as transaction:
        transaction.remove_checkpoint(found.id)
    _keep_mirrors(staging)


def state_at(staging: Staging, target: str) -> tuple[StagedState, list[bytes]]:
    """The state of a checkpoint, or just after the log entry with that id.

    Also returns the build output that is as it is now, since its earlier bytes were not kept.
    """
    if is_entry_id(target):
        return state_after(staging, int(target))
    found = _find(staging, target)
    rows = staging.checkpoints.rows_of(found.id)
    return StagedState(rows, found.about.records, found.about.absorbed), []
