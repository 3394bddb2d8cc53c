"""The official MCP client, connected to `shadow mcp` as an editor would be."""

from contextlib import contextmanager

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, stdio_client

from support import PATIENCE


class Editor:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def start(self, tool, **arguments):
        """Returns a future of the result, which can be cancelled."""
        return self.portal.start_task_soon(self.client.call_tool, tool, arguments)

    def call(self, tool, *, fails=False, **arguments):
        result = self.start(tool, **arguments).result(PATIENCE)
        (content,) = result.content
        assert result.is_error == fails, content.text
        return content.text

    def refusal(self, tool, **arguments):
        text = self.call(tool, fails=True, **arguments)
        assert "\nhint: " in text
        return text

    def run(self, command, **more):
        return self.call("run", command=command, **more)


@contextmanager
def connected(box, *options, cwd=None, env=None):
    server = StdioServerParameters(
        command=str(box.scripts / "shadow"),
        args=["mcp", *map(str, options)],
        cwd=cwd or box.project,
        env=box.env | (env or {}),
    )
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(stdio_client(server))) as client,
    ):
        yield Editor(portal, client)
