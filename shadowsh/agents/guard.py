"""Keeping an agent from loading what is only staged.

Otherwise a command could add a server to the agent's settings, or rewrite its hook, and that would
run with the agent's keys.
"""

import os
import re
from collections.abc import Iterable

from shadowsh.errors import ShadowError
from shadowsh.linux.tree import ROOT, all_above, ancestors, has_graft_name, join, top_of
from shadowsh.secrets.filenames import Kind
from shadowsh.store.entry import is_directory, is_file
from shadowsh.text.quoting import quote
from shadowsh.view.staging import Staging


class Guard:
    """The paths in the project that an agent loads.

    `names` count in any directory, and `paths` only where they are.
    """

    def __init__(self, names: Iterable[str], paths: Iterable[str]) -> None:
        encoded = {os.fsencode(name) for name in names}
        self._names = encoded
        self._paths = encoded | {os.fsencode(path) for path in paths} - {ROOT}
        choices = b"|".join(map(re.escape, encoded or [b"//"]))
        self._anywhere = re.compile(rb"(?:^|/)(?:%b)(?=/|\Z)" % choices)

    def widen(self, staging: Staging) -> None:
        """Also guard each staged path that has one of the names, in whatever directory.

        Call it only once, since it looks at every staged change.
        """
        added = {root.name for root in staging.roots.added if root.kind == "also"}
        self._paths.update(join(top, name) for top in added for name in self._names)
        seen = (p for p in staging.ledger.changed if not has_graft_name(p) or top_of(p) in added)
        matches = ((path, self._anywhere.search(path)) for path in seen)
        self._paths.update(path[: match.end()] for path, match in matches if match)

    def is_settings(self, path: bytes) -> bool:
        """Whether the path is one of the names, at the top of the project."""
        return path in self._names

    def masked(self, staging: Staging) -> list[bytes]:
        """The agent's settings that are masked for a token in them. It needs the real files."""
        by_content = (Kind.SETTINGS, Kind.SCRIPT)
        masks = staging.masked_project.masks
        return [path for path in self._paths & masks.keys() if masks[path].kind in by_content]

    def staged(self, staging: Staging) -> tuple[list[bytes], ShadowError | None]:
        """The paths to cover with the person's version; and why not all can be, if so."""
        ledger, coverable, stuck = staging.ledger, [], []
        for path in sorted(self._paths):
            if path in ledger.changed or not ledger.changed.isdisjoint(ledger.below(path)):
                view, host = staging.view.entry(path), staging.masked_project.entry(path)
                is_plain = is_file(view) or is_directory(view)
                if is_plain and view and (host is None or host.type == view.type):
                    coverable.append(path)
                elif view or host:
                    stuck.append(path)
        for path in sorted(all_above(self._paths) & ledger.changed):
            if (view := staging.view.entry(path)) and view.type == "symlink":
                stuck.append(path)
        outermost = [path for path in coverable if set(ancestors(path)).isdisjoint(coverable)]
        if not stuck:
            return outermost, None
        return outermost, ShadowError(
            f"the agent loads {quote(stuck[0])}, which a staged change removes or replaces",
            f"shadow discard {quote(stuck[0])}; or apply it with --include-sensitive",
        )
