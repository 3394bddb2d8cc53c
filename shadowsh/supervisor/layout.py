"""How a session's view is made. That is settled for as long as anything is staged."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

from shadowsh.errors import ShadowError
from shadowsh.git.picture import take_picture
from shadowsh.policy.gitlayout import linked_git_directory
from shadowsh.policy.hidden import check_project
from shadowsh.store.location import Location
from shadowsh.text.quoting import quote
from shadowsh.view.backends.base import BACKENDS
from shadowsh.view.backends.choose import why_no_overlay
from shadowsh.view.gitplaces import may_be_gits
from shadowsh.view.staging import Staging


class Layout(NamedTuple):
    """Stored in the manifest."""

    backend: str
    linked: str | None  # a git directory outside the project
    automatic: bool = False  # nobody asked for this backend


def _stored_layout(project: str, manifest: dict[str, Any]) -> Layout:
    """The manifest's layout, with the git directory where it is now."""
    stored = Layout(manifest["backend"], manifest.get("linked"), bool(manifest.get("automatic")))
    if stored.backend not in BACKENDS:
        raise ShadowError(
            f"the session has an unknown backend, {quote(stored.backend)}", "upgrade shadowsh"
        )
    if not stored.linked or (os.path.isdir(stored.linked) and "moved_from" not in manifest):
        return stored
    if (linked := linked_git_directory(project)) is None:
        raise ShadowError(
            f"the project is no longer linked to its git directory, {quote(stored.linked)}",
            "after a move, link the two again with: git worktree repair; "
            "or get the staged files out with: shadow export DIR",
        )
    check_project(linked)
    return stored._replace(linked=linked)


def choose_layout(
    location: Location, manifest: dict[str, Any], hidden: Iterable[str], configured: str | None
) -> Layout:
    """The layout for this start. `manifest` is empty for a new session."""
    stored = _stored_layout(location.project, manifest) if manifest else None
    if stored and not manifest.get("switchable"):
        return stored
    wanted = os.environ.get("SHADOWSH_BACKEND") or configured
    if wanted not in (None, *BACKENDS):
        raise ShadowError(f"{quote(wanted or '')} is not a backend", "use overlay or copy")
    if stored and (stored.linked or stored.backend == "copy"):
        linked = stored.linked  # the history, or the copy, has the paths of just these roots
    elif linked := linked_git_directory(location.project):
        check_project(linked)
    if wanted:
        return Layout(wanted, linked)
    if stored and stored.backend == "copy" and not stored.automatic:
        return stored
    roots = [location.project, *filter(None, [linked])]
    backend = "copy" if why_no_overlay(roots, hidden, location.directory) else "overlay"
    return Layout(backend, linked, automatic=True)


def has_own_commit(staging: Staging) -> bool:
    """Whether the view has left the person's commit, which a new view would forget."""
    records = (repository.record for repository in staging.repositories.followed.values())
    return any(record.start or record.is_parted for record in records)


def can_switch(staging: Staging) -> bool:
    """Whether another backend would show the same. It is quick if a file is staged."""
    staging.sync()
    if has_own_commit(staging) or not all(map(may_be_gits, staging.ledger.changed)):
        return False
    picture = take_picture(staging)
    return not (picture.count or any(work.pushes for work in picture.works.values()))
