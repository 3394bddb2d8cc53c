"""The table of options. The parser, the configuration's schema, the Python API, the completions
and the reference all derive from it.

It is on the path of `shadow run`, so it imports nothing heavy.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, cast, get_args, get_origin

from shadowsh.config import checks
from shadowsh.config.durations import seconds_of

if TYPE_CHECKING:
    from shadowsh.config.credentials import CredentialSetting
    from shadowsh.config.profile import Profile

DEFAULT_PROCESSES = 4096

_Value = TypeVar("_Value")


class Option(NamedTuple):
    """One option: its default, its help, and how it is parsed and checked."""

    default: Any
    help: str
    flag: str | None = None  # for an option of `run` and `shell`: its value's name, or ""
    short_flag: str = ""
    parse: Callable[[str], object] = str  # a value as it is typed; raises ValueError
    check: Callable[[Any], object] = str  # a value, or each of a list; raises ValueError
    widens: bool = False  # a run with it may do more than others, so it gets a cell of its own
    # Whether a project may set this value without being trusted, given the person's own.
    tightens: Callable[[Any, Any], bool] = lambda value, _own: value in ([], {})
    is_for_the_client: bool = False  # as a flag it is not sent to the supervisor
    is_path: bool = False  # as a flag it is relative to the current directory
    argument: str = ""  # its name in Python, if that is not its key
    key: str = ""
    type: Any = None

    @property
    def is_list(self) -> bool:
        return isinstance(self.default, tuple)

    @property
    def choices(self) -> tuple[str, ...]:
        types = (self.type, *get_args(self.type))
        return next((get_args(each) for each in types if get_origin(each) is Literal), ())

    @property
    def spelled(self) -> str:
        """Its long flag, such as --allow-host."""
        return f"--{self.key.replace('_', '-')}"


def _row(default: _Value, help: str, **more: Any) -> _Value:
    """A row of the table. To a type checker it is the option's value, which a Config holds."""
    return cast(_Value, Option(default, help, **more))


def _always(_value: object, _own: object) -> bool:
    return True


def _is_at_most(measure: Callable[[Any], float], otherwise: float) -> Callable[[Any, Any], bool]:
    """A `tightens` test for a limit: no higher than the person's own, or else `otherwise`."""
    return lambda value, own: measure(value) <= (otherwise if own is None else measure(own))


class Options:
    """One row for each option: its key, its type, and the rest."""

    allow_network: bool = _row(
        False, "TCP to any outside host", flag="", widens=True, tightens=lambda value, _: not value
    )
    allow_host: tuple[str, ...] = _row(
        (), "that host, *.NAME, localhost:PORT, a URL or a preset", flag="NAME[:PORT]",
        check=checks.host, widens=True,
    )  # fmt: skip
    deny_host: tuple[str, ...] = _row(
        (), "hosts that nothing can allow", check=checks.host, tightens=_always
    )
    credential: tuple[str, ...] = _row(
        (), "let it use that key at that host, holding only a stand-in",
        flag="VARIABLE@HOST[:PORT]", check=checks.credential, widens=True,
    )  # fmt: skip
    credentials: "dict[str, CredentialSetting]" = _row(
        {}, "credentials with a command or rules, as [credentials.VARIABLE]"
    )
    ask: bool = _row(
        False, "let a blocked connection wait for your answer", flag="", widens=True,
        tightens=lambda value, _: not value,
    )  # fmt: skip
    publish: tuple[int, ...] = _row(
        (), "let the host reach that port of the jail", flag="PORT", parse=checks.published_port,
        check=checks.between(1, 65535), widens=True,
    )  # fmt: skip
    expose: tuple[str, ...] = _row(
        (), "show a hidden or masked path, read-only", flag="PATH", check=checks.text, widens=True,
        is_path=True,
    )  # fmt: skip
    also: tuple[str, ...] = _row(
        (), "stage that directory too, from now on", flag="DIR", check=checks.text, is_path=True
    )
    socket: tuple[str, ...] = _row(
        (), "let it connect to that Unix socket of the host", flag="PATH", check=checks.text,
        widens=True, is_path=True,
    )  # fmt: skip
    device: tuple[str, ...] = _row(
        (), "pass that device, or those that a pattern matches", flag="PATH", check=checks.text,
        widens=True, is_path=True,
    )  # fmt: skip
    nested: bool = _row(
        False, "let it start a sandbox of its own", flag="", widens=True,
        tightens=lambda value, _: not value,
    )  # fmt: skip
    mask: tuple[str, ...] = _row((), "more files to mask", check=checks.pattern, tightens=_always)
    unmask: tuple[str, ...] = _row(
        (), "variables of a masked .env that keep their values", check=checks.variable_pattern
    )
    env: tuple[str, ...] = _row(
        (), "pass a variable that would be dropped", flag="NAME[=VALUE]", check=checks.variable,
        widens=True, argument="pass_env",
    )  # fmt: skip
    timeout: float | str | None = _row(
        None, "end all that it started after this long, as in 30 or 5m", flag="TIME",
        parse=seconds_of, check=seconds_of, tightens=_is_at_most(seconds_of, float("inf")),
        is_for_the_client=True,
    )  # fmt: skip
    memory: int | str | None = _row(
        None, "limit its memory, as in 512M or 4G", flag="SIZE", check=checks.memory,
        tightens=_is_at_most(checks.size_of, float("inf")),
    )  # fmt: skip
    pids: int | None = _row(
        None, "limit its processes and threads", flag="N", parse=checks.whole_number,
        check=checks.between(1, 4_000_000), tightens=_is_at_most(int, DEFAULT_PROCESSES),
    )  # fmt: skip
    min_free_disk: int | str = _row(
        "1G", "the disk space that commands must leave free", check=checks.size_of,
        tightens=lambda value, own: checks.size_of(value) >= checks.size_of(own),
    )  # fmt: skip
    tty: bool = _row(False, "give it a terminal, even if the caller has none", flag="")
    agent: str | None = _row(
        None, "an agent profile, or none; by default from the command", flag="NAME"
    )
    second_ring: bool = _row(
        True, "run an agent's commands apart from the agent", tightens=lambda value, _: value
    )
    agents: "dict[str, Profile]" = _row({}, "agent profiles, as [agents.NAME]")
    backend: Literal["overlay", "copy"] | None = _row(
        None,
        "switches a session with nothing staged; by default automatic",
        flag="",
        is_for_the_client=True,
    )
    directory_renames: bool = _row(True, "let commands rename the project's directories")
    allow_missing: tuple[Literal["landlock"], ...] = _row((), "layers that the kernel may lack")
    quiet: bool = _row(False, "print no summary", flag="", short_flag="-q", is_for_the_client=True)
    prompt: Literal["command", "exit", "never"] = _row("command", "when the interactive shell asks")
    check: str | None = _row(
        None, "a shell command that must pass on what an apply would land", check=checks.command
    )
    ask_timeout: float | str = _row(
        60, "how long a question waits for your answer, as in 30 or 5m", check=seconds_of,
        tightens=_is_at_most(seconds_of, 0),
    )  # fmt: skip
    idle_minutes: float = _row(
        30, "how long an unused session keeps running", check=checks.between(1e-9, 1e6)
    )
    keep_days: float = _row(14, "how long history is kept", check=checks.between(0, 1e6))
    keep_size: int | str = _row("2G", "how much history a session keeps", check=checks.size_of)


OPTIONS: dict[str, Option] = {
    key: getattr(Options, key)._replace(key=key, type=type_)
    for key, type_ in Options.__annotations__.items()
}
RUN_OPTIONS = {key: row for key, row in OPTIONS.items() if row.flag is not None}
