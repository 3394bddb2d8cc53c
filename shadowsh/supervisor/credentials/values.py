"""Finding the real value of a configured credential, on the host."""

import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

from shadowsh import places
from shadowsh.errors import ShadowError, explain
from shadowsh.policy.environment import as_mapping, lookup
from shadowsh.secrets.dotenv import is_computed, value_of
from shadowsh.secrets.filenames import Kind
from shadowsh.secrets.standins import stand_in_for
from shadowsh.secrets.variables import redact_line
from shadowsh.supervisor.workspace import Workspace
from shadowsh.text.quoting import name_some, printable, quote
from shadowsh.view.masking.masks import Mask

_PATIENCE_SECONDS = 60  # a password manager may be asking the person
_KEPT_SECONDS = 300  # tokens expire
_LONGEST = 16 << 10
_PREFERRED_FILES = (b".env.local", b".env")


def _missing(variable: str, why: str, hint: str) -> ShadowError:
    return ShadowError(f"the credential {variable} has no value: {why}", hint)


def _checked(variable: str, value: str) -> str:
    value = value.strip()
    if len(value) > _LONGEST or not (value.isascii() and value.isprintable()):
        raise ShadowError(
            f"the value of the credential {variable} cannot go into an HTTP header",
            "it must be one line of ASCII text, of at most 16 KiB",
        )
    return value


def _is_within_any(path: str, directories: Iterable[str]) -> bool:
    spellings = os.path.normpath(path), os.path.realpath(path)
    return any(places.is_within(each, top) for top in directories for each in spellings)


def _run(variable: str, argv: list[str], environment: Mapping[str, str]) -> bytes:
    """What a command prints. It has no terminal, and starts outside any project."""
    program = quote(os.path.basename(argv[0]))
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/",
            env=environment,
            start_new_session=True,
        )
    except OSError as error:
        raise explain(f"run the command of the credential {variable}", error) from None
    hint = "run that command yourself, to log in or to see why"
    with process:
        try:
            output, errors = process.communicate(timeout=_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):  # only a child of another group holds the pipes
                os.killpg(process.pid, signal.SIGKILL)
            raise _missing(variable, f"{program} took over {_PATIENCE_SECONDS} s", hint) from None
    if process.returncode:
        said = redact_line(errors.strip().rpartition(b"\n")[2][:1000], output.split()[:100])
        why = f"{program} failed with exit code {process.returncode}"
        raise _missing(variable, f"{why}: {printable(said[:200])}" if said else why, hint)
    if not output.strip():
        raise _missing(variable, f"{program} printed nothing", hint)
    return output


def _in_dotenv(variable: str, masks: Mapping[bytes, Mask]) -> str:
    """The real value behind the variable's stand-in in the masked dotenv files. Empty if none."""
    stand_in = stand_in_for(variable).encode()
    entries = {
        path: real
        for path, mask in masks.items()
        if mask.kind is Kind.DOTENV
        for shown, real in mask.redacted.pieces
        if stand_in in shown and shown != real
    }
    paths = [path for path in _PREFERRED_FILES if path in entries][:1] or sorted(entries)
    for path in paths:
        # Loaders expand these in different ways, and a project must not choose a secret to send.
        if is_computed(entries[path], b"".join(real for _, real in masks[path].redacted.pieces)):
            why = f"in {quote(path)} it refers to a variable or a command, which is not expanded"
            hint = f"set {variable}; or write the value itself there, in single quotes"
            raise _missing(variable, why, hint)
    values = {value_of(entries[path]) for path in paths}
    if len(values) > 1:
        why = f"it differs between {name_some(paths)}"
        raise _missing(variable, why, f"set {variable} to the one that you want")
    return os.fsdecode(values.pop() if values else b"")


class Values:
    """Finds values. What a command printed is kept for a few minutes, in memory only."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._asking: dict[tuple[str, ...], threading.Lock] = {}
        self._printed: dict[tuple[str, ...], tuple[float, str]] = {}

    def find(self, variable: str, command: tuple[str, ...] | None, environment: bytes) -> str:
        """From the command, else the caller's variable, else a dotenv file. Raises ShadowError.

        `environment` must be that of a caller on the host.
        """
        if command:
            return self._ask(variable, command, environment)
        value = lookup(environment, variable.encode()).strip()
        if not value:
            with self._workspace.turn(is_news=False) as staging:
                staging.sync()
                value = _in_dotenv(variable, staging.masked_project.masks).strip()
        if not value:
            raise _missing(
                variable,
                "the variable is not set, and no masked dotenv file has it",
                f"set {variable}, or give [credentials.{variable}] a command in the config",
            )
        return _checked(variable, value)

    def _ask(self, variable: str, command: tuple[str, ...], environment: bytes) -> str:
        with self._lock:
            asking = self._asking.setdefault(command, threading.Lock())
        with asking:  # so that commands which start together cause one prompt
            when, value = self._printed.get(command, (0.0, ""))
            if not value or time.time() - when > _KEPT_SECONDS:
                output = _run(variable, *self._on_host(variable, command, environment))
                value = _checked(variable, os.fsdecode(output))
                self._printed[command] = time.time(), value
            return value

    def _on_host(
        self, variable: str, command: tuple[str, ...], environment: bytes
    ) -> tuple[list[str], dict[str, str]]:
        """The arguments and variables for a command, which lead to nothing that the jail wrote.

        Our own shims are left out too, since they would run it in the jail.
        """
        roots = self._workspace.staging.roots.all
        unsafe = [root.directory for root in roots if root.kind != "home"]
        unsafe.append(os.path.realpath(places.state_directory()))
        variables = as_mapping(environment)
        entries = (each for each in variables.get("PATH", "").split(":") if os.path.isabs(each))
        safe = [entry for entry in entries if not _is_within_any(entry, unsafe)]
        variables |= {"PATH": ":".join([*safe, os.defpath]), "PWD": "/"}
        if _is_within_any(variables.get("SHELL", "/"), unsafe):
            del variables["SHELL"]
        named = places.expand_home(command[0])
        is_relative = "/" in named and not os.path.isabs(named)
        program = None if is_relative else shutil.which(named, path=variables["PATH"])
        if not program or _is_within_any(program, unsafe):
            raise _missing(
                variable,
                f"{quote(command[0])} is not installed outside the project",
                "install it, or give its full path in the config",
            )
        return [program, *command[1:]], variables
