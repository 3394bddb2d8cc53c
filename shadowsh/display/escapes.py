"""What a jailed program may say to the person's terminal.

An escape sequence passes only whole, and only if it is known to do no more than draw. So none
can write the clipboard, read a host file, or make the terminal type text of the jail's choosing.
"""

import codecs
import re
from collections.abc import Iterator
from typing import NamedTuple

MARK = "7770"  # the OSC number that shellrc/ uses
# A terminal's replies to the jail's questions. They come as keys do, and may hold letters.
REPLIES = re.compile(rb"\x1b\[[0-?]*[ -/]*[cntuyIOR]|\x1b[\]P_][^\x07\x1b]*(?:\x07|\x1b\\)")
_LONGEST_SEQUENCE = 4 << 20  # a sixel picture

_C1 = "\x80-\x9f"
_RAW_INTRODUCERS = "\udc90\udc98\udc9b\udc9d\udc9e\udc9f"  # as single bytes, which is not UTF-8
_BODY = f"[^\x07\x18\x1a\x1b{_C1}\udc80-\udc9f]*+"
_TOKEN = re.compile(
    f"""
      \x1b\\[(?P<control>[0-?]*+[ -/]*+[@-~])
    | \x1b(?P<string>[]PX^_k]{_BODY})(?:\x07|\x1b\\\\)
    | (?P<unfinished>\x1b(?:\\[[0-?]*+[ -/]*+|[]PX^_k]{_BODY}\x1b?|[ -/]*+)\\Z)
    | (?P<short>\x1b(?![]\\[PX^_k])[ -/]*+[0-~])
    | [\x05\x1b{_C1}{_RAW_INTRODUCERS}]
    """,
    re.VERBOSE,
)
_HARMLESS_STRING = re.compile(
    r"""
      \](?: [0-2] | [78] | 133 | 633 | 777 | 1[01][0-9] | 12 )(?:;[^\x00-\x1f]*)?  # titles, links
    | \](?: 4;\d+ | 1[01] );\?                         # asks for a colour, but does not set one
    | P[0-9;]*q[!-~\n]*                                # sixel
    """,
    re.VERBOSE,
)
# Reporting the title, which the jail can set; and printing.
_HARMFUL_CONTROL = re.compile(r"0*2[01](?:;[0-?]*)?t|[0-?]*i")
_SETS_MODES = re.compile(r"\?([0-9;]{1,64})([hl])")
# Private modes that a killed program can leave behind, and the state that they belong in.
_USUAL_MODES = dict.fromkeys((1, 47, 1000, 1002, 1003, 1004, 1006, 1047, 1049, 2004, 2026), "l")
_USUAL_MODES |= {7: "h", 25: "h"}


class Mark(NamedTuple):
    """A message from the shell's hooks to us. It is taken out of the output."""

    text: str


class EscapeFilter:
    """Filters one stream of output, and remembers which terminal modes it has changed."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        self._unfinished = ""
        self._unusual_modes: set[int] = set()
        self._keyboard_levels = 0
        self.is_at_line_start = True

    def feed(self, output: bytes) -> Iterator[bytes | Mark]:
        """Yield the output that may be shown, and the marks in it, in order.

        An unfinished sequence is kept until the next call.
        """
        text, self._unfinished = self._unfinished + self._decoder.decode(output), ""
        passed, at = [], 0
        for token in _TOKEN.finditer(text):
            passed.append(self._plain(text[at : token.start()]))
            at = token.end()
            if (string := token["string"]) and string.startswith(f"]{MARK};"):
                yield _encoded(passed)
                passed = []
                yield Mark(string.partition(";")[2])
            elif token["unfinished"]:
                self._unfinished = token[0] if len(token[0]) <= _LONGEST_SEQUENCE else ""
            elif self._is_allowed(token):
                passed.append(token[0])
        passed.append(self._plain(text[at:]))
        yield _encoded(passed)

    def _plain(self, text: str) -> str:
        """Pass text that has no sequence, and note whether it ends a line."""
        if text:
            self.is_at_line_start = text.endswith(("\n", "\r"))
        return text

    def _is_allowed(self, token: re.Match[str]) -> bool:
        """Whether a whole sequence may reach the terminal. It notes any change of mode."""
        if string := token["string"]:
            return bool(_HARMLESS_STRING.fullmatch(string))
        control = token["control"]
        if control and control[-1] in "hluti":
            self._follow_modes(control)
            return not _HARMFUL_CONTROL.fullmatch(control)
        return bool(control or token["short"])

    def _follow_modes(self, control: str) -> None:
        """Note the modes that a control sequence sets or resets, for `tidy_up`."""
        if setting := _SETS_MODES.fullmatch(control):
            for mode in _USUAL_MODES.keys() & map(int, filter(None, setting[1].split(";"))):
                self._unusual_modes.discard(mode)
                if setting[2] != _USUAL_MODES[mode]:
                    self._unusual_modes.add(mode)
        elif control[-1] == "u" and control[0] in "<>":  # the kitty keyboard protocol
            self._keyboard_levels = max(0, self._keyboard_levels + (1 if control[0] == ">" else -1))

    def tidy_up(self) -> bytes:
        """Return the sequences that put back the modes that the jail has left changed."""
        resets = [f"\x1b[?{mode}{_USUAL_MODES[mode]}" for mode in sorted(self._unusual_modes)]
        if self._keyboard_levels:
            resets.append(f"\x1b[<{self._keyboard_levels}u")
        self._unusual_modes, self._keyboard_levels = set(), 0
        return _encoded(resets)


def _encoded(pieces: list[str]) -> bytes:
    return "".join(pieces).encode("utf-8", "surrogateescape")
