"""Printing text that may be longer than the screen."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable
from contextlib import suppress

from shadowsh.display import style
from shadowsh.errors import ShadowError
from shadowsh.text.quoting import quote

_CANNOT_RUN = (126, 127)  # as the shell exits


def page(lines: Iterable[str]) -> None:
    """Each line ends in a newline."""
    rest = iter(lines)
    command = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    if not (command and style.is_capable(1)):
        sys.stdout.writelines(rest)
        return
    height = style.size(1).lines
    start = list(itertools.islice(rest, height))
    if len(start) < height:
        sys.stdout.writelines(start)
        return
    environment = os.environ | {"LESS": os.environ.get("LESS", "FX") + " -R"}
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(command, shell=True, stdin=subprocess.PIPE, env=environment) as pager,
    ):
        assert pager.stdin
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the pager's
        pager.stdin.writelines(line.encode() for line in itertools.chain(start, rest))
    if pager.returncode in _CANNOT_RUN:
        raise ShadowError(f"cannot run the pager, {quote(command)}", "correct PAGER, or unset it")
