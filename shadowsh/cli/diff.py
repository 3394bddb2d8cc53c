"""shadow diff"""

import os
import sys
from argparse import Namespace
from collections.abc import Iterable

from shadowsh.cli.common import location_of, paths_of
from shadowsh.client.control import ask
from shadowsh.display.style import Style
from shadowsh.protocol import verbs
from shadowsh.terminal.pager import page
from shadowsh.terminal.patchview import readable_patch, statistics_lines


def ignored_files(options: Namespace, paths: verbs.Paths) -> verbs.Ignored:
    """What a patch is to do with the files that git ignores."""
    if options.no_ignored:
        return "omit"
    return "fold" if os.isatty(1) and paths is None else "show"


def print_patch(pieces: Iterable[bytes]) -> None:
    """Print a patch exactly, or on a terminal in a safe form. Each piece is some whole lines."""
    if os.isatty(1):
        lines = (line for piece in pieces for line in piece.removesuffix(b"\n").split(b"\n"))
        page(readable_patch((line + b"\n" for line in lines), Style(1)))
    else:
        sys.stdout.buffer.writelines(pieces)


def _print_statistics(statistics: verbs.Statistics) -> None:
    preamble = [f"# {line}\n" for line in statistics.preamble]
    page([*preamble, *statistics_lines(statistics.files, Style(1))])


def main(options: Namespace) -> int:
    location = location_of(options)
    paths = paths_of(location, options)
    if options.commits and (options.stat or options.no_ignored):
        options.parser.error("--commits takes neither --stat nor --no-ignored")
    if options.commits and options.against is not None:
        options.parser.error("give --commits or --against, not both")
    ignored = ignored_files(options, paths)
    files = verbs.Diff(paths, ignored, decodes_text=os.isatty(1))
    request = verbs.ShowCommits(paths) if options.commits else files
    if options.against is not None:
        from shadowsh.client.viewdiff import compare_views

        with compare_views(location, options.against, paths, ignored) as differences:
            if options.stat:
                _print_statistics(differences.statistics())
            else:
                print_patch(differences.patch(decodes_text=os.isatty(1)))
    elif options.stat:
        _print_statistics(ask(location, verbs.CountLines(paths, ignored)))
    elif (descriptor := ask(location, request).descriptor) is not None:
        with open(descriptor, "rb") as patch:
            print_patch(patch)
    return 0
