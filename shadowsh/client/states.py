"""Asking a session for a checkpoint, a restore or a fork."""

from shadowsh.client.control import Control
from shadowsh.client.locate import choose
from shadowsh.protocol import verbs
from shadowsh.protocol.names import check_checkpoint_name
from shadowsh.store.location import Location


def make_checkpoint(location: Location, name: str) -> verbs.CheckpointMade:
    check_checkpoint_name(name)
    with Control(location) as control:
        return control.call(verbs.Checkpoint(name))


def remove_checkpoint(location: Location, name: str) -> None:
    with Control(location) as control:
        control.call(verbs.RemoveCheckpoint(name))


def restore(location: Location, target: str) -> verbs.Restored:
    with Control(location) as control:
        return control.call(verbs.Restore(target))


def fork(location: Location, name: str, at: str | None) -> verbs.Forked:
    new = choose(location.project, name)
    with Control(location) as control:
        return control.call(verbs.Fork([new.name], at))
