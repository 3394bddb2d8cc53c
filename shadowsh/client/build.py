"""Making the request for a command, as `shadow run` and the Python API do."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from shadowsh.client import inherit
from shadowsh.config.options import RUN_OPTIONS
from shadowsh.places import expand_home, is_within
from shadowsh.protocol.request import RunRequest, join_strings
from shadowsh.store.location import Location


def build_request(
    location: Location, argv: Sequence[bytes], settings: dict[str, Any]
) -> RunRequest:
    """Make a request to run `argv`. The caller adds the descriptors and the environment.

    `settings` maps keys of the option table to their values for this run.
    """
    request = RunRequest()
    request.inherited = inherit.capture_inherited()
    request.program, request.argv = argv[0], join_strings(list(argv))
    if (timeout := settings.get("timeout")) is not None:
        request.timeout_ms = max(1, round(timeout * 1000))
    request.cwd = os.fsencode(location.project)
    with suppress(OSError):  # the current directory has been deleted
        if is_within(os.getcwd(), location.project):
            request.cwd = os.getcwdb()
    sent = {}
    for key, value in settings.items():
        row = RUN_OPTIONS[key]
        if value in (None, [], ()) or row.is_for_the_client:
            continue
        if row.is_path:
            value = [os.path.join(os.fsdecode(request.cwd), expand_home(path)) for path in value]
        sent[key] = value
    if sent:
        import json

        request.settings = json.dumps(sent).encode()
    return request
