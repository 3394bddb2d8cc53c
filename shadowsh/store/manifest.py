"""session.json, which names a session's project and backend."""

import glob
import json
from typing import Any

from shadowsh.errors import ShadowError
from shadowsh.linux.durable import write_file
from shadowsh.store.location import Location, sessions_directory
from shadowsh.text.quoting import quote

VERSION = 1
_LARGEST_MANIFEST = 1 << 16


def read_manifest(path: str) -> dict[str, Any]:
    """Read a manifest. Raises ShadowError if it is damaged, or of another version."""
    hint = "get the staged files out with: shadow export DIR"
    try:
        with open(path, "rb") as file:
            manifest = json.loads(file.read(_LARGEST_MANIFEST))
        version = manifest["version"]
        if version != VERSION:
            raise ShadowError(
                f"{quote(path)} has version {version!r}, and this shadowsh reads version {VERSION}",
                "upgrade shadowsh",
            )
        texts = [manifest[key] for key in ("project", "session", "backend")]
        texts += [manifest.get(key) or "" for key in ("linked", "identity", "moved_from")]
        texts += manifest.get("commits", []) + manifest.get("marks", []) + manifest.get("also", [])
        for root in manifest.get("roots", []):
            traits = root["traits"]
            texts += [
                root["directory"],
                traits["identity"] or "",
                *traits["commits"],
                *traits["marks"],
            ]
            is_known = len(root) == 4 and root["backend"] in ("overlay", "copy")
            if not (is_known and root["number"] > 1 and root["directory"][:1] == "/"):
                raise TypeError
        if not isinstance(manifest.get("staged", 0) + manifest.get("last_entry", 0), int | float):
            raise TypeError
        if not all(isinstance(text, str) and "\0" not in text for text in texts):
            raise TypeError
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ShadowError(f"cannot read {quote(path)}: it is damaged", hint) from None
    return dict(manifest)


def write_manifest(location: Location, **fields: Any) -> None:
    """Replace the session's manifest durably. `fields` come after its project and name."""
    manifest = {"version": VERSION, "project": location.project, "session": location.name, **fields}
    replace_manifest(location.manifest, manifest)


def replace_manifest(path: str, manifest: dict[str, Any]) -> None:
    write_file(path, json.dumps(manifest).encode())


def manifest_paths() -> list[str]:
    """The manifests of every session of every project."""
    return sorted(glob.glob(f"{glob.escape(sessions_directory())}/*/*/session.json"))
