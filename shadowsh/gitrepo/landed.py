"""What one entry of the history did to one repository."""

import msgspec

from shadowsh.gitrepo.index import Edit
from shadowsh.gitrepo.refs import Head, Move, Refs


class Standing(msgspec.Struct, array_like=True):
    """How the jail's side of one checkout stood to the person's. See `Anchor`."""

    own: Head
    shared: Head
    seen: bytes | None
    is_parted: bool


class GitStep(msgspec.Struct, omit_defaults=True):
    """The refs that moved, and for an apply or a rollback the edits of each index."""

    repository: bytes  # its git directory, as a path of the project
    moves: list[Move] = []
    indexes: dict[bytes, list[Edit]] = {}  # by the name of the checkout's HEAD
    ours: list[bytes] = []  # refs that the apply made itself, and that a rollback does not stage
    forced: list[bytes] = []  # refs that are a conflict again after a rollback
    checked_out: dict[bytes, Head] = {}  # where the apply left the checkouts that it concerned
    # Just before a command's moves, for going back to that moment:
    bases: Refs = {}  # of the refs that it moved
    standings: dict[bytes, Standing] = {}  # by the name of the checkout's HEAD

    def reversed(self) -> "GitStep":
        indexes = {head: [e.reversed() for e in edits] for head, edits in self.indexes.items()}
        moves = [move.reversed() for move in self.moves]
        return GitStep(self.repository, moves, indexes, self.ours, self.forced, self.checked_out)
