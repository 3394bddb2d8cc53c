import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowsh.display.escapes import EscapeFilter, Mark


def filtered(*chunks):
    escapes = EscapeFilter()
    return b"".join(p for chunk in chunks for p in escapes.feed(chunk) if not isinstance(p, Mark))


def bytewise(data):
    return filtered(*(data[at : at + 1] for at in range(len(data))))


@pytest.mark.parametrize(
    "output",
    [
        "plain ” é\r\n\t\a".encode(),
        b"latin-1 \xe9 ",
        b"\x1b[1;38;5;200mx\x1b[m\x1b[?1049h\x1b[6n\x1b(0\x1b7\x1bM",
        b"\x1b]0;title\a\x1b]8;;https://example.com\x1b\\\x1b]11;?\a",
    ],
)
def test_drawing_passes(output):
    assert filtered(output) == bytewise(output) == output


@pytest.mark.parametrize(
    "output",
    [
        b"\x1b]52;c;eA==\a",
        b"\x1b]052;c;eA==\x1b\\",
        b"\x1b]1337;Copy=:eA==\a",
        b"\x1b]10;black\a",
        b"\x1b_Gt=f;L2V0Yw==\x1b\\",
        b"\x1bP$qecho\x1b\\",
        b"\x1b[21t",
        b"\x05",
    ],
)
def test_anything_more_is_dropped(output):
    assert filtered(output) == bytewise(output) == b""


PIECES = [
    b"\x1b",
    b"]",
    b"52;",
    b"0;",
    b"\a",
    b"\\",
    b"P",
    b"tmux;",
    b"\xc2",
    b"\x9d",
    b"\n",
    b"\0",
]


@settings(max_examples=3000)
@given(st.lists(st.sampled_from([*PIECES, b"\x1b]", b"\x1b]52;c;x\a", b"\x18", b"["]), max_size=10))
def test_no_disguise_reaches_the_clipboard(pieces):
    for passed in (filtered(*pieces), filtered(b"".join(pieces))):
        assert not re.search(rb"\x1b[\0-\x1f]*(\][\0-\x1f0]*52|Ptmux)|\x9d", passed)
