"""Making `shadow` runnable in the jail, however it was installed."""

import os
import shutil
import sys
from functools import lru_cache

from shadowsh import places

_DIRECTORY = "/run/shadowsh/bin"
# A link, since a #! line cannot hold a long path or a space.
_PYTHON = "/run/shadowsh/python"
_USUAL_PATH = b"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def program_files() -> dict[str, bytes]:
    """A `shadow` that needs no variable, since it names the supervisor's own search path."""
    script = (
        f"#!{_PYTHON} -IS\n"
        "import sys\n"
        f"sys.path[:] = {[*sys.path, os.path.dirname(places.package_directory())]!a}\n"
        "from shadowsh.cli.main import main\n"
        "sys.exit(main())\n"
    )
    return {f"{_DIRECTORY}/shadow": script.encode()}


def program_links() -> dict[str, str]:
    # Not a virtualenv's copy of it, which finds the standard library only from its own place.
    return {_PYTHON: os.path.realpath(getattr(sys, "_base_executable", sys.executable))}


class ShadowOnPath:
    """Appends our directory to a PATH on which the jail would find no `shadow`.

    `first_path` is that of the session's first command, whose entries the jail shows.
    """

    def __init__(self, first_path: str) -> None:
        shown = (each for each in first_path.split(":") if each.startswith("/"))
        holders = [each for each in shown if shutil.which("shadow", path=each)]
        self._holders = {*map(os.fsencode, (*holders, places.scripts_directory(), _DIRECTORY))}
        self._lacks_shadow = lru_cache(maxsize=64)(self._lacks_it)

    def _lacks_it(self, path: bytes) -> bool:
        return self._holders.isdisjoint(path.split(b":"))

    def __call__(self, environment: bytes) -> bytes:
        """It and the result are NAME=VALUE entries, each ending in NUL."""
        start = (b"\0" + environment).find(b"\0PATH=")
        if start < 0:
            return b"%bPATH=%b:%b\0" % (environment, _USUAL_PATH, _DIRECTORY.encode())
        end = environment.index(b"\0", start)
        if not self._lacks_shadow(environment[start + len(b"PATH=") : end]):
            return environment
        return b"%b:%b%b" % (environment[:end], _DIRECTORY.encode(), environment[end:])
