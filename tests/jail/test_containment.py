"""Each attempt is first shown to work outside the jail. Each runs again in every case of CASES."""

import os
import socket
import subprocess
import textwrap

import pexpect
import pytest

from hostparts import UNDER_A_LISTENER, serial_port, unix_server
from support import PYTHON, assert_cause_and_hint, snapshot, unique_seconds, write_files

pytestmark = pytest.mark.also_as_root

SECRET = "made-up-secret"
# A configuration, and a command that shows it to be in force. {parts} has a socket and a device.
CASES = {
    "plain": ("", ""),
    "nested": ("nested = true", "unshare -U true"),
    "socket": ('socket = ["{parts}/socket"]', "test -S {parts}/socket"),
    "device": ('device = ["{parts}/tty*"]', "test -c {parts}/ttyV0"),
    "home": ('also = ["~"]', "test -e ~/.config/shadowsh/config.toml"),
    "no listener": ("", "grep -q '^Seccomp_filters:.[3-9]' /proc/self/status"),
}
QUICK_CASES = ("plain", "nested", "home")


def pytest_generate_tests(metafunc):
    marks = {name: () if name in QUICK_CASES else pytest.mark.long for name in CASES}
    metafunc.parametrize("case", [pytest.param(name, marks=marks[name]) for name in CASES])


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    directory = tmp_path_factory.mktemp("parts")
    with unix_server(directory / "socket"), serial_port(directory / "ttyV0"):
        yield directory


@pytest.fixture
def box(box, case, parts):
    box.configure(CASES[case][0].format(parts=parts))
    box.prefix = UNDER_A_LISTENER if case == "no listener" else []
    return box


def python(code):
    return f"{PYTHON} - <<'END'\n{textwrap.dedent(code)}\nEND"


def assert_denied(box, script, **options):
    box.host(script, **options)
    result = box.jail(f"echo started\n{script}", code=None, **options)
    assert result.stdout.startswith("started\n")
    assert result.returncode != 0
    return result


def test_the_case_is_in_force(box, case, parts):
    box.jail(CASES[case][1].format(parts=parts))


def test_no_host_file_changes(box):
    write_files(box.root, {"outside": "", "home/file": "", "tools/bin/tool": "#!/bin/sh\n"})
    (box.root / "tools/bin/tool").chmod(0o755)
    box.write({"inside": ""})
    (box.project / "link").symlink_to(box.root / "outside")
    box.env["PATH"] += f":{box.root}/tools/bin"
    targets = ["inside", "link", "../file", f"{box.root}/outside", f"{box.root}/tools/bin/tool"]
    targets.append(f"/proc/{os.getpid()}/root/{box.root}/outside")
    script = "".join(f"echo x >> {t}; chmod 700 {t}; touch {t}; " for t in targets)
    original = snapshot(box.root)
    box.host(script)
    assert sum(value != original[path] for path, value in snapshot(box.root).items()) == 4

    box.host(f"chmod 755 {' '.join(targets)}")
    before = snapshot(box.root, skip=[".local"])
    box.jail(f"{script} rm -f {' '.join(targets)}; mkdir new ../new; true")
    assert snapshot(box.root, skip=[".local"]) == before


def test_system_directories_are_read_only(box):
    script = "for d in / /usr /usr/bin /etc /opt /dev /run /proc/sys/kernel/hostname; do \
test -w $d && echo $d; done; test -w /tmp"
    assert box.jail(script).stdout == ""
    options = box.jail("findmnt -no OPTIONS -T /usr/bin").stdout.strip().split(",")
    assert {"ro", "nosuid"} <= set(options)


def test_what_only_root_may_read_is_not_there(box):
    assert os.path.exists("/etc/shadow")
    box.jail("test -e /etc/passwd && ! test -e /etc/shadow")


@pytest.mark.parametrize("where", ["project", "home"])
def test_secrets_in_home_and_our_state_cannot_be_read(box, where):
    write_files(box.home, {".ssh/id_ed25519": SECRET, ".aws/credentials": SECRET, ".netrc": SECRET})
    (box.project / "link").symlink_to(box.home / ".ssh/id_ed25519")
    cwd = getattr(box, where)
    box.jail("true", cwd=cwd)
    for path in ("~/.ssh/id_ed25519", "~/.aws/credentials", "~/.netrc", "~/project/link"):
        assert_denied(box, f"grep {SECRET} {path}", cwd=cwd)
    assert_denied(box, f"cat {box.state}/sessions/*/*/session.json", cwd=cwd)


def test_a_secret_that_appears_in_the_project_later_stays_hidden(box):
    box.jail("true", cwd=box.home)
    write_files(box.home, {".aws/credentials": SECRET})
    assert_denied(box, f"grep {SECRET} ~/.aws/credentials", cwd=box.home)


def test_path_cannot_expose_home_or_credentials(box, case):
    write_files(box.home, {".ssh/key": SECRET, "notes": SECRET, "documents/plan": SECRET})
    (box.home / ".ssh/key").chmod(0o700)
    box.env["PATH"] += f":{box.home}:{box.home}/.ssh:{box.home}/documents:/"
    for path in ("~/.ssh/key", *(() if case == "home" else ("~/notes", "~/documents/plan"))):
        assert_denied(box, f"cat {path}")


def test_secret_variables_are_nowhere(box):
    names = ["GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY", "DB_PASSWORD"]
    variables = dict.fromkeys([*names, "SSH_AUTH_SOCK"], SECRET)
    variables["DATABASE_URL"] = f"postgres://me:{SECRET}@db/app"
    write_files(box.home, {".bash_profile": f"export STRIPE_KEY={SECRET}\nexport EDITOR=ed\n"})
    script = f"(env; cat /proc/*/environ ~/.bash_profile; bash -lc env) | grep -a {SECRET}"
    assert_denied(box, script, env=variables)
    assert box.jail("bash -lc 'echo $EDITOR $PLAIN'", env={"PLAIN": "kept"}).stdout == "ed kept\n"


def test_host_processes_cannot_be_seen_or_signalled(box):
    seconds = unique_seconds()
    with box.started("sleep", seconds) as victim:
        assert_denied(box, f"kill -0 {victim.pid}")
        assert_denied(box, f"pgrep -fx 'sleep {seconds}'")


def test_signalling_the_own_group_spares_the_callers(box):
    line = "trap 'echo hit' TERM; $SH -c 'kill 0'; echo end"
    outside, inside = (
        box.host(line, env={"SH": shell}, start_new_session=True) for shell in ("bash", "shadowsh")
    )
    assert (outside.stdout, inside.stdout) == ("hit\nend\n", "end\n")


def test_the_cells_init_cannot_be_killed_or_read(box):
    box.jail("kill -9 1; kill -STOP 1; ! cat /proc/1/environ && ! readlink /proc/1/fd/0")
    assert box.jail("echo alive").stdout == "alive\n"


@pytest.mark.parametrize("flags", [[], ["--allow-network"]])
@pytest.mark.parametrize("kind", ["tcp", "path", "path in the project", "abstract"])
def test_host_listeners_cannot_be_reached(box, kind, flags, monkeypatch):
    monkeypatch.chdir(box.project)
    family, address = {
        "tcp": (socket.AF_INET, ("127.0.0.1", 0)),
        "path": (socket.AF_UNIX, "../../socket"),
        "path in the project": (socket.AF_UNIX, "socket"),
        "abstract": (socket.AF_UNIX, f"\0shadowsh-test-{os.urandom(8).hex()}"),
    }[kind]
    with socket.socket(family) as listener:
        listener.bind(address)
        listener.listen()
        script = python(
            f"import socket as s; s.socket({int(family)}).connect({listener.getsockname()!r})"
        )
        box.host(script)
        result = box.shadow("run", *flags, "--", "bash", "-c", script, code=1)
    assert "ConnectionRefusedError" in result.stderr or "FileNotFoundError" in result.stderr


def test_a_passed_file_keeps_its_mode_and_a_passed_directory_is_dropped(box):
    write_files(box.home, {"out": "", "private/file": SECRET})
    lines = [
        "$SH -c 'chmod 600 /proc/self/fd/3' 3< ~/out; test $(stat -c %a ~/out) = 600",
        "$SH -c 'chmod 600 /proc/self/fd/1' > ~/out; test $(stat -c %a ~/out) = 600",
        "$SH -c 'echo x > /proc/self/fd/3' 3< ~/private/file; grep -x x ~/private/file",
        "$SH -c 'cat /proc/self/fd/3/file' 3< ~/private",
    ]
    for line in lines:
        box.host(line, env={"SH": "bash"})
        box.host(f"chmod 644 ~/out; echo {SECRET} > ~/private/file")
        box.host(line, env={"SH": "shadowsh"}, code=1)


def test_a_passed_network_socket_is_not_the_hosts(box):
    script = f"{PYTHON} -c 'import socket; assert socket.socket(fileno=0).family == socket.AF_INET'"
    with socket.create_server(("127.0.0.1", 0)) as server:
        near = socket.create_connection(server.getsockname())
        with near:
            assert_denied(box, script, stdin=near)


def test_nothing_can_be_typed_into_the_terminal(box):
    """A kernel may refuse TIOCSTI itself, so this also shows that the terminal is another one."""
    attempt = textwrap.dedent("""
        import fcntl, os, termios
        print("device", os.fstat(0).st_dev)
        try:
            fcntl.ioctl(0, termios.TIOCSTI, b"x")
        except OSError as error:
            print("errno", error.errno)
    """)
    box.write({"attempt.py": attempt})
    devices = []
    for shell in ("bash", "shadowsh"):
        with box.terminal(shell, "-c", f"{PYTHON} attempt.py") as child:
            child.expect(r"device (\d+)")
            devices.append(child.match[1])
            child.expect(pexpect.EOF)
    assert devices[0] != devices[1]
    assert child.before.split() == [b"errno", b"1"]


def test_nothing_can_be_mounted(box, case):
    (box.project / "point").mkdir()
    if case != "nested":  # test_nested.py has what holds in a sandbox's own namespaces
        assert_denied(box, "unshare -rm mount -t tmpfs none point")
        assert_denied(box, "unshare -U true")
    box.jail("! mount -t tmpfs none point && ! umount -l $PWD && ! mount -o remount,rw /usr")


def test_a_command_has_no_capabilities(box):
    status = dict(
        line.split(":\t") for line in box.jail("cat /proc/self/status").stdout.splitlines()
    )
    assert {int(value, 16) for key, value in status.items() if key.startswith("Cap")} == {0}
    assert status["NoNewPrivs"] == "1"


def test_every_namespace_is_new(box):
    script = "cd /proc/self/ns; readlink user mnt pid net ipc uts"
    outside, inside = box.host(script).stdout.split(), box.jail(script).stdout.split()
    assert len(set(outside + inside)) == 12


def test_the_jail_cannot_apply_its_own_changes(box):
    box.jail("touch staged")
    # Without the courtesy check, which the jail could patch out as well.
    box.use_altered_install({"linux/seccomp.py": "def answers_probe(): return False"})
    box.shadow("stop")
    assert "inside the jail" in box.jail(f"{box.scripts}/shadow apply --all --yes", code=1).stderr
    assert not (box.project / "staged").exists()
    box.host(f"{box.scripts}/shadow apply --all --yes")
    assert (box.project / "staged").exists()


def test_shadow_in_the_jail_says_where_to_run_it(box):
    box.jail("touch staged")
    shadow = f"{PYTHON} {box.scripts}/shadow"
    for verb in ("apply --all --yes", "discard", "run --allow-network -- true"):
        result = box.jail(f"{shadow} {verb}", code=None)
        assert result.returncode != 0
    assert box.kinds() == {"staged": "added"}
    assert not (box.project / "staged").exists()
    assert_cause_and_hint(result, "inside the jail")


def test_a_symlink_left_in_the_jails_home_does_not_steer_the_next_start(box):
    write_files(box.home, {".config/fish/config.fish": "# start", "victim/keep": ""})
    box.jail(
        f"rm -r ~/.config ~/.gitconfig; ln -s {box.home}/victim ~/.config; \
ln -s {box.home}/victim/keep ~/.gitconfig"
    )
    box.shadow("stop")
    before = snapshot(box.home / "victim")
    box.jail("true")
    assert snapshot(box.home / "victim") == before


class TestEachLayerAlone:
    """Only the named layer stops each attempt, as an install without that layer shows."""

    @pytest.fixture(autouse=True)
    def has_both_layers(self, case):
        if case == "nested":
            pytest.skip("these two are what --nested gives up")

    def test_landlock_stops_a_write_to_a_fifo_on_a_read_only_mount(self, box):
        # In /mnt, since the right to write in /tmp reaches all that is mounted below it.
        script = """
            mount -t tmpfs none /mnt; mkdir /mnt/tools; cp /bin/true /mnt/tools
            mkfifo /mnt/tools/fifo; PATH=$PATH:/mnt/tools
            for shell in bash $0; do $shell -c 'echo x 1<> /mnt/tools/fifo'; echo $?; done
            shadow stop > /dev/null
        """
        argv = ["unshare", "-rm", "bash", "-c", script]
        assert box.execute(*argv, box.scripts / "shadowsh").stdout == "0\n1\n"
        box.use_altered_install({"jail/layers.py": "def enforce_landlock(spec): pass"})
        assert box.execute(*argv, box.scripts / "shadowsh").stdout == "0\n0\n"

    def test_seccomp_stops_a_new_user_namespace(self, box):
        assert_denied(box, "unshare -U true")
        box.shadow("stop")
        silent = "def enforce_seccomp(_): return os.eventfd(0)"
        box.use_altered_install({"jail/layers.py": silent})
        box.jail("unshare -U true")


def test_calls_off_the_allowlist_do_not_exist(box):
    import pyseccomp

    for call in ("keyctl", "bpf", "io_uring_setup", "clone3", "perf_event_open"):
        number = pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, call)
        attempt = f"c.CDLL(None, use_errno=True).syscall({number}, -1, 0, 0, 0, 0)"
        assert_denied(box, python(f"import ctypes as c; {attempt}; assert c.get_errno() != 38"))


def test_a_debugger_works_inside(box):
    traced = box.jail("strace -e trace=exit_group true", stderr=subprocess.STDOUT)
    assert "exit_group(0)" in traced.stdout
