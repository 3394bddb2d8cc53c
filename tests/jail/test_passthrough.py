"""--socket and --device, on servers and serial ports that each test makes. Clients use relative
paths, since an address has at most 107 bytes."""

import os
import stat

import pytest

from shadowsh.policy.passthrough import Passed

from hostparts import ask, serial_port, unix_server
from support import PYTHON, assert_cause_and_hint, wait_until


@pytest.fixture
def box(box):
    (box.home / "db").mkdir()
    return box


def run(box, *words, **options):
    return box.shadow("run", "-q", *map(str, words), **options)


@pytest.mark.parametrize("place", ["../db", "../../db", "../.gnupg", "tmp"])
def test_the_named_socket_connects_and_no_other(box, place):
    directory = box.project / place
    with unix_server(directory / "a", "from a"), unix_server(directory / "b"):
        assert box.execute(*ask(f"{place}/b")).stdout == "pong\n"
        named = ["--socket", f"{place}/a", "--"]
        result = run(box, *named, *ask(f"{place}/a"))
        assert (result.stdout, result.stderr) == ("from a\n", "")
        run(box, *named, *ask(f"{place}/b"), code=1)
        run(box, "--", *ask(f"{place}/a"), code=1)
        run(box, *named, "sh", "-c", f"chmod 0 {place}/a || rm {place}/a", code=1)
    assert box.kinds() == {}
    assert not any(entry.get("home") for entry in box.log())


@pytest.mark.parametrize("kind", ["overlay", "copy"])
def test_a_server_in_the_project_may_start_and_restart_during_the_session(box, kind):
    box.env["SHADOWSH_BACKEND"] = kind
    box.write({"run/keep": ""})
    box.configure('socket = ["run/s"]')
    box.jail("! test -e run/s")
    for word in ("first", "restarted"):
        with unix_server(box.project / "run/s", word):
            for _ in range(2):
                assert run(box, "--", *ask("run/s")).stdout == f"{word}\n"
                assert box.kinds() == {}
    with unix_server(box.project / "new/s"):
        assert run(box, "--socket", "new/s", "--", *ask("new/s")).stdout == "pong\n"
    assert box.kinds() == {}


def test_a_socket_in_an_exposed_directory_connects_only_if_named(box):
    with unix_server(box.home / "db/a"), unix_server(box.home / "db/b"):
        options = ["--expose", "../db", "--socket", "../db/a", "--"]
        assert run(box, *options, *ask("../db/a")).stdout == "pong\n"
        if "Unix sockets" not in box.shadow("doctor").stdout:  # Landlock covers them
            assert "PermissionError" in run(box, *options, *ask("../db/b"), code=1).stderr


def test_ssh_agent_works_and_its_variable_comes_along(box):
    path = box.home / "db/agent"
    box.host("ssh-keygen -qt ed25519 -N '' -C made-up -f ~/key")
    with box.started("ssh-agent", "-Da", "../db/agent"):
        wait_until(path.exists)
        box.env["SSH_AUTH_SOCK"] = "../db/agent"
        box.host("ssh-add ~/key")
        box.env |= {"SSH_AUTH_SOCK": str(path), "OTHER_SOCK": str(box.home / "db/other")}
        script = "echo $SSH_AUTH_SOCK $OTHER_SOCK; SSH_AUTH_SOCK=../db/agent ssh-add -l"
        assert box.jail(script, code=2).stdout == "\n"
        said = run(box, "--socket", path, "--", "sh", "-c", script).stdout.splitlines()
        assert said[0] == str(path) and "made-up" in said[1]
        box.configure('socket = ["$SSH_AUTH_SOCK"]')
        assert box.jail(script).stdout.splitlines() == said


def test_a_later_callers_variable_chooses_no_socket(box):
    box.configure('socket = ["${DB}/s"]')
    with unix_server(box.home / "db/s"), unix_server(box.home / "other/s"):
        run(box, "--", *ask("../db/s"), env={"DB": str(box.home / "db")})
        run(box, "--", *ask("../other/s"), env={"DB": str(box.home / "other")}, code=1)


def test_a_configured_socket_follows_its_server_and_the_file(box):
    box.configure('socket = ["~/db/s"]')
    assert "no such path; commands run without it" in box.jail("true").stderr
    assert box.jail("true").stderr == ""
    for word in ("first", "restarted"):
        with unix_server(box.home / "db/s", word):
            result = run(box, "--", *ask("../db/s"))
            assert (result.stdout, result.stderr) == (f"{word}\n", "")
    with unix_server(box.home / "db/s"), box.job("echo; read"):
        run(box, "--", *ask("../db/s"))
        box.configure("")
        assert "runs apart" in run(box, "--", *ask("../db/s"), code=1).stderr


def test_a_project_needs_trust_for_each_and_python_has_each(box):
    script = "test -S ../db/s; echo $?; test -c ../db/tty; echo $?; unshare -U true; echo $?"
    with unix_server(box.home / "db/s"), serial_port(box.home / "db/tty"):
        box.write({".shadowsh.toml": 'socket = ["../db/s"]\ndevice = ["~/db/tty"]\nnested = true'})
        assert box.jail(script).stdout.split() == ["1", "1", "1"]
        given = {"socket": ["../db/s"], "device": [box.home / "db/tty"], "nested": True}
        result = box.api().run(script, shell=True, capture_output=True, env=box.env, **given)
        assert result.stdout.split() == [b"0", b"0", b"0"]
        box.shadow("trust")
        assert box.jail(script).stdout.split() == ["0", "0", "0"]
        assert run(box, "--no-nested", "--", "sh", "-c", script).stdout.split() == ["0", "0", "1"]


def test_a_socket_that_amounts_to_root_gets_a_warning_under_any_name(box):
    (box.home / "db/link").symlink_to("docker.sock")
    with unix_server(box.home / "db/docker.sock"):
        for name in ("docker.sock", "link"):
            result = run(box, "--socket", f"../db/{name}", "--", *ask(f"../db/{name}"))
            assert result.stdout == "pong\n"
            assert "warning" in result.stderr and "amounts to root" in result.stderr
        host = {"DOCKER_HOST": f"unix://{box.home}/db/docker.sock"}
        run(box, "--socket", "../db/link", "--", "printenv", "DOCKER_HOST", env=host)


@pytest.mark.parametrize(
    ("kind", "path", "word"),
    [
        (stat.S_IFSOCK, "/run/user/1000/podman/podman.sock", "root"),
        (stat.S_IFSOCK, "/run/containerd/containerd.sock.ttrpc", "root"),
        (stat.S_IFSOCK, "/var/snap/lxd/common/lxd/unix.socket", "root"),
        (stat.S_IFSOCK, "/run/libvirt/virtqemud-sock", "root"),
        (stat.S_IFSOCK, "/run/systemd/private", "systemd"),
        (stat.S_IFSOCK, "/run/dbus/system_bus_socket", "D-Bus"),
        (stat.S_IFSOCK, "/run/user/1000/bus", "D-Bus"),
        (stat.S_IFSOCK, "/tmp/tmux-1000/default", "as you"),
        (stat.S_IFSOCK, "/run/postgresql/.s.PGSQL.5432", None),
        (stat.S_IFSOCK, "/run/mysqld/mysqld.sock", None),
        (stat.S_IFSOCK, "/tmp/ssh-abc/agent.12", None),
        (stat.S_IFBLK, "/dev/sda", "disk"),
        (stat.S_IFCHR, "/dev/uinput", "type"),
        (stat.S_IFCHR, "/dev/nvidia0", None),
        (stat.S_IFCHR, "/dev/ttyUSB0", None),
    ],
)
def test_what_is_warned_of(kind, path, word):
    warning = Passed(path, path, path, kind, (0, 0, 0)).warning
    assert word in warning if word else warning is None


def test_what_cannot_be_passed_is_refused_with_a_way_on(box):
    box.jail("true")
    (own,) = box.state.glob("sessions/*/*/socket")
    (box.project / "cloned").symlink_to("../db/s")
    box.write({"file": ""})
    with unix_server(box.home / "db/s"), serial_port(box.home / "db/tty"):
        for option, path, word in [
            ("--expose", "../db/s", "use --socket"),
            ("--expose", "../db/tty", "use --device"),
            ("--socket", "../db/none", "no such path"),
            ("--socket", "../db", "name the socket in it"),
            ("--socket", "file", "use --expose"),
            ("--socket", own, "must not have it"),
            ("--socket", "cloned", "a symlink in the project"),
            ("--device", "../db/s", "use --socket"),
            ("--device", "../db/none*", "no device matches"),
            ("--device", os.readlink(box.home / "db/tty"), "has its own"),
        ]:
            assert_cause_and_hint(run(box, option, path, "--", "touch", "ran", code=125), word)
        box.configure('expose = ["~/db/s"]')
        assert "use --socket" in box.jail("true").stderr
    assert box.kinds() == {}


def test_a_failed_command_that_names_one_is_told_the_option(box):
    with unix_server(box.home / "db/s"), serial_port(box.home / "db/tty"):
        assert "--socket ~/db/s" in box.jail("test -S ~/db/s", code=1).stderr
        assert "--socket ~/db/s" in box.jail("false -h ~/db", code=1).stderr
        assert "--device ~/db/tty" in box.jail("test -c ~/db/tty", code=1).stderr


def test_matching_devices_can_be_read_written_and_controlled(box):
    ports = box.home / "db"
    with serial_port(ports / "ttyV0") as far, serial_port(ports / "other"):
        os.write(far, b"in\n")
        script = "cd ~/db; ls; stty -F ttyV0 9600; head -n1 ttyV0; printf out > ttyV0; \
! chmod 0 ttyV0"
        assert run(box, "--device", "../db/tty*", "--", "sh", "-ec", script).stdout == "ttyV0\nin\n"
        assert os.read(far, 9) == b"out"
        assert box.host("stty -F ~/db/ttyV0 speed").stdout == "9600\n"
        assert run(box, "--device", ports, "--", "ls", ports).stdout == "other\nttyV0\n"
        box.jail("! test -e ~/db/ttyV0")


def test_a_node_in_dev_and_a_socket_in_run_keep_their_paths(box):
    """In a /dev and a /run of the test's own, where a copy of /dev/zero plays the GPU."""
    serve = "import socket as s; l = s.socket(s.AF_UNIX); l.bind('/run/db/s'); l.listen(); \
print(flush=True); l.accept()[0].send(b'pong')"
    script = f"""
        mount -t tmpfs x /run; mkdir /run/db /run/dev; cd /run/dev; mkdir dri pts
        for n in null zero full random urandom tty; do touch $n; mount --bind /dev/$n $n; done
        for n in gpu0 gpu1 dri/render; do touch $n; mount --bind /dev/zero $n; done
        mount --rbind /run/dev /dev; cd ~/project; trap 'shadow stop > /dev/null' EXIT
        {PYTHON} -c "{serve}" | {{ read; shadow run -q --socket /var/run/db/s -- "$@"; }}
        shadow run -q --device '/dev/gpu*' --device /dev/dri -- \
            sh -c 'head -qc1 /dev/gpu? /dev/dri/render | wc -c'
        shadowsh -c 'cat /dev/gpu0' 2>&1 | grep -o -- '--device .*'
    """
    result = box.execute("unshare", "-rm", "bash", "-c", script, "-", *ask("/var/run/db/s"))
    assert result.stdout == "pong\n3\n--device /dev/gpu0\n", result
