"""Where a value comes from, and when a setting counts."""

import json
import subprocess

import pytest
from credentials.keyed import KEY, found_in_state

from agents.test_rings import executable
from support import assert_cause_and_hint, processes_with, write_files

FETCH = 'curl -sSf -H "X-Api-Key: $TOKEN" https://api.test/page'
TABLE = '[credentials.TOKEN]\nhosts = ["api.test"]\n'


def proxies_of(box):
    children = subprocess.run(["pgrep", "-P", str(box.session["pid"])], capture_output=True).stdout
    return set(map(int, children.split())) & set(processes_with("shadowsh.proxy.process"))


def with_flag(box, script, **options):
    return box.shadow("run", "--credential", "TOKEN@api.test", "--", "sh", "-c", script, **options)


def test_the_command_comes_first_then_the_variable_then_the_dotenv_file(box, world):
    world.accept("from-command", "from-variable", "from-dotenv")
    box.write({".env": "export TOKEN='from-dotenv' # mine\n"})
    box.configure(TABLE)
    box.jail(FETCH)
    box.jail(FETCH, env={"TOKEN": "from-variable"})
    box.configure(TABLE + 'command = ["printf", "from-%s\\n", "command"]')
    box.jail(FETCH, env={"TOKEN": "from-variable"})
    assert [each["key"] for each in world.heard] == ["from-dotenv", "from-variable", "from-command"]


def test_a_command_runs_once_on_the_host_and_never_from_the_project(box, world):
    executable(box.project / "bin/token", "#!/bin/sh\necho planted")
    executable(box.home / "tools/token", f"#!/bin/sh\npwd >> ~/ran; cat {world.directory}/keys")
    box.env["PATH"] = f"bin:{box.project}/bin:{box.env['PATH']}:{box.home}/tools"
    assert box.host("token").stdout == "planted\n"
    box.configure(TABLE + 'command = ["token"]')
    assert box.jail(FETCH).stdout == box.jail(FETCH).stdout == "served"
    assert (box.home / "ran").read_text() == "/\n"
    assert found_in_state(box) == []
    for program in ("bin/token", f"{box.project}/bin/token"):
        box.configure(f'{TABLE}command = ["{program}"]')
        assert_cause_and_hint(with_flag(box, "true", code=125), "outside the project")


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("", "is not set"),
        ('command = ["sh", "-c", "echo log in first >&2; exit 4"]', "exit code 4: log in first"),
        ('command = ["printf", "one\\ntwo"]', "one line"),
    ],
)
def test_a_missing_value_stops_a_run_that_asks_for_it_and_no_other(box, more, words):
    box.configure(TABLE + more)
    assert_cause_and_hint(with_flag(box, "touch ran", code=125), "TOKEN", words)
    assert words in box.jail("test ! -e ran").stderr
    assert box.jail("true").stderr == ""
    assert words in box.jail('test "$TOKEN"', code=1).stderr


def test_a_value_that_the_callers_shell_expanded_reaches_neither_jail_nor_log(box):
    said = with_flag(box, f"echo {KEY} $TOKEN", env={"TOKEN": KEY}).stdout.split()
    assert said[0] == said[1] != KEY
    box.shadow("stop")
    assert found_in_state(box) == []


def test_a_stand_in_lasts_and_is_of_no_use_without_the_credential(box, world):
    box.env["TOKEN"] = KEY
    stand_in = with_flag(box, "echo $TOKEN").stdout.strip()
    box.shadow("stop")
    fetch = f"TOKEN={stand_in}; {FETCH}"
    assert with_flag(box, fetch).stdout == "served"
    world.forget()
    box.shadow("run", "--allow-host", "api.test", "--", "sh", "-c", fetch, code=22)
    assert world.keys == {stand_in}


def test_a_running_job_loses_a_credential_that_is_taken_away(box, world):
    box.env["TOKEN"] = KEY
    box.configure('allow_host = ["api.test"]\n' + TABLE)
    with box.job(f"{FETCH}; echo; read; {FETCH}; echo $?") as job:
        assert world.keys == {KEY}
        world.forget()
        box.configure('allow_host = ["api.test"]\n')
        assert job.communicate("\n")[0] == "22\n"
    assert world.keys and KEY not in world.keys


def test_a_project_needs_trust_and_status_lists_credentials(box, world):
    box.env["TOKEN"] = KEY
    box.write({".shadowsh.toml": f'credential = ["TOKEN@other.test"]\n{TABLE}allow = ["GET *"]'})

    def listed():
        rules = box.json("status", "--policy")["policy"]
        return {r["value"]: r["in_force"] for r in rules if r["key"].startswith("credential")}

    lines = ["TOKEN@other.test", "TOKEN@api.test; allow GET *"]
    box.jail(FETCH, code=6)
    assert listed() == dict.fromkeys(lines, False)
    box.shadow("trust")
    assert box.jail(FETCH).stdout == "served"
    assert listed() == dict.fromkeys(lines, True)
    assert KEY not in json.dumps(box.json("log"))


def test_the_proxy_runs_only_in_a_session_that_has_a_credential(box):
    assert box.jail("echo $SSL_CERT_FILE", env={"TOKEN": KEY}).stdout == "\n"
    assert not proxies_of(box)
    with_flag(box, "true", env={"TOKEN": KEY})
    assert proxies_of(box)


def test_dotenv_files_that_disagree_are_an_error(box):
    write_files(box.project, {"a/.env": "TOKEN=made-up-one\n", "b/.env": "TOKEN=made-up-two\n"})
    assert_cause_and_hint(with_flag(box, "true", code=125), "a/.env", "b/.env")
