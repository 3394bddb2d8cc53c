"""The verbs about a live session's processes, and the ports that the host can reach."""

import os
import shlex
from collections.abc import Iterator
from functools import cache

from shadowsh.errors import ShadowError, nothing_to_publish
from shadowsh.jail.cell import Cell
from shadowsh.net.servers import is_on_loopback
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import ProcessInfo, Published
from shadowsh.secrets.variables import redact_line
from shadowsh.supervisor.cells import Cells
from shadowsh.supervisor.conversation import Conversation, handler
from shadowsh.supervisor.ports import HOST_ADDRESS

_HOW_TO_END = {
    "config": ("the configuration", "take it out of publish there"),
    "run": ("a run with --publish", "end that run"),
}


def _routes(cells: Cells) -> Iterator[tuple[Published, Cell | None]]:
    """Each published port, with the cell whose server answers it now."""
    serving = {cell: cell.gateway.servers.ports() for cell in cells.kinds()}
    for host_port, port in cells.live_ports.listed().items():
        behind = cells.live_ports.cells_behind(host_port)
        server = next((cell for cell in behind if port in serving.get(cell, ())), None)
        yield (
            Published(
                address=HOST_ADDRESS,
                host_port=host_port,
                port=port,
                source="publish",
                listening=bool(server),
            ),
            server,
        )
    for cell, ports in serving.items():
        for address, port in cell.gateway.published():
            yield (
                Published(
                    address=address,
                    host_port=port,
                    port=port,
                    source="run" if cells.is_own(cell) else "config",
                    listening=port in ports,
                ),
                cell if port in ports else None,
            )


def _published(cells: Cells) -> list[Published]:
    return sorted((each for each, _ in _routes(cells)), key=lambda each: each["host_port"])


def _on_host_port(cells: Cells, host_port: int) -> list[Published]:
    wanted = HOST_ADDRESS, host_port
    return [each for each in _published(cells) if (each["address"], each["host_port"]) == wanted]


@handler
def publish(conversation: Conversation, request: verbs.Publish) -> verbs.PublishedPorts:
    cells = conversation.services.cells
    if not cells.has_started or cells.is_closed:
        raise nothing_to_publish()
    present = _on_host_port(cells, request.host_port)
    if not present:
        cells.live_ports.add(request.host_port, request.port)
    elif (port := present[0]["port"]) != request.port:
        raise ShadowError(
            f"port {request.host_port} of your machine already leads to port {port} of the jail",
            f"choose another: shadow publish HOSTPORT:{request.port}",
        )
    return verbs.PublishedPorts(present or _on_host_port(cells, request.host_port))


@handler
def unpublish(conversation: Conversation, request: verbs.Unpublish) -> verbs.PublishedPorts:
    """A lone number means the jail's port if that is published, and else the host's."""
    cells, port = conversation.services.cells, request.port
    published = _published(cells)
    named = [each for each in published if each["port"] == port]
    if request.host_port:
        named = [each for each in named if each["host_port"] == request.host_port]
    elif not named:
        named = [each for each in published if each["host_port"] == port]
    if not named:
        spelled = f"{request.host_port}:{port}" if request.host_port else port
        raise ShadowError(f"port {spelled} is not published", "list the ports with: shadow publish")
    if not (removed := [each for each in named if each["source"] == "publish"]):
        source, hint = _HOW_TO_END[named[0]["source"]]
        raise ShadowError(f"port {port} is published by {source}", hint)
    for each in removed:
        cells.live_ports.remove(each["host_port"])
    return verbs.PublishedPorts(removed)


@handler
def list_published(
    conversation: Conversation, request: verbs.ListPublished
) -> verbs.PublishedPorts:
    return verbs.PublishedPorts(_published(conversation.services.cells))


@handler
def list_processes(conversation: Conversation, request: verbs.ListProcesses) -> verbs.Processes:
    cells, secrets = conversation.services.cells, conversation.commands.known_secrets()

    @cache
    def command_line(*words: bytes) -> str:
        # Word by word first, since quoting can alter a secret.
        redacted = [os.fsdecode(redact_line(word, secrets)) for word in words]
        line = redacted[0] if len(words) == 1 else shlex.join(redacted)  # one may be a title
        return os.fsdecode(redact_line(os.fsencode(line), secrets))

    routes, listed = list(_routes(cells)), []
    for cell, kind in cells.kinds().items():
        listening = cell.gateway.servers.listening()
        for process in cell.list_processes():
            own = [each for each in listening if each.inode in process.sockets]
            local = {each.port for each in own if is_on_loopback(each)}
            listed.append(
                ProcessInfo(
                    pid=process.pid,
                    parent=process.parent,
                    host_pid=process.outer_pid,
                    cell=kind,
                    command=command_line(*process.words),
                    ports=sorted({each.port for each in own}),
                    published=[each for each, to in routes if to is cell and each["port"] in local],
                )
            )
    return verbs.Processes(listed, _published(cells))
