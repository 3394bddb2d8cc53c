"""Credentials in each way of running a command, and after a crash."""

import os
import signal

import pytest
from credentials.keyed import KEY, found_in_state
from credentials.test_values import FETCH, TABLE, proxies_of

from mcp_server.editor import connected
from support import wait_until, write_files

OPTION = ["--credential", "TOKEN@api.test"]
EXPORTS = f"export TOKEN='{KEY}' CURL_CA_BUNDLE=~/company-ca.pem\n"
START_UP = {
    ".bashrc": EXPORTS,
    ".zshrc": EXPORTS,
    ".config/fish/config.fish": f"set -gx TOKEN {KEY}\nset -gx CURL_CA_BUNDLE ~/company-ca.pem\n",
}


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_start_up_files_keep_the_stand_in_and_the_bundle(box, world, shell):
    write_files(box.home, START_UP)
    box.env["TOKEN"] = KEY
    assert box.shadow("run", *OPTION, "--", shell, "-ic", FETCH).stdout == "served"
    without = box.shadow("run", "--", shell, "-ic", "echo $TOKEN $CURL_CA_BUNDLE").stdout
    assert without == f"shadowsh-redacted {box.home}/company-ca.pem\n"


def test_an_interactive_shell_has_it(box, world):
    write_files(box.home, {".bashrc": "PS1='mine> '"})
    with box.screen("shadow", "shell", *OPTION, env={"TOKEN": KEY}) as screen:
        screen.wait_for("mine>")
        screen.press(f"{FETCH}\r", "served")
    assert world.keys == {KEY}


def test_attempts_have_it_and_the_winners_dotenv_edit_lands(box, world):
    box.write({".env": f"TOKEN={KEY}\n"})
    box.shadow("attempt", "-n", "2", *OPTION, "--", "sh", "-c", f"{FETCH} && echo A=1 >> .env")
    assert [each["key"] for each in world.heard] == [KEY, KEY]
    assert found_in_state(box) == []
    name = max(each["session"] for each in box.json("sessions")["sessions"] if each["staged"])
    box.apply("--session", name, "--all", "--include-sensitive")
    assert box.read(".env") == f"TOKEN={KEY}\nA=1\n"


def test_a_fork_can_apply_an_edit_beside_a_stand_in(box):
    box.write({".env": f"TOKEN={KEY}\nPORT=1\n"})
    box.shadow("run", *OPTION, "--", "sed", "-i", "s/PORT=1/PORT=2/", ".env")
    box.shadow("fork", "other")
    box.apply("--session", "other", "--all", "--include-sensitive")
    assert box.read(".env") == f"TOKEN={KEY}\nPORT=2\n"


def test_the_mcp_server_has_it(box):
    with connected(box, *OPTION, env={"TOKEN": KEY}) as editor:
        assert editor.run("echo $TOKEN").startswith("shadowsh-redacted-")


def test_it_works_again_after_the_proxy_or_the_supervisor_is_killed(box, world):
    box.env["TOKEN"] = KEY
    box.configure(TABLE)
    box.jail(FETCH)
    (proxy,) = proxies_of(box)
    os.kill(proxy, signal.SIGKILL)
    wait_until(lambda: not proxies_of(box))
    assert box.jail(FETCH).stdout == "served"
    box.kill_supervisor()
    assert box.jail(FETCH).stdout == "served"
