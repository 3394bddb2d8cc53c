"""Where credentials come from, besides shadowsh's own settings."""

from collections.abc import Callable, Iterable

from shadowsh.policy.credentials import Credential
from shadowsh.policy.network import Rules

# It is given the project, the caller's environment on the host (entries that end in NUL), and the
# cell's rules. It runs before each command, so it must be quick. A credential that it returns is
# used only while the rules allow one of its hosts.
Source = Callable[[str, bytes, Rules], Iterable[Credential]]

SOURCES: tuple[Source, ...] = ()
