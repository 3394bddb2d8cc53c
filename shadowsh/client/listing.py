"""Asking a session for all that it holds."""

from shadowsh.client.control import Control
from shadowsh.client.inside import OwnSession
from shadowsh.protocol import verbs
from shadowsh.protocol.questions import Question
from shadowsh.protocol.shapes import Outside
from shadowsh.store.location import Location


def session_status(location: Location) -> tuple[verbs.Listing, list[Outside], list[Question]]:
    """What is staged, outside every root, and waiting. A stopped session starts only once."""
    if not location.exists():
        return verbs.Listing(), [], []
    with Control(location, may_create=False) as control:
        listing = control.call(verbs.Status())
        if isinstance(location, OwnSession):
            return listing, [], []
        outside = control.call(verbs.ListOutside()).files
        return listing, outside, control.call(verbs.ListQuestions()).questions
