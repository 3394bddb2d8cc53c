"""Just enough DNS to answer a cell's stub resolver. Queries are untrusted."""

import re
import struct
from typing import NamedTuple

from shadowsh.config.hosts import Address

TYPE_A = 1
NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME = 0, 2, 3
MAX_QUERY = 1232

_HEADER = struct.Struct("!6H")
_RESPONSE_AND_OPCODE = 0xF800
_RECURSIVE_RESPONSE = 0x8180
_CLASS_INTERNET = 1
_POINTER_TO_QUESTION = 0xC00C
_TIME_TO_LIVE = 60
_LABEL = re.compile(rb"[A-Za-z0-9_-]{1,63}")
_LONGEST_NAME = 253


class Query(NamedTuple):
    """A parsed DNS query. `question` is its raw question section, which the answer repeats."""

    id: int
    name: str
    type: int
    question: bytes


def parse_query(packet: bytes) -> Query | None:
    """Parse a DNS query. None unless it is one plain question about a host name."""
    if len(packet) < _HEADER.size:
        return None
    id_, flags, questions, *_ = _HEADER.unpack_from(packet)
    labels, at = [], _HEADER.size
    while at < len(packet) and packet[at]:
        labels.append(packet[at + 1 : at + 1 + packet[at]])
        at += 1 + packet[at]
    end = at + 5
    name = b".".join(labels)
    if flags & _RESPONSE_AND_OPCODE or questions != 1 or end > len(packet):
        return None
    if not 0 < len(name) <= _LONGEST_NAME or not all(map(_LABEL.fullmatch, labels)):
        return None
    (type_,) = struct.unpack_from("!H", packet, at + 1)
    return Query(id_, name.decode().lower(), type_, packet[_HEADER.size : end])


def is_infrastructure(name: str) -> bool:
    """Whether a name is one of DNS's own, as in a reverse lookup. home.arpa has real hosts."""
    return name.endswith(".arpa") and not f".{name}".endswith(".home.arpa")


def build_answer(query: Query, code: int, address: Address | None = None) -> bytes:
    """The response packet for a query, with an A record if there is an address."""
    header = _HEADER.pack(query.id, _RECURSIVE_RESPONSE | code, 1, int(address is not None), 0, 0)
    if address is None:
        return header + query.question
    record = struct.pack("!3HIH", _POINTER_TO_QUESTION, TYPE_A, _CLASS_INTERNET, _TIME_TO_LIVE, 4)
    return header + query.question + record + address.packed
