"""Finding the settings that an agent changed in its home, which its next start will not have."""

import os
import stat
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from shadowsh.agents.documents import Key, changed_keys, is_listed, split_keys
from shadowsh.agents.home import AgentHome, read_host
from shadowsh.agents.setup import LARGEST, parse_document
from shadowsh.config.profile import Profile
from shadowsh.linux.tree import ROOT, Tree
from shadowsh.places import within_any
from shadowsh.text.quoting import name_some, quote

_MOST_NAMED = 5
_LONGEST_KEY = 60


def with_keys(path: str, keys: list[Key]) -> str:
    """A file for a message, with the keys in it that have changed. Values may be secret."""
    names = [".".join(key[:2])[:_LONGEST_KEY] for key in keys if key]
    return f"{quote(path)} ({name_some([*dict.fromkeys(names)], 3)})" if names else quote(path)


class LostSettings:
    """Compares an agent's home with how it was filled."""

    def __init__(self, profile: Profile, home: AgentHome, project: str) -> None:
        self._profile, self._home, self._project = profile, home, project

    def line(self, written: Mapping[str, str]) -> str | None:
        """What to tell the person, if anything.

        `written` gives, for each config directory, the upper layer of its overlay.
        """
        paths = [*self._own_files(), *self._in_overlays(written)]
        changed = [*filter(None, map(self._describe, paths))]
        if not changed:
            return None
        more = f" and {len(changed) - _MOST_NAMED:,} more" if len(changed) > _MOST_NAMED else ""
        return (
            f"{self._profile.title} changed {', '.join(changed[:_MOST_NAMED])}{more}, which will "
            "not last; to keep a setting, change it outside the jail"
        )

    def _own_files(self) -> Iterator[tuple[str, bytes | None]]:
        """Each file of settings that is a copy, or that the agent made, with its content."""
        home, profile = self._home, self._profile
        paths = {os.fsencode(path) for path in (*home.filled, *profile.mixed)}
        for path in (each for pattern in profile.config for each in home.matching(pattern)):
            if path not in home.directories:
                paths.update([os.fsencode(path), *home.tree.descendants(os.fsencode(path))])
        return ((os.fsdecode(path), home.tree.read(path, LARGEST)) for path in sorted(paths))

    def _in_overlays(self, written: Mapping[str, str]) -> Iterator[tuple[str, bytes | None]]:
        for directory, upper in written.items():
            with Tree(upper) as tree:
                for path in sorted(tree.descendants(ROOT)):
                    if (status := tree.status(path)) and not stat.S_ISDIR(status.st_mode):
                        yield f"{directory}/{os.fsdecode(path)}", tree.read(path, LARGEST)

    def _describe(self, file: tuple[str, bytes | None]) -> str | None:
        (path, now), home, profile = file, self._home, self._profile
        if any(fnmatchcase(path, pattern) for pattern in profile.generated):
            return None
        on_host = read_host(home.on_host(path))
        if within_any(path, home.directories):
            before = on_host[1] if on_host else None
            is_removed = now is None and os.path.isdir(home.on_host(path))
            if is_removed:
                return quote(f"~/{path}")
        else:
            before = home.filled.get(path)
        # Another run may have brought in the person's newer version.
        if now == before or (on_host and now == on_host[1]):
            return None
        keys = list(changed_keys(parse_document(before or b""), parse_document(now or b"")))
        if path in profile.mixed:
            keys = self._not_kept(path, keys)
        is_other_text = not keys and path not in profile.mixed and not path.endswith(".json")
        return with_keys(f"~/{path}", keys) if keys or is_other_text else None

    def _not_kept(self, path: str, keys: list[Key]) -> list[Key]:
        """Those of a mixed file's keys that are settings, and are not kept."""
        profile, project = self._profile, self._project
        kept = split_keys(profile.mixed[path], project)
        settings = split_keys(profile.mixed_settings.get(path, ()), project) or [()]
        lost = (key for key in keys if is_listed(key, settings) and not is_listed(key, kept))
        return [key[2:] if key[1:2] == (project,) else key for key in lost]
