"""A trial: an apply that is made to the view of a throw-away session, so that it can be checked.

The session that applies describes it in a file. The throw-away session, which starts from the
project with nothing staged, then writes it through its own view.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from shadowsh.errors import ShadowError
from shadowsh.gitrepo import index, refs
from shadowsh.gitrepo.landed import GitStep
from shadowsh.gitrepo.mirror import OBJECT_FILE, count_objects
from shadowsh.linux.tree import Tree, top_of
from shadowsh.operations import journal
from shadowsh.operations.apply import Prepared, without_privilege
from shadowsh.operations.landing import Landing, large_files
from shadowsh.operations.restage import write_view
from shadowsh.secrets.filenames import Kind
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.files import Files
from shadowsh.store.history import Step
from shadowsh.store.ledger import Row
from shadowsh.store.location import Location
from shadowsh.store.manifest import read_manifest, write_manifest
from shadowsh.text.quoting import quote
from shadowsh.view.masking.secretfiles import Fingerprint
from shadowsh.view.staging import Staging

VERSION = 1

_FILE_NAME = "trial"


class _Trial(msgspec.Struct):
    """The contents of its files are in the project's store, where the applying session has them."""

    version: int
    steps: list[Step]
    git: list[GitStep]
    objects: dict[bytes, Entry]  # git's files that the host lacks
    # A secret that was renamed is known only to a session that saw it before.
    known_secrets: list[tuple[Fingerprint, Kind]]
    masked: list[bytes]


def _new_objects(staging: Staging, landing: Landing) -> Iterator[tuple[bytes, Entry | None]]:
    """Store the object files that a landing needs. The host's repository gets none of them."""
    repository, store = landing.work.repository, staging.contents
    mirror, known = repository.mirror, refs.ids_of(repository.host_refs().values())
    repository.admit(landing.tips)
    with mirror.pack(landing.tips, known) as pack, mirror.scratch({}) as git:
        if count_objects(pack):
            git.run("index-pack", "--stdin", feed=pack)
        with Tree(git.directory) as tree:
            files = Files(tree)
            for name in filter(OBJECT_FILE.fullmatch, tree.descendants(b"objects")):
                yield repository.path(name), store.capture(files, name, files.entry(name))
    for path, entry, _ in large_files(repository):
        with suppress(FileNotFoundError):  # a job has removed it
            yield path, store.capture(staging.upper, path, entry)


def _write_manifest(
    staging: Staging, source: Location, trial: Location, paths: list[bytes]
) -> None:
    """Give the trial the session's roots. One that has left the jail shows if it is written."""
    own, written = read_manifest(source.manifest), set(map(top_of, paths))
    present = {r.directory: r for r in staging.roots.added if r.name not in staging.gone}
    also = {d for d, root in present.items() if root.name in written}.union(own.get("also", ()))
    write_manifest(
        trial,
        **{key: own[key] for key in ("backend", "linked", "automatic") if key in own},
        roots=[root for root in own.get("roots", ()) if root["directory"] in present],
        also=sorted(also),
    )


def describe_trial(staging: Staging, prepared: Prepared, source: Location, trial: Location) -> None:
    """Fill a throw-away session's directory. The contents are kept while `prepared` lives."""
    git = [landing.step for landing in prepared.landings]
    journal.check_roots(staging, prepared.steps, git)
    objects = {
        path: entry
        for landing in prepared.landings
        for path, entry in _new_objects(staging, landing)
        if entry
    }
    needed = {step.path: Row(step.before, step.after) for step in prepared.steps}
    staging.store.lend(prepared, needed, {path: Row(None, e) for path, e in objects.items()})
    staging.contents.flush()
    steps = [Step(s.path, s.before, without_privilege(s.after)) for s in prepared.steps]
    project = staging.masked_project
    described = _Trial(
        VERSION, steps, git, objects, [*project.secrets.known.items()], [*project.masks]
    )
    with open(f"{trial.directory}/{_FILE_NAME}", "xb") as file:
        file.write(msgspec.msgpack.encode(described))
    _write_manifest(staging, source, trial, [*needed, *(step.repository for step in git)])


def _cannot_write(path: bytes) -> ShadowError:
    cause = f"cannot give the check {quote(path)}, so nothing was applied"
    return ShadowError(cause, "see that the disk has room, and try again")


def _is_written(step: Step, shown: Entry | None) -> bool:
    if step.after is None or shown is None:
        return step.after is shown
    is_whole = not is_file(shown) or shown.size == step.after.size
    return is_whole and shown.type == step.after.type


def _write_git(staging: Staging, step: GitStep) -> list[bytes]:
    """Edit the view's indexes and move its refs. Returns the tops of the edited checkouts."""
    if (repository := staging.repositories.follow(step.repository)) is None:
        raise _cannot_write(step.repository)
    for head, edits in step.indexes.items():
        needed, _ = index.moved_onto(edits, repository.jail_index(head))
        if needed and not repository.write_index(head, needed, is_unrelated=False):
            raise _cannot_write(repository.index_path(head))
    moved = repository.jail_refs() | {move.name: move.new for move in step.moves}
    wanted = {name: value for name, value in moved.items() if value}
    if step.moves and not repository.write_refs(repository.jail_files(), wanted):
        raise _cannot_write(step.repository)
    return [top for top in map(repository.top_of, step.indexes) if top]


def set_up_trial(staging: Staging) -> list[str]:
    """Write the trial through the view. Returns the checkouts whose indexes it has edited."""
    with open(f"{staging.directory}/{_FILE_NAME}", "rb") as file:
        trial = msgspec.msgpack.decode(file.read(), type=_Trial)
    os.unlink(file.name)
    if trial.version != VERSION:
        raise ShadowError("the session is running another version of shadowsh", "shadow stop")
    staging.masked_project.secrets.known.update(trial.known_secrets)
    staging.look_for_secrets([*trial.masked, *staging.masked_project.masks])
    write_view(staging, trial.steps)
    shown = staging.view.entries([step.path for step in trial.steps])
    for step, entry in zip(trial.steps, shown, strict=True):
        if not _is_written(step, entry):
            raise _cannot_write(step.path)
    for path, entry in trial.objects.items():
        if not staging.repositories.layers.write(path, entry):
            raise _cannot_write(path)
    tops = [top for step in trial.git for top in _write_git(staging, step)]
    staging.sync()
    return [*map(staging.roots.real, tops)]
