"""The kinds of frame that clients, the supervisor and cells exchange. See launcher/wire.h."""

from shadowsh.errors import ShadowError

READY = b"ready"  # what a new supervisor prints once it listens


class Kind:
    """The number that says what a frame is. The comments say what it carries."""

    RUN = 1  # a request (protocol/request.py), with the command's descriptors
    CALL = 2  # first the version and the project; then requests of protocol/verbs.py
    STOP = 3  # the one frame that every version understands
    SIGNAL = 4
    WHERE = 5  # a request from an agent's cell, to which the answer is ACCEPTED or STAY
    ACCEPTED = 10  # sent before anything is done, so that until then a client may try again
    EXITED = 11  # a wait status
    STOPPED = 12  # a signal
    FAILED = 13  # a message, and a hint on a line of its own
    NOTICE = 14  # a line for stderr
    STARTED = 15  # a pid
    HANDLES = 16  # descriptors: a new cell's, or a terminal's master, with its output so far
    TIMED_OUT = 17
    HELD = 18  # as FAILED, for a conflict
    REPLY = 19  # JSON
    PROGRESS = 20  # two numbers: done, and in all; then a word for what is being done
    STAY = 21  # run the real shell in the agent's cell; with a variable to set, or nothing
    EVENT = 22  # as REPLY, but unasked, after verbs.Subscribe
    NEEDS_TERMINAL = 23  # in the place of ACCEPTED: the settings want `run --tty`
    OUTPUT = 24  # all that a brief command wrote to its terminal, filtered
    TAKE_OVER = 25  # the command is not brief, and HANDLES follows
    SUMMARY = 26  # after the end: the columns of stderr, or 0; and in reply, the text for it


def encode_error(error: ShadowError) -> bytes:
    """The payload of a FAILED or HELD frame."""
    return str(error).encode("utf-8", "backslashreplace")


def decode_error(payload: bytes, exit_code: int = 1) -> ShadowError:
    """The reverse of `encode_error`."""
    message, _, hint = payload.decode("utf-8", "replace").partition("\nhint: ")
    return ShadowError(message, hint, exit_code)


def exit_code_of(status: int) -> int:
    """Turn a wait status into the exit code that bash would report."""
    return 128 + (status & 0x7F) if status & 0x7F else status >> 8 & 0xFF
