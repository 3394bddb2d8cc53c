"""Adding an allowed host to the person's configuration, with its comments and layout kept."""

import codecs
import fcntl
import os
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress

from shadowsh.config.schema import parse_table, read_file
from shadowsh.errors import ShadowError
from shadowsh.linux.durable import put_in_place
from shadowsh.linux.tree import closing
from shadowsh.places import within_any
from shadowsh.text.quoting import quote

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_NEW_MODE = 0o600


def _with_host(raw: bytes, host: str) -> bytes:
    import tomlkit

    mark = next(filter(raw.startswith, _MARKS), b"")
    encoding = _MARKS.get(mark, "utf-8")
    text = raw[len(mark) :].decode(encoding)
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    document.setdefault("allow_host", tomlkit.array()).append(host)
    return mark + document.as_string().replace("\n", "\r\n" if "\r\n" in text else "\n").encode(
        encoding
    )


def _replace(path: str, data: bytes, mode: int) -> None:
    descriptor, written = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".config-")
    try:
        with open(descriptor, "wb") as file:
            os.fchmod(descriptor, mode)
            file.write(data)
        put_in_place(written, path)
    finally:
        with suppress(FileNotFoundError):  # it is in place
            os.unlink(written)


def add_allowed_host(path: str, host: str, projects: Iterable[str]) -> None:
    """Add a host to `allow_host` in that file, or in what it links to, unless that is in one of the
    `projects`. Raises ShadowError or OSError, and then the file is as it was."""
    real = os.path.realpath(path)

    def refusal(why: str) -> ShadowError:
        hint = f"allow it for the session, or add {host} to allow_host yourself"
        return ShadowError(f"cannot write {quote(real)}: {why}", hint)

    if within_any(real, list(projects)):
        raise refusal("it is part of the project")
    os.makedirs(os.path.dirname(real), 0o700, exist_ok=True)
    with closing(os.open(os.path.dirname(real), os.O_RDONLY | os.O_DIRECTORY)) as directory:
        fcntl.flock(directory, fcntl.LOCK_EX)  # another session may be adding one
        raw = read_file(real)
        table = parse_table(real, raw)
        if host in (hosts := table.get("allow_host", [])):
            return
        mode = _NEW_MODE if raw is None else stat.S_IMODE(os.stat(real).st_mode)
        if not mode & stat.S_IWUSR:
            raise refusal("it is read-only")
        edited = _with_host(raw or b"", host)
        if parse_table(real, edited) != table | {"allow_host": [*hosts, host]}:
            raise refusal("that would change another setting")
        _replace(real, edited, mode)
