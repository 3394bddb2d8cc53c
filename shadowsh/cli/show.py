"""shadow show"""

import itertools
import os
from argparse import Namespace

from shadowsh.cli.common import location_of, paths_of
from shadowsh.cli.diff import ignored_files, print_patch
from shadowsh.client.entries import entry_patch
from shadowsh.protocol import verbs
from shadowsh.terminal import logview


def main(options: Namespace) -> int:
    location = location_of(options)
    paths = paths_of(location, options)
    request = verbs.ShowEntry(options.id, paths, ignored_files(options, paths), os.isatty(1))
    with entry_patch(location, request) as (entry, patch):
        notes = logview.preamble(entry)
        if not os.fstat(patch.fileno()).st_size:
            is_narrowed = paths or options.no_ignored
            notes.append("it changed none of those files" if is_narrowed else "it changed nothing")
        print_patch(itertools.chain((f"# {note}\n".encode() for note in notes), patch))
    return 0
