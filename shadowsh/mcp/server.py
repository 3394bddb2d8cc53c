"""The MCP server: each tool as a model sees it, and how its call is carried out."""

import inspect
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Annotated, TypeVar

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent, ToolAnnotations
from pydantic import Field

from shadowsh import __version__
from shadowsh.errors import ShadowError, explain
from shadowsh.mcp import filetools, staged
from shadowsh.mcp.commands import USUAL_SECONDS, ShellCommand
from shadowsh.mcp.fileaccess import FileAccess, JailedFile
from shadowsh.mcp.jail import Jail
from shadowsh.mcp.known import KnownFiles
from shadowsh.mcp.output import capped
from shadowsh.text.quoting import quote

_INSTRUCTIONS = """\
These tools work in a jail, on a copy-on-write view of the project in {project}. \
What you change is staged: only the user can apply it to the real files. \
Your other tools do not see staged changes, so use these for all reading, searching, editing and \
running. Secrets are masked. The network is blocked, except for hosts that the user allows."""
_JOBS_END = " Here a background job ends with the command that started it."

_Result = TypeVar("_Result")
_Path = Annotated[str, Field(description="Absolute, or relative to the project's root")]
_LineNumber = Annotated[int, Field(ge=1, le=1 << 40)]
_Seconds = Annotated[
    float, Field(gt=0, le=86_400, description=f"In seconds; usually {USUAL_SECONDS} if left out")
]


async def _in_thread(task: Callable[[], _Result], *, must_finish: bool = False) -> _Result:
    """Do blocking work, and give its failure to the model. Cancelling waits if it `must_finish`."""
    # The shared limiter also serves the reading of stdin, which long commands must not hold up.
    limiter = anyio.CapacityLimiter(1)
    try:
        return await anyio.to_thread.run_sync(
            task, abandon_on_cancel=not must_finish, limiter=limiter
        )
    except (ShadowError, OSError) as error:
        failure = explain("finish", error) if isinstance(error, OSError) else error
        raise ToolError(capped(str(failure))) from None


class Tools:
    """Each public method is a tool, and its docstring is what the model reads."""

    def __init__(self, jail: Jail) -> None:
        self._jail, self._known = jail, KnownFiles()
        self._writing = anyio.Lock()  # so that overlapping edits of one file all land

    async def run(self, command: str, timeout: _Seconds | None = None) -> CallToolResult:
        """Run a shell command in the jail. Each call is a new shell in the project's root, with no
        input. Returns stdout and stderr together, what changed or was blocked, and the exit code.
        Start a server with `&`, and redirect its output to a file in /tmp."""
        self._known.note_other_look()
        process = await _in_thread(partial(ShellCommand, self._jail, command, timeout))
        try:
            text, code = await _in_thread(process.report)
        finally:
            process.cancel()
        return CallToolResult(content=[TextContent(type="text", text=text)], is_error=code != 0)

    def _on_file(self, tool: str, path: str, use: Callable[[JailedFile], str]) -> str:
        access = FileAccess(self._jail, tool, path, use)
        answer = access.answer()
        if access.file:
            self._known.note_written(access.file)
        return answer

    async def _change(self, tool: str, path: str, use: Callable[[JailedFile], str]) -> str:
        async with self._writing:
            return await _in_thread(partial(self._on_file, tool, path, use), must_finish=True)

    async def read_file(
        self, path: _Path, first_line: _LineNumber = 1, line_count: _LineNumber | None = None
    ) -> str:
        """Read a text file of the project, with the staged changes. A long one comes in parts."""
        use = partial(filetools.read, self._known, path, first_line, line_count)
        return await _in_thread(partial(self._on_file, "read_file", path, use))

    async def write_file(self, path: _Path, content: str) -> str:
        """Create a text file and its directories, or replace its content. An existing file keeps
        its mode, its encoding and its CRLF line ends. If it has changed since you read it, read it
        again first."""
        use = partial(filetools.write, self._known, path, content)
        return await self._change("write_file", path, use)

    async def edit_file(self, path: _Path, old: str, new: str) -> str:
        """Replace the text `old` with `new` in a file. `old` must occur exactly once."""
        return await self._change("edit_file", path, partial(filetools.edit, path, old, new))

    async def status(self) -> str:
        """List the staged changes, commits and pushes."""
        return await _in_thread(partial(staged.status, self._jail))

    async def diff(self, paths: list[_Path] | None = None) -> str:
        """Show the staged changes as a patch: all of them, or those in some paths."""
        self._known.note_other_look()
        return await _in_thread(partial(staged.diff, self._jail, paths))

    async def checkpoint(self, name: str) -> str:
        """Save the whole staged state under a name, so that `restore` can return to it."""
        return await _in_thread(partial(staged.checkpoint, self._jail, name))

    async def restore(self, name: str) -> str:
        """Put the staged state back to a checkpoint. The user's own edits stay."""
        answer = await _in_thread(partial(staged.restore, self._jail, name))
        self._known.note_restore()
        return answer


def _build_server(jail: Jail) -> MCPServer[None]:
    instructions = _INSTRUCTIONS.format(project=quote(jail.location.project))
    if jail.ends_jobs:
        instructions += _JOBS_END
    server = MCPServer[None](
        "shadow", instructions=instructions, version=__version__, log_level="WARNING"
    )

    def add(*methods: Callable[..., Awaitable[object]], is_read_only: bool) -> None:
        for method in methods:
            server.add_tool(
                method,
                description=" ".join((inspect.getdoc(method) or "").split()),
                annotations=ToolAnnotations(read_only_hint=is_read_only),
                structured_output=False,
            )

    tools = Tools(jail)
    add(tools.run, tools.write_file, tools.edit_file, is_read_only=False)
    add(tools.read_file, tools.status, tools.diff, is_read_only=True)
    add(tools.checkpoint, tools.restore, is_read_only=False)
    return server


def serve(jail: Jail) -> None:
    """Answer on stdin and stdout until the client goes."""
    try:
        _build_server(jail).run("stdio")
    except* ConnectionError:  # it went without waiting for an answer
        pass
