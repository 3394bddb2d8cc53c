"""One staged change."""

import msgspec

from shadowsh.git.work import GitChange, Work
from shadowsh.protocol.shapes import ChangeKind, Use
from shadowsh.store.entry import Entry


class StagedChange(msgspec.Struct, gc=False):
    """One path at which the view differs from the project."""

    path: bytes
    host: Entry | None
    staged: Entry | None
    conflict: bool = False
    repository: bytes | None = None  # the outermost git directory that it is part of
    sensitive: str = ""  # why it is sensitive; empty if it is not
    partner: bytes | None = None  # the other end of a rename
    has_placeholder: bool = False  # a redacted value has found its way into it
    git: tuple[Work, GitChange] | None = None  # what it means, if it stands for a ref or an index
    is_file_change: bool = True  # if not, git makes it, and its entries only tell its kind
    needs: frozenset[bytes] = frozenset()  # it cannot land without those of these that are staged
    cause: str = ""  # of a file's conflict
    companions: frozenset[bytes] = frozenset()  # the staged files of the same database
    use: Use | None = None  # why an apply holds it back

    @property
    def kind(self) -> ChangeKind:
        if self.host is None:
            return "added"
        return "deleted" if self.staged is None else "modified"
