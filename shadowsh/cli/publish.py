"""shadow publish"""

import re
from argparse import Namespace

from shadowsh.api.session import Session
from shadowsh.cli.common import print_json
from shadowsh.errors import EXIT_USAGE, ShadowError
from shadowsh.terminal.ports import describe, on_host
from shadowsh.text.quoting import quote

_PORTS = re.compile(r"(?:([0-9]{1,9}):)?([0-9]{1,9})")


def _parse(text: str) -> tuple[int, int | None]:
    """The jail's port, and the host's if it is given."""
    if not (ports := _PORTS.fullmatch(text)):
        hint = "write PORT or HOSTPORT:PORT, as in 8080:3000; the address is always 127.0.0.1"
        raise ShadowError(f"{quote(text[:100]) or 'nothing'} is not a port", hint, EXIT_USAGE)
    return int(ports[2]), int(ports[1]) if ports[1] else None


def main(options: Namespace) -> int:
    if options.port is not None and options.remove is not None:
        options.parser.error("give a port to publish or --remove, not both")
    session = Session(options.project, options.session)
    if options.remove is not None:
        ports = session.unpublish(*_parse(options.remove))
        lines = [f"port {each['port']} is no longer published at {on_host(each)}" for each in ports]
    else:
        is_list = options.port is None
        ports = session.published() if is_list else [session.publish(*_parse(options.port))]
        lines = [*map(describe, ports)] or ["no port is published"]
    if options.json:
        print_json(session.location, **{"removed" if options.remove else "published": ports})
    else:
        print("\n".join(lines))
    return 0
