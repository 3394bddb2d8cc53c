import pytest

from mcp_server.editor import connected


@pytest.fixture(scope="module")
def editor(shared_box):
    """One server for a whole module, since it is slow to start."""
    with connected(shared_box) as editor:
        yield editor
