"""A setting works as people write it, also in a jail that is running, or says why not."""

import socket
from contextlib import suppress

import pytest

from shadowsh.config.durations import seconds_of
from shadowsh.config.hosts import parse_rules

from support import PYTHON, assert_cause_and_hint, wait_until, write_files

JOB = "sleep 100 > /dev/null 2>&1 &"


@pytest.mark.parametrize(
    "entry",
    [
        *(
            "conf/own.yml",
            "./conf/own.yml",
            "/conf/own.yml",
            "own.yml",
            "conf/",
            "./conf",
            "**/own*",
        ),
        *("~/project/conf/own.yml", "$HOME/project/conf/*.yml", "{project}/conf/own.yml"),
        *("../project/conf//own.yml", "conf\\own.yml", "Conf/Own.YML", " conf/own.yml "),
        *(
            "~/link-to-project/conf/own.yml",
            "link-to-conf/own.yml",
            "link-to-own",
            "{a,conf}/own.yml",
            "{a,conf}/{b,own}.{c,{yaml,yml}}",
        ),
    ],
)
def test_a_mask_in_any_spelling_hides_the_file_until_it_is_taken_out(shared_box, entry):
    box = shared_box
    box.write({"conf/own.yml": "hush", "other": "plain"})
    box.host("ln -sfn conf link-to-conf; ln -sf conf/own.yml link-to-own")
    box.host("ln -sfn project ~/link-to-project")
    box.configure(f"mask = ['{entry.replace('{project}', str(box.project))}']")
    assert box.jail("touch staged; grep -h hush conf/own.yml; cat other").stdout == "plain"
    box.configure("")
    assert box.jail("cat conf/own.yml").stdout == "hush"


def test_a_listed_file_is_masked_whatever_its_name_and_content(box):
    box.write({"app/[id]/own": "hush", "notes.key": "a hush b", "node_modules/a/b": "hush"})
    box.configure('mask = ["app/[id]/own", "notes.key", "node_modules/a"]')
    box.jail("grep -r hush .", code=1)


def test_an_untrusted_exception_lifts_only_the_projects_own_masks(box):
    box.write(dict.fromkeys(["conf/a", "conf/README", "mine"], "hush"))
    box.configure('mask = ["mine"]')
    box.write({".shadowsh.toml": 'mask = ["conf/*", "!conf/README", "!mine"]'})
    assert box.jail("grep -rl hush .").stdout == "./conf/README\n"


def test_a_mask_on_a_tracked_file_says_why_it_cannot_work(box):
    box.write({"own": "in git\n"})
    box.commit_all()
    box.configure('mask = ["own"]')
    first, second = box.jail("git status --short"), box.jail("true")
    assert "own: git tracks it" in first.stderr and first.stdout == second.stderr == ""
    for arguments in (["run", "--", "true"], ["status", "--policy"]):
        assert "own: git tracks it" in box.shadow(*arguments).stderr
    box.host("echo hush >> own")
    assert box.jail("cat own").stdout.startswith("in git\nshadowsh-redacted")


def test_a_new_mask_reaches_a_background_job(box):
    box.write({"own": "hush"})
    box.jail("(while grep -q hush own; do sleep 0.05; done; touch masked) > /dev/null 2>&1 &")
    box.configure('mask = ["own"]')
    wait_until(lambda: "masked" in box.changes())


def test_an_open_shell_takes_up_what_it_can_and_is_told_of_the_rest(box):
    box.write({"own": "hush\n", ".env": "A=hush\n"})
    with box.screen("shadow", "shell", size=(40, 120)) as screen:
        screen.wait_for(r"\$$")
        screen.press("cat own\r", r"\nhush\n.*\$$")
        box.configure('mask = ["own"]\nenv = ["B=1"]\nunmask = ["A"]\nprompt = "never"')
        screen.press("cat own; touch new\r", r"masked in the jail\n.*new\n.*staged\n.*\$$")
        assert "env counts only in a new shell" in screen.text
        screen.press("cat .env\r", r"\nA=hush\n")


@pytest.mark.parametrize("later", ["", "deny_host = ['localhost:{port}']\n{first}", "a mistake"])
def test_a_job_loses_a_host_at_its_next_connection(box, later):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        box.configure(first := f"allow_host = ['localhost:{port}']")
        attempt = f"(echo a >&3; read <&3) 3<> /dev/tcp/127.0.0.1/{port}"
        script = f"{attempt}; echo ready; read; {attempt}; echo $?"
        with box.started("shadowsh", "-c", script, stdin=-1) as job:
            with server.accept()[0] as connection:
                connection.sendall(b"b\n")
                assert job.stdout.readline() == "ready\n"
            box.configure(later.format(port=port, first=first))
            assert job.communicate("\n")[0] not in ("0\n", "")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_an_open_connection_and_a_published_port_end_with_their_settings(box):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        published = spare.getsockname()[1]
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        box.configure(f"allow_host = ['localhost:{port}']\npublish = [{published}]")
        box.jail(f"(exec 3<> /dev/tcp/127.0.0.1/{port}; echo a >&3; {JOB}) > /dev/null 2>&1")
        with server.accept()[0] as connection:
            connection.settimeout(60)
            assert connection.recv(9) == b"a\n"
            socket.create_connection(("127.0.0.1", published)).close()
            box.configure("")
            with suppress(ConnectionResetError):  # it ends either way
                assert connection.recv(9) == b""

    def is_refused():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", published)) != 0

    wait_until(is_refused)


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        *(("PyPI", "pypi"), (" GitHub ", "github"), ("Example.TEST.", "example.test")),
        *(("https://example.test/simple/", "example.test"), ("example.test/a", "example.test")),
        ("HTTPS://me:p@w/d@example.test:8443/a?b#c", "example.test:8443"),
        ("https://example.test/@scope/a", "example.test"),
        *(("git@example.test:me/a.git", "example.test"), ("https://*.a.test", "*.a.test")),
        *(("http://localhost", "localhost:80"), ("postgres://127.0.0.1/a", "localhost:5432")),
        ("http://[fd00::5]:81/", "[fd00::5]:81"),
    ],
)
def test_a_host_can_be_typed_as_people_have_it(typed, plain):
    assert parse_rules(typed) == parse_rules(plain)


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("30", 30), ("30s", 30), ("1.5m", 90), ("1h30m", 5400), ("500ms", 0.5), ("2 Minutes", 120)],
)
def test_a_time_can_have_a_unit(typed, seconds):
    assert seconds_of(typed) == seconds


def test_a_time_with_a_unit_works_as_an_option_and_in_the_config(box):
    box.shadow("run", "--timeout", "200ms", "--", "sleep", "100", code=124)
    assert_cause_and_hint(box.shadow("run", "--timeout", "30x", "--", "true", code=125), "5m")
    box.configure('timeout = "200ms"')
    assert "0.2 s" in box.jail("sleep 100", code=124).stderr


@pytest.mark.parametrize("spelling", ["~/project", "$HOME/project"])
def test_a_project_can_be_named_from_home(box, spelling):
    box.shadow("run", "-q", "--project", spelling, "--", "touch", "a", cwd="/")
    assert "added     a" in box.shadow("status", f"--project={spelling}", cwd="/").stdout


def test_reading_an_exposed_file_of_home_is_no_write(box):
    write_files(box.home, {".npmrc": "a", "data/deep/set": "b"})
    exposed = ["--expose", "~/.npmrc", "--expose", "~/data/deep/set"]
    assert box.shadow("run", *exposed, "--", "true").stderr == ""
    assert "~/.npmrc" in box.shadow("run", "--", "sh", "-c", "echo a > ~/.npmrc").stderr


def test_a_port_added_to_publish_reaches_a_server_that_is_running(box):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    server = (
        f"import socket; server = socket.create_server(('127.0.0.1', {port}))\n"
        "print('up', flush=True)\n"
        "while True: server.accept()[0].sendall(b'hi')"
    )

    def greeting():
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)) as to:
            return to.recv(2)

    with box.started("shadowsh", "-c", '"$0" -c "$1" &', PYTHON, server) as starter:
        assert (starter.stdout.readline(), starter.wait()) == ("up\n", 0)
        box.configure(f"publish = [{port}]")
        assert wait_until(greeting) == b"hi"


def test_an_added_port_that_is_taken_is_told_to_an_open_shell_and_the_next_command(box):
    with socket.create_server(("127.0.0.1", 0)) as taken, box.screen("shadowsh") as screen:
        port = taken.getsockname()[1]
        screen.wait_for(r"\[shadow\]")
        box.configure(f"publish = [{port}]")
        screen.press("true\r", f"cannot publish port {port}")
        assert box.jail("true").stderr.count(f"cannot publish port {port}") == 1
        assert box.jail("true").stderr == ""


@pytest.mark.parametrize("exposed", ["app/.env", "app"])
def test_exposing_a_masked_file_says_that_its_staged_edit_is_not_seen(box, exposed):
    box.write(dict.fromkeys(["app/.env", ".env"], "PORT=8000\nAPI_TOKEN=made-up-value\n"))
    argv = "run", "--expose", exposed, "--", "grep", "PORT", "app/.env"
    box.jail("sed -i s/8000/9000/ .env; touch app/.env")
    assert box.shadow(*argv).stderr == ""
    box.jail("sed -i s/8000/9000/ app/.env")
    result = box.shadow(*argv)
    assert (result.stdout, result.stderr) == (
        "PORT=8000\n",
        "shadow: --expose shows the real app/.env, so this command does not see what is staged "
        "there; to use that, apply it first\n",
    )
    box.apply("--include-sensitive", "app/.env")
    result = box.shadow(*argv)
    assert (result.stdout, result.stderr) == ("PORT=9000\n", "")
