"""Comparing and combining an agent's parsed settings by their keys."""

from collections.abc import Iterable, Iterator
from typing import Any

Key = tuple[str, ...]


def split_keys(dotted: Iterable[str], project: str) -> list[Key]:
    """The keys that a profile lists, with the project's path in place of `{project}`."""
    return [tuple(part.replace("{project}", project) for part in key.split(".")) for key in dotted]


def leaves(document: Any) -> dict[Key, Any]:
    """Each value that is not a table, by the keys that lead to it."""
    found: dict[Key, Any] = {}
    pending: list[tuple[Key, Any]] = [((), document)]
    while pending:
        key, node = pending.pop()
        if isinstance(node, dict):
            pending += (((*key, name), value) for name, value in node.items())
        else:
            found[key] = node
    return found


def changed_keys(before: Any, after: Any) -> Iterator[Key]:
    """The keys at which two documents differ. An empty list is the same as none."""
    old, new = leaves(before), leaves(after)
    return (key for key in sorted(old | new) if old.get(key, []) != new.get(key, []))


def is_listed(key: Key, listed: Iterable[Key]) -> bool:
    """Whether a key is one of those listed, or lies below one."""
    return any(key[: len(each)] == each for each in listed)


def copy_key(source: Any, target: dict[str, Any], key: Key, *, overwrite: bool) -> None:
    """Copy the value at a key from one document to another, if it is there."""
    if not isinstance(source, dict) or key[0] not in source:
        return
    if len(key) == 1:
        target[key[0]] = source[key[0]] if overwrite else target.get(key[0], source[key[0]])
    elif isinstance(inner := target.setdefault(key[0], {}), dict):
        copy_key(source[key[0]], inner, key[1:], overwrite=overwrite)
