"""Asking a session for all that it holds."""

from shadowsh.client.control import Control
from shadowsh.client.inside import OwnSession
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Outside
from shadowsh.store.location import Location


def session_status(location: Location) -> tuple[verbs.Listing, list[Outside]]:
    """What is staged, and what lies outside every root. A stopped session starts only once."""
    if not location.exists():
        return verbs.Listing(), []
    with Control(location) as control:
        listing = control.call(verbs.Status())
        if isinstance(location, OwnSession):
            return listing, []
        return listing, control.call(verbs.ListOutside()).files
