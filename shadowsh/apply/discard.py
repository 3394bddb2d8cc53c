"""Discard: dropping staged changes, while keeping their bytes in the store."""

import time
from contextlib import suppress

from shadowsh.apply.plan import Plan
from shadowsh.changes.history import Details, Operation, State, Step
from shadowsh.changes.staging import Staging
from shadowsh.changes.store import Budget
from shadowsh.errors import ShadowError
from shadowsh.quoting import name_some


def discard(staging: Staging, plan: Plan) -> Operation:
    store, budget = staging.store, Budget()
    steps = []
    for change in plan.changes:
        with suppress(FileNotFoundError):  # a job has removed it
            staged = store.capture(staging.upper, change.path, change.staged)
            store.capture_within(budget, staging.host, change.path, change.host)
            steps.append(Step(change.path, staged, change.host, change.conflict))
    with staging.transaction():
        operation = staging.history.add("discard", State.DONE, Details(time.time()), steps)
        for step in steps:
            staging.unstage(step.path)
    staging.sync()
    if stuck := [step.path for step in steps if step.path in staging.unrepaired]:
        raise ShadowError(f"discarded, but the jail still sees {name_some(stuck)}", "shadow stop")
    return operation
