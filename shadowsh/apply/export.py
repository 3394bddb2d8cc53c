"""Copying the staged files to a directory of the person's choice."""

import os
from contextlib import suppress

import msgspec

from shadowsh.changes import write
from shadowsh.changes.listing import Change
from shadowsh.changes.staging import Staging
from shadowsh.errors import ShadowError
from shadowsh.linux.tree import GRAFT, Tree, is_under, split
from shadowsh.places import is_within
from shadowsh.quoting import quote


def export(staging: Staging, changes: list[Change], directory: str) -> int:
    """Returns how many files and symlinks it wrote."""
    if is_within(os.path.realpath(directory), staging.project):
        raise ShadowError(f"{quote(directory)} is in the project", "name a directory outside it")
    os.makedirs(directory, exist_ok=True)
    if os.listdir(directory):
        raise ShadowError(f"{quote(directory)} is not empty", "name a new directory")
    count = 0
    with Tree(directory) as target:
        for change in changes:
            source, entry = change.path, change.staged
            path = b"linked.git" + source[len(GRAFT) :] if is_under(source, GRAFT) else source
            if entry is None or entry.type == "special":
                continue
            target.make_directories(path if entry.type == "directory" else split(path)[0])
            if entry.type != "directory":
                plain = msgspec.structs.replace(entry, mode=entry.mode & ~0o6000)
                with suppress(FileNotFoundError):  # a job has removed it
                    write.create(target, path, plain, staging.upper.blocks(source, entry))
                    count += 1
    return count
