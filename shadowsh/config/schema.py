"""Checking a table of settings against the options, and reading one from a file."""

import codecs
import errno
import os
import re
import stat
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, get_type_hints

import msgspec

from shadowsh.config.credentials import CredentialSetting, check_setting, check_variable
from shadowsh.config.options import OPTIONS, Option, Options
from shadowsh.config.profile import Profile, check_patterns
from shadowsh.errors import ShadowError, explain
from shadowsh.text.quoting import printable, quote

VERSION = 1
MAX_SIZE = 1 << 20

Table = dict[str, Any]


if TYPE_CHECKING:

    class Config(Options, msgspec.Struct):
        """A value for each option."""

        def __init__(self, **values: Any) -> None: ...

else:
    _TABLES = {"Profile": Profile, "CredentialSetting": CredentialSetting}
    _TYPES = get_type_hints(Options, localns=_TABLES)
    _FIELDS = [(key, _TYPES[key], row.default) for key, row in OPTIONS.items()]
    Config = msgspec.defstruct(
        "Config", [("version", int, VERSION), *_FIELDS], frozen=True, forbid_unknown_fields=True
    )


def nearest(word: str, known: Iterable[str]) -> str:
    """The known word that is most like `word`, for a "did you mean" hint."""
    import difflib

    return difflib.get_close_matches(word[:100], list(known), n=1, cutoff=0)[0]


class SettingError(ValueError):
    """A setting with an unknown key or a bad value."""

    def __init__(self, key: str, why: object, hint: str = "") -> None:
        self.key, self.why, self.hint = key, printable(str(why)[:500].encode()), hint


def _check_keys(table: Table, known: tuple[str, ...], prefix: str = "") -> None:
    for key in sorted(table.keys() - known):
        hint = f"did you mean {nearest(key, known)}?"
        raise SettingError(prefix + quote(key[:100]), "there is no such key", hint)


def _check_credential(variable: str, table: object) -> None:
    key = "credentials"
    try:
        check_variable(variable)
        key += f".{variable}"
        if isinstance(table, dict):
            _check_keys(table, CredentialSetting.__struct_fields__, f"{key}.")
        check_setting(msgspec.convert(table, CredentialSetting))
    except SettingError:
        raise
    except (msgspec.ValidationError, ValueError) as error:
        raise SettingError(key, str(error).replace("`$.", "`").replace(" | null", "")) from None


def check_table(table: Table) -> Config:
    """Check each key and value, and return the table as a Config. Raises SettingError."""
    _check_keys(table, Config.__struct_fields__)
    agents = table.get("agents")
    for name, profile in agents.items() if isinstance(agents, dict) else ():
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name) or name == "none":
            raise SettingError(f"agents.{quote(name)}", "use small letters, digits and dashes")
        if isinstance(profile, dict):
            _check_keys(profile, Profile.__struct_fields__, f"agents.{name}.")
    if isinstance(credentials := table.get("credentials"), dict):
        for variable, setting in credentials.items():
            _check_credential(variable, setting)
    for key, value in table.items():
        row = OPTIONS.get(key, Option(VERSION, "the format's version"))
        for each in value if isinstance(value, list) else [value]:
            if row.choices and each not in row.choices:
                hint = f'did you mean "{nearest(str(each), row.choices)}"?'
                raise SettingError(key, f"it takes {' or '.join(row.choices)}", hint)
        try:
            for profile in msgspec.convert({key: value}, Config).agents.values():
                check_patterns(profile)
            for each in value if isinstance(value, list) else [value]:
                row.check(each)
        except (msgspec.ValidationError, ValueError) as error:
            why = str(error).removesuffix(f" - at `$.{key}`").replace("`$.", "`")
            raise SettingError(key, why.replace(" | null", "")) from None
    return msgspec.convert(table, Config)


def _invalid(path: str, why: object, hint: str = "") -> ShadowError:
    return ShadowError(f"cannot read {quote(path)}: {why}", hint or "correct it, or move it away")


def read_file(path: str, *, follow: bool = True) -> bytes | None:
    """The bytes of a config file, or None if it is missing. Raises ShadowError if unusable."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise _invalid(path, "it is a symlink") from None
        raise explain("read the configuration", error) from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise _invalid(path, "it is not a regular file")
    with open(descriptor, "rb") as file:
        raw = file.read(MAX_SIZE + 1)
    if len(raw) > MAX_SIZE:
        raise _invalid(path, "it is larger than 1 MiB")
    return raw


def parse_table(path: str, raw: bytes | None) -> Table:
    """Parse and check the TOML of a config file. `path` is for error messages."""
    if not raw:
        return {}
    import tomllib

    try:
        is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        table = tomllib.loads(raw.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except UnicodeDecodeError:
        raise _invalid(path, "it is not UTF-8 text", "save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise _invalid(path, error) from None
    if (version := table.pop("version", VERSION)) != VERSION:
        raise _invalid(
            path,
            f"it has version {version!r}, and this shadowsh reads version {VERSION}",
            f"upgrade shadowsh, or write: version = {VERSION}",
        )
    try:
        check_table(table)
    except SettingError as error:
        raise _invalid(path, f"{error.key}: {error.why}", error.hint) from None
    return table


def load_config(path: str) -> Config:
    return msgspec.convert(parse_table(path, read_file(path)), Config)
