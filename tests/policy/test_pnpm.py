"""pnpm uses one store in the jail and outside."""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import make_npm_package, snapshot, write_files


@pytest.fixture(autouse=True)
def with_pnpm(box):
    program = os.environ.get("SHADOWSH_TEST_PNPM") or shutil.which("pnpm")
    assert program, "these tests need pnpm 12, which tests/run installs"
    box.env["PATH"] += f":{os.path.dirname(program)}"
    box.env["pnpm_config_update_notifier"] = "false"
    box.write({"package.json": '{"name": "app", "version": "1.0.0"}'})


@pytest.fixture
def registry(box):
    """It has two packages, and the jail cannot reach it."""
    (directory := box.root / "registry").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        for name in ("one", "two"):
            make_npm_package(directory, name, url)
        box.write({".npmrc": f"registry={url}/\n"})
        threading.Thread(target=server.serve_forever).start()
        yield
        server.shutdown()


@pytest.mark.parametrize("moved_by", ["", "PNPM_HOME", "XDG_DATA_HOME", "settings"])
def test_a_package_comes_from_the_warm_store_and_works_outside(box, registry, moved_by):
    if moved_by == "settings":
        box.env["XDG_CONFIG_HOME"] = f"{box.home}/settings"
        write_files(box.home, {"settings/pnpm/config.yaml": "storeDir: '~/my store' # here\n"})
    elif moved_by:
        box.env[moved_by] = f"{box.root}/data"
    box.host("pnpm add one two && pnpm remove two")
    store = box.host("pnpm store path").stdout.strip()
    before = snapshot(store)
    assert box.jail("pnpm add --offline two > /dev/null && node -r one -r two -e ''").stdout == (
        "one\ntwo\n"
    )
    assert snapshot(store) == before
    box.apply()
    box.host("pnpm remove one && node -r two -e ''")


def test_a_first_store_is_not_made_in_the_project(box):
    assert box.jail("pnpm store path").stdout == box.host("pnpm store path").stdout


def test_the_projects_own_setting_wins(box):
    box.write({"pnpm-workspace.yaml": "storeDir: own\n"})
    assert box.jail("pnpm store path").stdout.startswith(f"{box.project}/own/")


def test_a_setting_cannot_make_a_store_of_any_directory(box):
    write_files(box.home, {"private/file": "", ".config/pnpm/config.yaml": "storeDir: ~/private"})
    box.host("test -e ~/private/file")
    box.jail("test -e ~/private/file", code=1)
