"""Fork: making new sessions that start from a staged state of this one.

A fork gets holds on the contents, and an unfinished entry in its log. So it costs no copy of the
staged files until its first start, which finishes that entry.
"""

import copy
import os
import time
from contextlib import ExitStack, suppress
from itertools import chain

from shadowsh.errors import ShadowError
from shadowsh.linux.durable import sync_directory
from shadowsh.linux.tree import remove_tree
from shadowsh.operations.states import StagedState
from shadowsh.store import pins
from shadowsh.store.checkpoints import digests_in
from shadowsh.store.directory import try_lock
from shadowsh.store.history import Details, Restoring, State
from shadowsh.store.location import Location
from shadowsh.store.manifest import read_manifest, replace_manifest
from shadowsh.store.outside.copying import copy_outside_work
from shadowsh.store.session import SessionStore
from shadowsh.text.quoting import quote
from shadowsh.view.staging import Staging

_INHERITED_FACTS = ("secrets", "mask")  # or a secret that is known by its past would show


def _reserve(location: Location, stack: ExitStack) -> None:
    """Make and lock a session's empty directory, which keeps its holds from being swept."""
    with suppress(FileExistsError):
        os.mkdir(location.directory, 0o700)
    if (lock := try_lock(location.directory)) is not None:
        stack.callback(os.close, lock)
        stack.callback(_remove_if_empty, location.directory)
    if lock is None or os.listdir(location.directory):
        name = quote(location.name)
        hint = f"choose another name; or first: shadow sessions --remove {name}"
        raise ShadowError(f"there is a session {name} already", hint)


def _remove_if_empty(directory: str) -> None:
    with suppress(OSError):  # the fork was made
        os.rmdir(directory)


def _write_ledger(staging: Staging, location: Location, state: StagedState) -> None:
    store = SessionStore(location, staging.roots)
    details = Details(time.time(), source=os.path.basename(staging.directory))
    details.restoring = Restoring(state.rows, records=state.records, absorbed=state.absorbed)
    try:
        with store.transaction.durably() as transaction:
            transaction.add_entry("fork", State.RESTAGING, details, [])
            transaction.set_fact("emptying", 1)  # so that it starts as a new session does
            for name in _INHERITED_FACTS:
                if value := staging.ledger.fact(name):
                    transaction.set_fact(name, value)
    finally:
        store.close()


def make_forks(
    staging: Staging,
    names: list[str],
    state: StagedState,
    *,
    is_pinned: bool = False,
    count: int = 0,
) -> None:
    """Make each of these sessions, or none.

    With the `count` of their changes, they can be listed without being started.
    """
    project, building = staging.roots.project, f"{staging.directory}/forking"
    manifest = read_manifest(f"{staging.directory}/session.json")
    manifest |= {"staged": count} if count else {}
    locations = [Location(project, name) for name in names]
    staging.save()
    with ExitStack() as stack:
        for location in locations:
            _reserve(location, stack)
        remove_tree(building)
        stack.callback(remove_tree, building)
        needed = digests_in(chain(state.rows.values(), *state.absorbed.values()))
        pinned = staging.masked_project.pins()
        staging.contents.share(needed | {e.content for e in pinned.values() if e}, names)
        for location in locations:
            draft = copy.copy(location)
            draft.directory = f"{building}/{location.name}"
            os.makedirs(draft.directory, 0o700)
            if is_pinned or pinned:
                os.mkdir(f"{draft.directory}/{pins.DIRECTORY}", 0o700)
            if pinned:
                pins.leave_pins(draft.directory, pinned)
            copy_outside_work(staging.directory, draft.directory, project)
            _write_ledger(staging, draft, state)
            replace_manifest(draft.manifest, manifest | {"session": location.name})
        for location in locations:
            os.rename(f"{building}/{location.name}", location.directory)
        sync_directory(os.path.dirname(staging.directory))
