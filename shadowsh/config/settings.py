"""The settings in force: the person's, the project's and a run's, with where each came from.

The project's file may have come with a clone. Until the person trusts its exact content, only
what tightens the policy counts.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from shadowsh import places
from shadowsh.config import schema as configs
from shadowsh.config.options import OPTIONS
from shadowsh.config.schema import Config, SettingError, Table
from shadowsh.errors import EXIT_USAGE, ShadowError
from shadowsh.linux.durable import write_file

PROJECT_FILE = ".shadowsh.toml"
TRUST_VERSION = 1


class Source(NamedTuple):
    """The settings that came from one place, such as a file or a run's flags."""

    name: str
    table: Table
    is_in_force: bool = True


class _Trust(msgspec.Struct):
    version: int
    project: bytes
    sha256: str


def _trust_file(project: str) -> str:
    name = hashlib.sha256(os.fsencode(project)).hexdigest()[:32]
    return f"{places.state_directory()}/trust/{name}.json"


def _trust_of(project: str, raw: bytes) -> _Trust:
    return _Trust(TRUST_VERSION, os.fsencode(project), hashlib.sha256(raw).hexdigest())


def _is_trusted(project: str, raw: bytes) -> bool:
    with suppress(msgspec.DecodeError):  # a missing or damaged record trusts nothing
        record = configs.read_file(_trust_file(project)) or b""
        return msgspec.json.decode(record, type=_Trust) == _trust_of(project, raw)
    return False


def was_ever_trusted(project: str) -> bool:
    """Whether the person has trusted any version of the project's file."""
    return os.path.exists(_trust_file(project))


def files_of(project: str) -> tuple[str, str, str]:
    """The files that settings depend on: the person's, the project's, and the trust record."""
    return places.config_file(), os.path.join(project, PROJECT_FILE), _trust_file(project)


def trust(project: str) -> Table | None:
    """Trust the project's file as it is now. Returns its settings, or None if there is no file."""
    _, path, record = files_of(project)
    if (raw := configs.read_file(path, follow=False)) is None:
        return None
    table = configs.parse_table(path, raw)
    os.makedirs(os.path.dirname(record), 0o700, exist_ok=True)
    write_file(record, msgspec.json.encode(_trust_of(project, raw)))
    return table


def merged(lower: Table, upper: Table) -> Table:
    """Combine two tables: lists add up, tables merge, and otherwise the upper one wins.

    A `command` is a list too, but of one program's arguments, so it is replaced.
    """
    result = dict(lower)
    for key, value in upper.items():
        if isinstance(value, list) and key != "command":
            value = [*result.get(key, ()), *value]
        elif isinstance(value, dict):
            value = merged(result.get(key, {}), value)
        result[key] = value
    return result


def _credential_lines(tables: Table) -> Iterator[str]:
    """Each credential in one line. A command's arguments are left out, as they may hold a key."""
    for variable, table in tables.items():
        parts = [f"{variable}@{','.join(table['hosts'])}"]
        if "command" in table:
            parts.append(f"from {table['command'][0]}")
        rules = (key for key in ("allow", "ask") if key in table)
        yield "; ".join([*parts, *(f"{key} {', '.join(table[key]) or 'nothing'}" for key in rules)])


class Settings:
    """The merged settings of several sources, of which a later one wins."""

    def __init__(self, sources: list[Source]) -> None:
        self.sources = sources
        self.table: Table = {}
        for source in sources:
            if source.is_in_force:
                self.table = merged(self.table, source.table)
        self.config = msgspec.convert(self.table, Config)

    @classmethod
    def load(cls, project: str) -> "Settings":
        """Read the person's file and the project's. If that is untrusted, it can only tighten."""
        own_path, path, _ = files_of(project)
        own = Source(own_path, configs.parse_table(own_path, configs.read_file(own_path)))
        if (raw := configs.read_file(path, follow=False)) is None:
            return cls([own])
        table = configs.parse_table(path, raw)
        if _is_trusted(project, raw):
            return cls([own, Source(path, table)])
        config = msgspec.convert(own.table, Config)
        safe = {
            k: value for k, value in table.items() if OPTIONS[k].tightens(value, getattr(config, k))
        }
        rest = {key: value for key, value in table.items() if key not in safe}
        # A later pattern wins. The project's go first, so that its "!" cannot undo the person's.
        masks = Source(path, {"mask": safe.pop("mask")} if "mask" in safe else {})
        return cls([masks, own, Source(path, safe), Source(path, rest, is_in_force=False)])

    def with_options(self, options: Table, name: str = "this run") -> "Settings":
        """These settings with a run's options on top. Raises ShadowError for a bad one."""
        try:
            configs.check_table(options)
        except SettingError as error:
            flag = f"--{error.key.replace('_', '-')}"
            raise ShadowError(f"{flag}: {error.why}", "shadow run --help", EXIT_USAGE) from None
        return Settings([*self.sources, Source(name, options)])

    @property
    def untrusted(self) -> list[str]:
        """The keys of the project's file that are not in force."""
        return [key for source in self.sources if not source.is_in_force for key in source.table]

    def explained(self) -> Iterator[dict[str, Any]]:
        """Each rule, with its source. The values of variables are left out."""
        defaults = msgspec.to_builtins(Config())
        for key in Config.__struct_fields__[1:]:
            found = [source for source in self.sources if key in source.table]
            in_force = [source for source in found if source.is_in_force]
            is_list = isinstance(defaults[key], tuple | list | dict)
            if not in_force and not is_list:
                yield {"key": key, "value": defaults[key], "source": "default", "in_force": True}
            for source in found:
                if source.is_in_force and not is_list and source is not in_force[-1]:
                    continue
                values = source.table[key] if is_list else [source.table[key]]
                if key == "credentials":
                    values = [*_credential_lines(source.table[key])]
                for value in values:
                    yield {
                        "key": key,
                        "value": value,
                        "source": source.name,
                        "in_force": source.is_in_force,
                    }
