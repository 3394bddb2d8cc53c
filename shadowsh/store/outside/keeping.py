"""Moving outside work out of harm's way, and removing it when the person says so."""

import os
import stat
import time
from collections.abc import Iterable, Iterator, Mapping

from shadowsh.linux.tree import ROOT, Tree, all_above, ancestors, is_under, remove_tree, split
from shadowsh.places import is_within
from shadowsh.store.outside.finding import ASIDE, Area, Judge, OutsideFile, find_outside
from shadowsh.store.outside.record import read_record


def set_aside(tree: Tree, files: Iterable[OutsideFile]) -> None:
    """Move files to where no jail sees them. They are still listed and exported."""
    own = b"%b/%d" % (ASIDE, time.time_ns())
    for file in files:
        target = own + os.fsencode(file.path)
        tree.make_directories(split(target)[0])
        with tree.parent(file.stored) as (origin, old), tree.parent(target) as (destination, new):
            os.rename(old, new, src_dir_fd=origin, dst_dir_fd=destination)


def in_the_way(judge: Judge, area: Area, needed: Mapping[str, int]) -> Iterator[OutsideFile]:
    """The work that would be removed to make the `needed` paths.

    Each has the type of file that may stay there, as a mount point; or 0 if none may.
    """
    tree, doomed = judge.tree, set[bytes]()
    for path, may_stay in needed.items():
        if path != area.place and is_within(path, area.place):
            stored = area.stored_at(path)
            if status := tree.status(stored):
                if stat.S_IFMT(status.st_mode) != may_stay:
                    doomed.update([stored, *tree.descendants(stored)])
            else:  # a file may stand where a directory must
                doomed.update(each for each in ancestors(stored) if is_under(each, area.stored))
    for stored in doomed:
        status = tree.status(stored)
        if status and not judge.is_routine(area, stored) and judge.is_jails(area, stored, status):
            yield judge.file_at(area, stored)


def set_hidden_work_aside(session: str, project: str, suffix: str = "") -> None:
    """Save what the jail wrote in the holes of one added root, or of all. None may be mounted."""
    with Tree(session) as tree:
        judge = Judge(tree, read_record(session), project)
        for area in judge.hidden_areas():
            if area.stored.endswith(os.fsencode(suffix)):
                set_aside(tree, judge.work_in(area))


def reset_toolchains(session: str, project: str) -> bool:
    """Empty the overlays of a stopped session, and set the work in them aside.

    Returns whether anything was removed unexamined, since an earlier release did not record which
    toolchain or cache an overlay is of.
    """
    with Tree(session) as tree:
        for path in tree.descendants(b"warm"):  # nothing can leave a read-only directory
            if (status := tree.status(path)) and stat.S_ISDIR(status.st_mode):
                tree.set_mode(path, 0o700)
        judge = Judge(tree, read_record(session), project)
        for area in judge.areas():
            if area.kind == "toolchain":
                set_aside(tree, judge.work_in(area))
        unknown = set(tree.names(b"warm")) - set(map(os.fsencode, judge.record.overlays))
        is_unexamined = any(tree.names(b"warm/%b/upper" % name) for name in unknown)
    remove_tree(f"{session}/warm")
    return is_unexamined


def drop_outside(session: str, project: str) -> None:
    """Remove the outside work of a stopped session, for good."""
    files = find_outside(session, project)
    # Half an install would break its toolchain, so all that was written to that goes.
    overlays = {file.stored.split(b"/")[1] for file in files if file.kind == "toolchain"}
    for name in overlays:
        remove_tree(f"{session}/warm/{os.fsdecode(name)}")
    remove_tree(f"{session}/{ASIDE.decode()}")
    with Tree(session) as tree:
        for file in files:
            tree.remove_all(file.stored)
        emptied = all_above(file.stored for file in files if not file.stored.startswith(b"upper"))
        for directory in sorted(emptied - {ROOT, b"home", b"tmp", b"var-tmp"}, reverse=True):
            if not tree.names(directory):
                tree.remove(directory)
