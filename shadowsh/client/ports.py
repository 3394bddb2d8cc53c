"""Publishing a live session's ports, and listing its processes. None of it starts a session."""

from contextlib import suppress

from shadowsh.client.connection import SessionEndedError
from shadowsh.client.control import Control
from shadowsh.errors import EXIT_USAGE, ShadowError, nothing_to_publish
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Published
from shadowsh.protocol.verbs import Reply, Request
from shadowsh.store.location import Location


def _ask_if_running(location: Location, request: Request[Reply]) -> Reply | None:
    with suppress(SessionEndedError), Control(location, may_start=False) as control:
        return control.call(request)
    return None


def _check(port: object, host_port: object) -> None:
    for number in (port,) if host_port is None else (port, host_port):
        if type(number) is not int or not 0 < number < 65536:
            raise ShadowError(f"{number!r} is not a port", "use 1 to 65535", EXIT_USAGE)


def publish(location: Location, port: int, host_port: int | None) -> Published:
    _check(port, host_port)
    if (reply := _ask_if_running(location, verbs.Publish(port, host_port or port))) is None:
        raise nothing_to_publish()
    return reply.ports[0]


def unpublish(location: Location, port: int, host_port: int | None) -> list[Published]:
    _check(port, host_port)
    if (reply := _ask_if_running(location, verbs.Unpublish(port, host_port))) is None:
        raise ShadowError("the session is not running", "its ports closed when it stopped")
    return reply.ports


def published(location: Location) -> list[Published]:
    return (_ask_if_running(location, verbs.ListPublished()) or verbs.PublishedPorts()).ports


def processes(location: Location) -> verbs.Processes:
    return _ask_if_running(location, verbs.ListProcesses()) or verbs.Processes()
