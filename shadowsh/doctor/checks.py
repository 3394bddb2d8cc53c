"""Trying each thing that a session needs, for real.

Each `_check_` function returns a description of what it found, or raises with a fix.
"""

import json
import os
import socket
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from shadowsh import places
from shadowsh.client.locate import locate
from shadowsh.client.stop import stop
from shadowsh.config.schema import load_config
from shadowsh.config.settings import Settings
from shadowsh.errors import ShadowError, explain
from shadowsh.jail import layers
from shadowsh.jail.diagnosis import Layer, listener_is_taken, setting_up, wsl_version
from shadowsh.jail.limits import describe_limits
from shadowsh.linux import landlock, mounts, namespaces, seccomp
from shadowsh.net import interface, redirect
from shadowsh.policy.hidden import check_project
from shadowsh.store.directory import make_state_directory, remove_directory
from shadowsh.store.location import Location
from shadowsh.text.quoting import quote
from shadowsh.view.backends.choose import try_overlay
from shadowsh.view.watcher import unheard_file_systems

# What each version of the Landlock ABI began to cover.
_LANDLOCK_GAINS = {3: "truncation", 5: "device ioctls", 6: "signals", 9: "Unix sockets"}
_WITHOUT_LISTENER = (
    "The jail contains as much as ever. Reduced: with the overlay backend, renaming a directory of "
    "the project fails with EXDEV; a server in the jail cannot listen on an allowed localhost "
    "port; a blocked address or nested sandbox gets no hint; fallocate ignores min_free_disk"
)


class Check(NamedTuple):
    """The result of one check: a line of `shadow doctor`."""

    name: str
    ok: bool
    detail: str
    fix: str = ""


class _DegradedError(ShadowError):
    """A finding that is only a warning: commands run, though not as well as they could."""


def _check_config() -> str:
    path = places.config_file()
    load_config(path)
    return quote(path) if os.path.exists(path) else f"none at {quote(path)}; the defaults apply"


def _check_kernel() -> str:
    wsl = wsl_version()
    if wsl == 1:
        with setting_up(Layer.NAMESPACES):  # for the diagnosis that a failed start would give
            raise OSError
    kernel = f"Linux {os.uname().release}"
    return f"{kernel}, under WSL 2" if wsl else kernel


def _check_project(project: str | None, name: str | None) -> str:
    """Check the project and its settings. Having none is a failure only if one was named."""
    try:
        root = locate(project, name).project
        check_project(root)
    except ShadowError:
        if project:
            raise
        return "none here"
    Settings.load(root)
    kind = mounts.file_system_of(root)
    detail = f"{quote(root)}, on {kind}"
    if unheard := unheard_file_systems(root):
        kinds = ", ".join(map(quote, sorted(unheard)))
        detail += f"; {kinds} may not tell of edits, so the project is scanned before each command"
    return detail


def _check_state() -> str:
    """Check that the state directory can be made and written."""
    make_state_directory()
    with tempfile.TemporaryFile(dir=places.state_directory(), buffering=0) as file:
        file.write(bytes(4096))
    return quote(places.state_directory())


def _check_namespaces() -> str:
    layers.enter_namespaces()
    return "user, mount, PID, network, IPC and UTS"


def _check_overlay() -> str:
    """Check that an overlay works in the state directory. If not, sessions use the copy backend."""
    make_state_directory()
    with setting_up(Layer.NAMESPACES):
        namespaces.enter_new(namespaces.MOUNT)
    try:
        try_overlay(places.state_directory())
    except ShadowError as error:
        kind = mounts.file_system_of(os.path.realpath(places.state_directory()))
        raise _DegradedError(
            f"{error.message}, with the state on {kind}; sessions use the slower copy backend",
            error.hint,
        ) from None
    return "mounts, and follows the host after a remount"


def _check_proc() -> str:
    """Check that the first process of a new PID namespace can mount its own /proc."""
    layers.enter_namespaces()

    def as_first_process() -> str:
        layers.mount_proc("/proc")
        return "a fresh one mounts"

    check = _in_child("proc", as_first_process)
    if not check.ok:
        raise ShadowError(check.detail, check.fix)
    return check.detail


def _check_loopback() -> str:
    layers.enter_namespaces()
    with setting_up(Layer.LOOPBACK):
        interface.bring_up_loopback()
        interface.make_local()
    return "comes up"


def _check_landlock() -> str:
    """Check that Landlock is there, and that a ruleset really denies access."""
    if layers.missing(load_config(places.config_file()).allow_missing):
        try:
            layers.check_landlock()
        except ShadowError as error:
            fix = error.hint.partition("; or go without")[0]
            raise _DegradedError(
                f"MISSING, as allow_missing permits: {error.message}", fix
            ) from None
    version = layers.check_landlock()
    with setting_up(Layer.LANDLOCK):
        namespaces.forbid_new_privileges()
        landlock.restrict([])
    with suppress(PermissionError):  # the denial that we want
        os.listdir("/")
        raise ShadowError("an empty Landlock ruleset denied nothing")
    lacks = ", ".join(what for since, what in _LANDLOCK_GAINS.items() if version < since)
    return f"ABI {version}; it does not yet cover {lacks}" if lacks else f"ABI {version}"


def _check_seccomp() -> str:
    """Check that the seccomp filter loads and takes effect."""
    listener = layers.enforce_seccomp(layers.compile_seccomp(renames=True))
    if not seccomp.answers_probe():
        raise ShadowError("the filter was loaded, but has no effect")
    if listener is None:
        cause, fix = listener_is_taken()
        raise _DegradedError(f"the allowlist loads, but {cause}. {_WITHOUT_LISTENER}", fix)
    return "the allowlist loads"


def _check_redirect() -> str:
    """Check that allowed hosts can be reached without a seccomp listener."""
    layers.enter_namespaces()
    interface.bring_up_loopback()
    try:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            redirect.redirect_to(listener)
    except OSError as error:
        raise _DegradedError(
            f"nftables cannot redirect ({error.strerror}), so of the allowed hosts only localhost "
            "can be reached",
            f"use a kernel with CONFIG_NFT_NAT; or {listener_is_taken()[1]}",
        ) from None
    return "nftables carries connections to allowed hosts"


def _check_jail() -> str:
    """Run a command in a throw-away project, and check that its write does not reach the host."""
    launcher = os.path.join(places.scripts_directory(), "shadowsh")
    with tempfile.TemporaryDirectory(prefix="shadowsh-doctor-") as project:
        location = Location(os.path.realpath(project), "doctor")
        pinned = {"SHADOWSH_PROJECT": project, "SHADOWSH_SESSION": location.name}
        try:
            result = subprocess.run(
                [launcher, "-c", "echo ran > proof && cat proof"],
                cwd=project,
                env=os.environ | pinned,
                stdin=subprocess.DEVNULL,
                capture_output=True,
            )
        finally:
            stop(location.directory)
            remove_directory(location)
        if result.stdout.splitlines()[-1:] != [b"ran"] or os.listdir(project):
            said = result.stderr.decode(errors="replace").strip().removeprefix("shadowsh: ")
            message, _, hint = said.partition("\nhint: ")
            raise ShadowError(message or "a test command failed", hint)
    return "ran a command, and its write stayed out of the project"


def _in_child(name: str, attempt: Callable[[], str]) -> Check:
    """Run one check in a child process, since most of them confine their process for good."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            try:
                check = Check(name, True, attempt())
            except OSError as error:
                failure = explain(f"check the {name}", error)
                check = Check(name, False, failure.message, failure.hint)
            except ShadowError as error:
                check = Check(name, isinstance(error, _DegradedError), error.message, error.hint)
            os.write(writer, json.dumps(check).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        report = pipe.read()
    os.waitpid(child, 0)
    return Check(*json.loads(report)) if report else Check(name, False, "the attempt crashed")


def run_checks(project: str | None, session: str | None) -> list[Check]:
    """Run every check, whichever of them fail."""
    attempts: dict[str, Callable[[], str]] = {
        "kernel": _check_kernel,
        "config": _check_config,
        "state": _check_state,
        "namespaces": _check_namespaces,
        "overlay": _check_overlay,
        "proc": _check_proc,
        "loopback": _check_loopback,
        "landlock": _check_landlock,
        "seccomp": _check_seccomp,
        "limits": describe_limits,
        "jail": _check_jail,
        "project": partial(_check_project, project, session),
    }
    checks = []
    for name, attempt in attempts.items():
        checks.append(check := _in_child(name, attempt))
        if check.detail.endswith(_WITHOUT_LISTENER):
            checks.append(_in_child("redirect", _check_redirect))
    return checks
