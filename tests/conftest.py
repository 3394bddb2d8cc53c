import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support import Sandbox  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_configure(config):
    if os.geteuid() == 0 and config.option.markexpr != "also_as_root":
        raise pytest.UsageError("these tests are for a user other than root; use tests/run")
    os.umask(0o022)


@pytest.fixture
def box(tmp_path):
    sandbox = Sandbox(tmp_path)
    yield sandbox
    sandbox.close()


@pytest.fixture(scope="module")
def shared_box(tmp_path_factory):
    """For tests that leave nothing behind, or clean up first."""
    sandbox = Sandbox(tmp_path_factory.mktemp("shared"))
    yield sandbox
    sandbox.close()
