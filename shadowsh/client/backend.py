"""Asking for a backend, and getting a session that has another one ready to switch."""

import os
from contextlib import suppress

from shadowsh.errors import ShadowError
from shadowsh.store.location import Location


def with_backend(location: Location, backend: str | None) -> Location:
    """The same location, asking for `backend`. Raises if the session must keep another one."""
    if not backend:
        return location
    from shadowsh.store.manifest import read_manifest

    if location.exists():
        manifest = read_manifest(location.manifest)
        if manifest["backend"] != backend and not manifest.get("switchable"):
            _stop_for_switch(location, manifest["backend"])
    return Location(location.project, location.name, backend)


def prepare_for_shell(location: Location) -> None:
    """Let the variable or the config switch the backend, if nothing stands against it.

    The supervisor does that itself for a command. But an interactive shell connects twice, and so
    keeps it busy.
    """
    from shadowsh.config.settings import Settings

    if not location.backend:
        with suppress(ShadowError):  # the session keeps its backend
            configured = Settings.load(location.project).config.backend
            with_backend(location, os.environ.get("SHADOWSH_BACKEND") or configured)


def _stop_for_switch(location: Location, present: str) -> None:
    """Stop the supervisor, so that the next one can make another view."""
    from shadowsh.client.control import ask
    from shadowsh.client.stop import stop_if_idle
    from shadowsh.protocol.verbs import GetState
    from shadowsh.store.manifest import read_manifest

    keeps, other = f"the session keeps the {present} backend while", "start another with --session"
    staged = ShadowError(f"{keeps} anything is staged", f"apply or discard it first, or {other}")
    if ask(location, GetState()).staged:
        raise staged
    if not stop_if_idle(location.directory):
        raise ShadowError(f"{keeps} a job or a shell uses it", f"run shadow stop, or {other}")
    manifest = read_manifest(location.manifest)
    if manifest.get("staged"):
        raise staged
    if manifest.get("staged") == 0 and not manifest.get("switchable"):
        raise ShadowError(f"{keeps} it is on a commit of its own", other)
