"""The person's configuration file."""

import codecs
import tomllib
from typing import Annotated, Literal

import msgspec

from shadowsh.errors import ShadowError, explain
from shadowsh.quoting import quote

VERSION = 1
MAX_SIZE = 1 << 20

AbsolutePath = Annotated[str, msgspec.Meta(pattern=r"^(/|~/)[^\x00]*$")]


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    version: int = VERSION
    idle_minutes: Annotated[float, msgspec.Meta(gt=0, le=1e6)] = 30
    keep_days: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 14
    directory_renames: bool = True
    prompt: Literal["command", "exit", "never"] = "command"
    env: tuple[str, ...] = ()
    expose: tuple[AbsolutePath, ...] = ()


def _decode(raw: bytes) -> str:
    utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return raw.decode("utf-16" if utf16 else "utf-8-sig")


def load_config(path: str) -> Config:
    def invalid(why: object, hint: str = "correct the file, or move it away") -> ShadowError:
        return ShadowError(f"cannot read {quote(path)}: {why}", hint)

    try:
        with open(path, "rb") as file:
            raw = file.read(MAX_SIZE + 1)
    except (FileNotFoundError, NotADirectoryError):
        return Config()
    except OSError as error:
        raise explain("read the configuration", error) from None
    if len(raw) > MAX_SIZE:
        raise invalid("it is larger than 1 MiB")

    try:
        table = tomllib.loads(_decode(raw))
    except UnicodeDecodeError:
        raise invalid("it is not UTF-8 text", "save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise invalid(error) from None

    version = table.get("version", VERSION)
    if version != VERSION:
        raise invalid(
            f"it has version {version!r}, and this shadowsh reads version {VERSION}",
            f"upgrade shadowsh, or write: version = {VERSION}",
        )
    known = Config.__struct_fields__
    for key in table.keys() - known:
        raise invalid(f"unknown key {quote(key)}", f"the keys are: {', '.join(known)}")
    try:
        return msgspec.convert(table, Config)
    except msgspec.ValidationError as error:
        raise invalid(str(error).replace("`$.", "`")) from None
