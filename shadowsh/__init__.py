"""A shell that runs every command in a jail, over a copy-on-write view of the project."""

__version__ = "0.3.0"
__all__ = ["AsyncSession", "Change", "CheckError", "ConflictError", "Session", "ShadowError"]

TYPE_CHECKING = False  # importing `typing` for it would slow every command
if TYPE_CHECKING:
    from shadowsh.api.asynchronous import AsyncSession
    from shadowsh.api.results import Change, ConflictError
    from shadowsh.api.session import Session
    from shadowsh.client.check import CheckError
    from shadowsh.errors import ShadowError

_MODULES = {
    "AsyncSession": "api.asynchronous",
    "Change": "api.results",
    "CheckError": "client.check",
    "ConflictError": "api.results",
    "Session": "api.session",
    "ShadowError": "errors",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'shadowsh' has no attribute {name!r}")
    from shadowsh.errors import unsupported_system

    if name != "ShadowError" and (refusal := unsupported_system()):
        raise refusal
    return getattr(__import__(f"shadowsh.{_MODULES[name]}", fromlist=[name]), name)
