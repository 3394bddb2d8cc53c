"""shadow diff"""

import os
import shutil
import sys
from argparse import Namespace

from shadowsh.cli.common import location_of, paths_of
from shadowsh.client.control import ask
from shadowsh.protocol import verbs
from shadowsh.terminal.pager import page
from shadowsh.terminal.patchview import readable_patch, statistics_lines
from shadowsh.terminal.style import Style


def main(options: Namespace) -> int:
    location = location_of(options)
    paths = paths_of(location, options)
    if options.commits and (options.stat or options.no_ignored):
        options.parser.error("--commits takes neither --stat nor --no-ignored")
    ignored: verbs.Ignored = "fold" if os.isatty(1) and paths is None else "show"
    ignored = "omit" if options.no_ignored else ignored
    files = verbs.Diff(paths, ignored, decodes_text=os.isatty(1))
    request = verbs.ShowCommits(paths) if options.commits else files
    if options.stat:
        reply = ask(location, verbs.CountLines(paths, ignored))
        preamble = [f"# {line}\n" for line in reply.preamble]
        page([*preamble, *statistics_lines(reply.files, Style(1))])
    elif (descriptor := ask(location, request).descriptor) is not None:
        with open(descriptor, "rb") as patch:
            if os.isatty(1):
                page(readable_patch(patch, Style(1)))
            else:
                shutil.copyfileobj(patch, sys.stdout.buffer)
    return 0
