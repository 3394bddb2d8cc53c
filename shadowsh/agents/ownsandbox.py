"""An agent's own sandbox, which is bubblewrap, when `nested` lets it run.

The agent writes bubblewrap's command line in its own cell, and the second ring runs it in the cell
of its commands. That line is untrusted.
"""

import os
import re
import shlex
import shutil
from contextlib import suppress
from itertools import takewhile

from shadowsh.config.profile import Profile
from shadowsh.config.schema import Config
from shadowsh.store.entry import is_file
from shadowsh.view.staging import Staging

PROGRAM = "bwrap"

_STARTS_IT = re.compile(rf"(/\S*/)?{PROGRAM} --")
_CLOSES_A_DESCRIPTOR = re.compile(r"\Aexec \d<&- \|\| exit \d+; ")  # Claude Code's innermost shell
_SHELL = re.compile(r"/\S*sh")
_MOST_SHELLS = 4
_MOST_PATHS = 200


def can_keep_sandbox(profile: Profile, config: Config, path: str) -> bool:
    """Whether an agent's sandbox will work, so that it need not be switched off.

    Codex's bundled bubblewrap would stay in the agent's cell, where its shell cannot leave.
    """
    if not (profile.can_nest and config.nested) or os.geteuid() == 0:
        return False
    return not config.second_ring or shutil.which(PROGRAM, path=path) is not None


def sandbox_call(argv: list[str]) -> list[str]:
    """Bubblewrap's command line, if `argv` is one or gives one to a shell. Otherwise empty."""
    if os.path.basename(argv[0]) == PROGRAM:
        return argv
    with suppress(ValueError):  # its quotes do not match
        if len(argv) > 1 and _STARTS_IT.match(argv[-1]):
            return shlex.split(argv[-1])
    return []


def inner_command(call: list[str]) -> str:
    """The script of the innermost `sh -c` that a sandbox runs; or else the sandbox's command."""
    words = call[call.index("--") + 1 :] if "--" in call else call
    script = shlex.join(words)
    with suppress(ValueError):  # a script that is more than words
        for _ in range(_MOST_SHELLS):
            if len(words) < 3 or words[-2] not in ("-c", "-lc") or not _SHELL.fullmatch(words[-3]):
                break
            script = words[-1]
            words = shlex.split(script)
    return _CLOSES_A_DESCRIPTOR.sub("", script)


def paths_below(home: str, call: list[str]) -> list[str]:
    """The paths in a home that bubblewrap is to mount on, or from."""
    options = takewhile(lambda word: word != "--", call)
    paths = dict.fromkeys(map(os.path.normpath, options))
    return [path for path in paths if path.startswith(f"{home}/")][:_MOST_PATHS]


def is_placeholder(staging: Staging, path: bytes) -> bool:
    """Whether a staged file is new and empty, as bubblewrap makes one to mount on.

    It loads nothing, and the agent could not remove it again if it were covered.
    """
    entry = staging.view.entry(path)
    return bool(entry and is_file(entry) and not entry.size) and not staging.project.entry(path)
