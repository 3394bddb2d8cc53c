"""The ways in which staged work leaves the view and comes back."""

# Each is what takes the work out of the view, and what brings it back.
WAYS = {
    "discard": (["discard"], "undo"),
    "restore": (["restore empty"], "undo"),
    "checkpoint": (["checkpoint full", "discard"], "restore full"),
    "entry": (["discard"], "restore 1"),
}
