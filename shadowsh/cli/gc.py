"""shadow gc"""

import os
import shlex
import sys
import time
from argparse import Namespace
from contextlib import suppress

from shadowsh import places
from shadowsh.cli.outside import stored_outside
from shadowsh.client.connection import SessionEndedError
from shadowsh.client.control import Control
from shadowsh.client.locate import choose
from shadowsh.client.moves import reunite_all
from shadowsh.client.throwaway import remove_abandoned
from shadowsh.config.durations import SECONDS_IN_A_DAY
from shadowsh.config.schema import load_config
from shadowsh.errors import EXIT_FAILED, ShadowError
from shadowsh.linux.tree import ROOT, Tree, closing
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Outside
from shadowsh.store.directory import try_lock
from shadowsh.store.location import Location
from shadowsh.store.manifest import manifest_paths, read_manifest
from shadowsh.store.outside.keeping import reset_toolchains
from shadowsh.store.projects import StoredProject
from shadowsh.store.removal import remove_dropped, remove_session
from shadowsh.terminal import outside
from shadowsh.text.quoting import counted, printable, quote


def _bytes_used() -> int:
    with suppress(FileNotFoundError), Tree(places.state_directory()) as state:
        statuses = state.statuses(list(state.descendants(ROOT)))
        return sum(status.st_blocks * 512 for status in statuses if status)
    return 0


def _named(location: Location) -> str:
    return f"the session {quote(location.name)} of {quote(location.project)}"


def _tell_of_outside_work(location: Location, files: list[Outside]) -> None:
    words = ["--project", location.project, "--session", location.name]
    which = printable(os.fsencode(shlex.join(words)))
    print(f"kept {outside.count(files)}, never applied, in {_named(location)}")
    print(outside.lines(files), end="")
    print(f"hint: to keep: shadow export {which} DIR; to drop: shadow discard {which} --outside")


def _remove_if_spent(location: Location, keep_days: float) -> bool:
    """Remove a stopped session that has no work of any kind, and no history that is kept.

    Any other that is stopped gets its toolchains and caches back as the host has them.
    """
    if (lock := try_lock(location.directory)) is None:
        return False
    with closing(lock):
        manifest = read_manifest(location.manifest)
        age = time.time() - manifest.get("last_entry", time.time())
        if reset_toolchains(location.directory, location.project):
            print(f"removed what {_named(location)} wrote to toolchains and caches")
        if files := stored_outside(location):
            _tell_of_outside_work(location, files)
        # One that was killed, or a fork that has never started, has left no count.
        has_work = files or manifest.get("staged") != 0 or manifest.get("checkpoints")
        if has_work or age < keep_days * SECONDS_IN_A_DAY:
            return False
        remove_session(location)
    return True


def _has_started(location: Location) -> bool:
    """False for a new fork. It has nothing to free, and a start would write out all its files."""
    return os.path.isdir(f"{location.directory}/upper")


def main(options: Namespace) -> int:
    keep_days = options.keep_days
    if keep_days is None:
        keep_days = load_config(places.config_file()).keep_days
    reunite_all()
    project = options.project and choose(options.project, options.session).project
    before, removed, code = _bytes_used(), 0, 0
    remove_abandoned()
    remove_dropped()
    for path in manifest_paths():
        try:
            manifest = read_manifest(path)
            location = Location(manifest["project"], manifest["session"])
            if project not in (None, location.project) or options.session not in (
                None,
                location.name,
            ):
                continue
            if _remove_if_spent(location, keep_days):
                removed += 1
            elif _has_started(location) and not StoredProject.of(location.project).is_gone:
                # One that someone stops meanwhile trims its own history.
                with suppress(SessionEndedError), Control(location, may_create=False) as control:
                    control.call(verbs.CollectGarbage(keep_days))
        except (ShadowError, FileNotFoundError) as error:
            if not os.path.exists(path):  # it has just been removed
                continue
            print(f"shadow: in {quote(os.path.dirname(path))}: {error}", file=sys.stderr)
            code = EXIT_FAILED
    freed = max(0, before - _bytes_used())
    print(f"freed {freed / 1e6:,.1f} MB; removed {counted(removed, 'unused session')}")
    return code
