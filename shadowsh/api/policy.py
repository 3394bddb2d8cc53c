"""The options of `shadow run`, as Python takes them. Made by docs/generate.py. Do not edit."""

import os
from collections.abc import Sequence
from typing import TypedDict

Path = str | os.PathLike[str]


class Policy(TypedDict, total=False):
    allow_network: bool
    allow_host: Sequence[str]
    credential: Sequence[str]
    ask: bool
    publish: Sequence[int]
    expose: Sequence[Path]
    also: Sequence[Path]
    socket: Sequence[Path]
    device: Sequence[Path]
    nested: bool
    pass_env: Sequence[str]
    memory: int | str
    pids: int
    tty: bool
    agent: str
    backend: str
    quiet: bool
