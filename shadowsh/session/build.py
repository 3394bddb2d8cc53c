"""Making the request for a command, as `shadow run` and the Python API do."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from shadowsh.places import is_within
from shadowsh.session import inherit
from shadowsh.session.locate import Location
from shadowsh.session.request import Request, join_strings


def build_request(
    location: Location, argv: Sequence[bytes], timeout: float | None, settings: dict[str, Any]
) -> Request:
    """Still without descriptors and an environment. `settings` has keys of the configuration."""
    request = Request()
    request.inherited = inherit.capture_inherited()
    request.program, request.argv = argv[0], join_strings(list(argv))
    request.timeout_ms = 0 if timeout is None else max(1, round(timeout * 1000))
    request.cwd = os.fsencode(location.project)
    with suppress(OSError):
        if is_within(os.getcwd(), location.project):
            request.cwd = os.getcwdb()
    if settings := {key: value for key, value in settings.items() if value not in (None, [], ())}:
        import json

        if "expose" in settings:
            named = (os.path.expanduser(path) for path in settings["expose"])
            settings["expose"] = [os.path.join(os.fsdecode(request.cwd), path) for path in named]
        request.settings = json.dumps(settings).encode()
    return request
