"""What waits for the person's answer, and the answers that they can give."""

import os
from typing import Literal, NotRequired, TypedDict

import msgspec

from shadowsh.text.quoting import printable

Choice = Literal["once", "session", "always", "no"]


class WaitingRequest(TypedDict):
    """One question, as `status --json` lists it."""

    id: int
    host: str
    port: int
    command: str
    method: NotRequired[str]
    path: NotRequired[str]


class Wish(msgspec.Struct, frozen=True):
    """A connection to a host; with a method, one HTTP request to it. Equal wishes fold into one."""

    host: str
    port: int
    method: str = ""
    path: str = ""

    @property
    def target(self) -> str:
        """The host and port, as `allow_host` takes them."""
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        """It is safe to print."""
        request = f"{self.method} {self.path} on " if self.method else ""
        return printable(os.fsencode(request + self.target))


class Question(msgspec.Struct):
    """A wish that waits for an answer. Its texts come from the jail."""

    id: int
    wish: Wish
    commands: list[str]  # whose wish it is; the earliest comes first
    count: int  # of the connections or requests that wait
    expires: float  # by the wall clock

    def as_request(self) -> WaitingRequest:
        wish = self.wish
        listed = WaitingRequest(
            id=self.id, host=wish.host, port=wish.port, command=self.commands[0]
        )
        if wish.method:
            listed["method"], listed["path"] = wish.method, wish.path
        return listed
