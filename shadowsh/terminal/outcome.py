"""How an apply went, in words."""

import os
from typing import Any

from shadowsh.quoting import counted, name_some, quote

Reply = dict[str, Any]
_MOST_NAMED = 20


def applied(reply: Reply) -> str:
    if not reply["applied"]:
        return "nothing to apply"
    return f"applied {counted(len(reply['applied']), 'change')}"


def held_back(reply: Reply) -> tuple[str, str] | None:
    """What stayed staged against the person's wish, and a hint."""
    if reply["conflicts"]:
        names = name_some([os.fsencode(c["path"]) for c in reply["conflicts"]], _MOST_NAMED)
        return (
            f"cannot apply: {names} changed on both sides",
            "keep yours with `shadow discard PATH`, or the staged side with --force",
        )
    if sensitive := [change for change in reply["held"] if "reason" in change]:
        named = "; ".join(f"{quote(c['path'])} {c['reason']}" for c in sensitive[:_MOST_NAMED])
        return (
            f"held back {counted(len(sensitive), 'sensitive change')}: {named}",
            "read them with `shadow diff`, then apply with --include-sensitive",
        )
    return None
