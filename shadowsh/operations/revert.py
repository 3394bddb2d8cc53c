"""Putting back what an interrupted apply or rollback wrote, except what has been edited since."""

from shadowsh.linux.tree import ancestors, join, split
from shadowsh.operations.swaps import Swaps, is_in_the_way
from shadowsh.store.entry import is_directory
from shadowsh.store.files import equal
from shadowsh.store.history import Step
from shadowsh.view import write
from shadowsh.view.gitplaces import may_be_gits
from shadowsh.view.staging import Staging


def is_kept_object(staging: Staging, step: Step, paths: set[bytes]) -> bool:
    """Whether a step added a git object that must stay, since anything may have come to need it.

    `paths` are those of all the steps. Only a repository that they made goes with its objects.
    """
    directory, found, _ = step.path.partition(b"/objects/")
    if not found or step.before is not None or not may_be_gits(step.path):
        return False
    return directory not in paths and staging.project.entry(join(directory, b"HEAD")) is not None


def _take_away(swaps: Swaps, step: Step) -> bool:
    """Remove what a step added. False if it has been edited."""
    tree, found = swaps.project.tree, swaps.project.entry(step.path)
    if is_directory(step.after):
        # Any empty directory will do, since its mode may not have been set yet.
        if is_directory(found) and not tree.names(step.path):
            tree.remove(step.path)
        return True
    if not swaps.is_ours(step, step.path):
        return found is None
    write.move(tree, step.path, taken := swaps.temporary(step, b"-new"))
    if not swaps.is_ours(step, taken):
        write.move_to_free(tree, taken, step.path)
        return False
    tree.remove(taken)
    return True


def _is_to_restore(staging: Staging, swaps: Swaps, step: Step) -> bool:
    """Whether the project has what the step left at its path."""
    if not is_directory(staging.project.entry(split(step.path)[0])):
        return False
    if is_in_the_way(step):
        return staging.project.entry(step.path) is None
    return swaps.is_ours(step, step.path)


def revert(staging: Staging, swaps: Swaps) -> list[Step]:
    """Revert an operation's steps. Safe to repeat.

    Returns the steps that stay, since the person has edited what they wrote.
    """
    host, tree, paths = swaps.project, swaps.project.tree, {step.path for step in swaps.steps}
    asides = {step.path: swaps.aside(step) for step in swaps.steps if swaps.is_set_aside(step)}
    swaps.remove_leftovers(asides.values())  # first, as the disk may be full
    edited: set[bytes] = set()
    for step in reversed(swaps.steps):
        is_new = step.after and (step.before is None or is_in_the_way(step))
        if is_new and not (is_kept_object(staging, step, paths) or _take_away(swaps, step)):
            edited.add(step.path)
    copies = []
    for step in swaps.steps:
        before = step.before
        if before is None or (step.path in asides and swaps.bring_back(step, asides[step.path])):
            continue
        if step.path in asides or not _is_to_restore(staging, swaps, step):
            if not equal(step.path, (host, before), (host, host.entry(step.path))):
                edited.add(step.path)
        elif is_directory(before):
            swaps.make(step, before, step.path)
        else:
            copies.append((step, swaps.temporary(step, b"-copy")))
            tree.remove(copies[-1][1])
            swaps.make(step, before, copies[-1][1])
    if copies:
        tree.sync()  # or a power cut would leave empty files, which pass for edits
    edited.update(step.path for step, copy in copies if not swaps.swap_back(step, copy))
    swaps.remove_leftovers()
    tree.sync()
    # After a crash we cannot always tell whether a step was taken. A forced one may have been.
    return [
        step
        for step in swaps.steps
        if step.path in edited
        and (step.conflict or not swaps.written.isdisjoint((step.path, *ancestors(step.path))))
    ]
