"""shadow export"""

import os
import sys
from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.cli.outside import enter_user_namespace
from shadowsh.client.control import Control
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.store.location import Location
from shadowsh.text.quoting import counted, quote


def _export_gone(location: Location, directory: str) -> int:
    from shadowsh.client.gone import own_session
    from shadowsh.operations.export import export_without_project

    with own_session(location.directory, location.project):
        enter_user_namespace()
        count = export_without_project(location, directory)
    print(
        f"shadow: {quote(location.project)} is gone, so these are the files that the jail wrote, "
        "with no deletion; the session is kept until you discard it",
        file=sys.stderr,
    )
    return count


def _rescue(location: Location, directory: str, failure: ShadowError) -> int:
    from shadowsh.operations.export import rescue

    enter_user_namespace()
    count = rescue(location.directory, location.project, directory)
    print(f"shadow: {failure.message}", file=sys.stderr)
    print(
        "shadow: so this is every file of the session that differs from the project, and no "
        f"deletion; to start afresh, remove {quote(location.directory)}",
        file=sys.stderr,
    )
    return count


def _export_outside(location: Location, directory: str) -> None:
    from shadowsh.operations.export import export_outside

    enter_user_namespace()
    count, top = export_outside(location, directory)
    if count:
        print(f"exported {counted(count, 'file')} from outside the project to {quote(top)}")


def main(options: Namespace) -> int:
    location = location_of(options, may_be_gone=True)
    directory, count = os.path.abspath(options.directory), 0
    if location.is_gone():
        count = _export_gone(location, directory)
    elif os.path.isdir(f"{location.directory}/upper"):
        try:
            with Control(location) as control:
                count = control.call(verbs.Export(directory)).count
        except ShadowError as failure:  # a fault of the directory is met again
            count = _rescue(location, directory, failure)
    print(f"exported {counted(count, 'file')} to {quote(directory)}")
    _export_outside(location, directory)
    if not count and not location.is_gone():
        from shadowsh.client.gone import notes_on_gone

        sys.stderr.writelines(f"shadow: {note}\n" for note in notes_on_gone(location.project))
    return 0
