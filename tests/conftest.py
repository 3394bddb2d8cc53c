import os
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support import Sandbox  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")

# The modules and tests that the quick run repeats on the copy backend. `--all` repeats the rest.
QUICK_ON_COPY = {
    "test_containment",
    "test_live_edits",
    "test_applies_roll_back_in_turn",
    "test_status_has_the_documented_form",
}


def pytest_configure(config):
    if os.geteuid() == 0 and config.option.markexpr != "also_as_root":
        raise pytest.UsageError("these tests are for a user other than root; use tests/run")
    os.umask(0o022)
    # The Python API runs in this process, and must not find the tester's own settings.
    config.add_cleanup((home := tempfile.TemporaryDirectory()).cleanup)
    os.environ["HOME"] = home.name
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        os.environ.pop(name, None)
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):  # as `nohup` and `&` leave them
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in [item for item in items if item.get_closest_marker("only_as_root")]:
        item.add_marker("also_as_root") if os.geteuid() == 0 else items.remove(item)


def pytest_generate_tests(metafunc):
    """All that depends on how the view is made runs on both backends."""
    if "backend" in metafunc.fixturenames:
        path = metafunc.definition.path
        is_twofold = path.stem == "test_containment" or (
            path.parent.name in ("changes", "guards", "operations", "view")
            and path.stem != "test_choose"
        )
        is_quick = {path.stem, metafunc.function.__name__} & QUICK_ON_COPY
        copy = pytest.param("copy", marks=() if is_quick else pytest.mark.long)
        backends = ["overlay", copy] if is_twofold else [""]
        metafunc.parametrize("backend", backends, scope="module", ids=lambda name: name or "auto")


@pytest.fixture
def box(tmp_path, backend):
    sandbox = Sandbox(tmp_path, backend=backend)
    yield sandbox
    sandbox.close()


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory, backend):
    """For tests that leave nothing behind, or clean up first."""
    sandbox = Sandbox(tmp_path_factory.mktemp("shared"), backend=backend)
    yield sandbox
    sandbox.close()
