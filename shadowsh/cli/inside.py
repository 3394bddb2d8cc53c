"""Which uses of `shadow` work in the jail. This only explains; the supervisor enforces it."""

from argparse import Namespace

from shadowsh.client.inside import is_inside, refusal, unreachable

# Each verb, with those of its options that reach beyond the caller's own session.
_VERBS = {
    "status": ("policy",),
    "diff": ("against",),
    "log": (),
    "show": (),
    "checkpoint": (),
    "restore": (),
}


def check_allowed(options: Namespace) -> None:
    """For a process in the jail. Raises ShadowError, which says what to do instead."""
    if options.verb not in _VERBS:
        raise refusal(f"`shadow {options.verb}`")
    for name in _VERBS[options.verb]:
        if getattr(options, name, None) not in (None, False):
            raise refusal(f"`shadow {options.verb} --{name}`")
    if not is_inside():  # a sandbox in the jail has hidden /run
        raise unreachable()
