"""Keeping what the person's files have besides their bytes, so that a rollback can give it back.

A file with other names, attributes or owners is kept as a hard link in the session, since a copy
could not get all of that back. Where no link can be made, its attributes are set again, and its
other names are looked for in the project.
"""

import os
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from shadowsh.linux.tree import ROOT, Tree, closing
from shadowsh.logs import logged
from shadowsh.store.entry import Entry, is_directory, is_file
from shadowsh.store.files import Files, equal
from shadowsh.store.history import Original, Step
from shadowsh.view.staging import Staging

_GIVEN_TO_EVERY_FILE = "security.selinux"
_ACL_ENTRY, _ACL_GROUP = struct.Struct("<HHI"), 4


def _directory(staging: Staging) -> str:
    return f"{staging.directory}/originals"


def _link(tree: Tree, path: bytes, other_tree: Tree, other_path: bytes) -> None:
    with tree.parent(path) as (origin, old), other_tree.parent(other_path) as (destination, new):
        os.link(old, new, src_dir_fd=origin, dst_dir_fd=destination, follow_symlinks=False)


def _attributes(opened: int) -> dict[bytes, bytes]:
    with suppress(OSError):  # the file system has none
        names = (name for name in os.listxattr(opened) if name != _GIVEN_TO_EVERY_FILE)
        return {os.fsencode(name): os.getxattr(opened, name) for name in names}
    return {}


def describe_original(tree: Tree, path: bytes, entry: Entry | None) -> Original | None:
    """None if a copy of the project's entry would be as good as the entry itself."""
    if not (is_file(entry) or is_directory(entry)):
        return None
    # If it has gone, the apply finds that out.
    with suppress(OSError), closing(tree.open(path, os.O_NONBLOCK | os.O_NOCTTY)) as opened:
        status, attributes = os.fstat(opened), _attributes(opened)
        is_linked = is_file(entry) and status.st_nlink > 1
        is_others = (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid())
        if attributes or is_linked or is_others:
            return Original(attributes, is_linked)
    return None


def without_acl_mask(entry: Entry | None, original: Original | None) -> Entry | None:
    """The entry, with no more for the group than the old file's ACL gave it.

    With an ACL, a mode's group bits are the most that any named account has. The ACL is lost.
    """
    acl = original.attributes.get(b"system.posix_acl_access") if original else None
    if not (acl and entry and is_file(entry)):
        return entry
    granted = next(
        (bits for tag, bits, _ in _ACL_ENTRY.iter_unpack(acl[4:]) if tag == _ACL_GROUP), 0
    )
    return replace(entry, mode=entry.mode & ~stat.S_IRWXG | entry.mode & granted << 3)


def keep_original(staging: Staging, tree: Tree, step: Step, aside: bytes) -> None:
    """Link a file that an apply has set aside into the session, if a copy would not do."""
    if step.original and step.before and is_file(step.before):
        os.makedirs(_directory(staging), 0o700, exist_ok=True)
        # It may be on another file system, or be there already.
        with suppress(OSError), Tree(_directory(staging)) as kept:
            _link(tree, aside, kept, b"%d" % step.before.inode)


def _names(steps: Iterable[Step]) -> set[bytes]:
    return {b"%d" % step.before.inode for step in steps if step.original and step.before}


def release_originals(staging: Staging, steps: Iterable[Step], *, others: bool = False) -> None:
    """Let go of the files that these steps of an apply replaced; with `others`, of all the rest."""
    with suppress(FileNotFoundError), Tree(_directory(staging)) as kept:
        for name in set(kept.names(ROOT)) - _names(steps) if others else _names(steps):
            kept.remove(name)


class Originals:
    """Brings the person's files back, for one rollback or revert."""

    def __init__(self, staging: Staging, project: Files) -> None:
        self._staging, self._project = staging, project
        self._made: dict[int, bytes] = {}  # the copy of each file that had several names

    @cached_property
    def _paths(self) -> dict[int, bytes]:
        """A path of each file in the project, by its inode number."""
        return {status.st_ino: path for path, status in self._project.tree.scan(lambda *_: True)}

    def _link_from(self, files: Files, source: bytes | None, entry: Entry, target: bytes) -> bool:
        if source is None or not equal(source, (files, entry), (files, files.entry(source))):
            return False
        with suppress(OSError):  # then a copy must do
            _link(files.tree, source, self._project.tree, target)
            with closing(self._project.tree.open_regular(target)) as opened, suppress(OSError):
                os.utime(opened, ns=(entry.mtime, entry.mtime))  # unless it is another user's
            return True
        return False

    def link(self, entry: Entry, original: Original, target: bytes) -> bool:
        """Make `target` one more name of the file itself. False if that has changed, or is gone."""
        with suppress(FileNotFoundError), Tree(_directory(self._staging)) as kept:
            if self._link_from(Files(kept), b"%d" % entry.inode, entry, target):
                return True
        if not original.is_linked:
            return False
        source = self._made.get(entry.inode) or self._paths.get(entry.inode)
        return self._link_from(self._project, source, entry, target)

    def complete(self, entry: Entry, original: Original, copy: bytes) -> None:
        """Give a new copy the attributes of its original."""
        self._made[entry.inode] = copy
        tree = self._project.tree
        with logged("restore extended attributes"), closing(tree.open(copy, 0)) as opened:
            os.fchmod(opened, entry.permissions | 0o200)  # without which none can be set
            for name, value in original.attributes.items():
                with logged("restore an extended attribute"):
                    os.setxattr(opened, name, value)
            os.fchmod(opened, entry.permissions)
