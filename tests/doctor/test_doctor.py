"""Each condition is really made, in a namespace or by a filter. tests/machines has the rest."""

import json

import pytest

from support import PYTHON, assert_cause_and_hint

WITHOUT_CALL = """
import errno, os, sys, pyseccomp as s
rules = s.SyscallFilter(s.ALLOW)
rules.add_rule(s.ERRNO(getattr(errno, sys.argv[2])), sys.argv[1])
rules.load()
os.execvp(sys.argv[3], sys.argv[3:])
"""


def without(call, error):
    return [PYTHON, "-c", WITHOUT_CALL, call, error]


def after(script):
    return ["unshare", "-rm", "sh", "-c", f'{script}; exec "$@"', "-"]


def as_kernel(release):
    """WSL cannot be made here; only the name by which it is told."""
    return after(f"echo {release} > ../release; mount --bind ../release /proc/sys/kernel/osrelease")


NO_LANDLOCK = without("landlock_create_ruleset", "ENOSYS")
LIBRARY = "$(/sbin/ldconfig -p | sed -n 's/.*libseccomp.so.2 .*=> //p' | head -1)"
LACKS = {
    "user quota": (
        after("echo 0 > /proc/sys/user/max_user_namespaces"),
        "namespaces",
        "user.max_user_namespaces=16384",
    ),
    "net quota": (
        after("echo 0 > /proc/sys/user/max_net_namespaces"),
        "namespaces",
        "user.max_net_namespaces=16384",
    ),
    "container": (without("unshare", "EPERM"), "namespaces", "seccomp=unconfined"),
    "masked proc": (
        after("mount --bind /dev/null /proc/version"),
        "proc",
        "systempaths=unconfined",
    ),
    "chroot": (
        after('mount --rbind / /mnt; set -- unshare -R /mnt -w "$PWD" "$@"'),
        "namespaces",
        "chroot",
    ),
    "landlock": (NO_LANDLOCK, "landlock", "CONFIG_SECURITY_LANDLOCK"),
    "seccomp": (without("seccomp", "ENOSYS"), "seccomp", "CONFIG_SECCOMP_FILTER"),
    "libseccomp": (after(f"mount --bind /dev/null {LIBRARY}"), "seccomp", "install libseccomp"),
    "wsl 1": (
        as_kernel("4.4.0-19041-Microsoft") + without("unshare", "EINVAL"),
        "kernel",
        "wsl --set-version",
    ),
}


@pytest.mark.parametrize("condition", LACKS)
def test_nothing_runs_and_both_give_the_same_fix(box, condition):
    prefix, name, fix = LACKS[condition]
    result = box.execute(*prefix, "shadowsh", "-c", "echo ran; touch ran", code=125)
    assert result.stdout == "" and list(box.project.iterdir()) == []
    report = json.loads(box.execute(*prefix, "shadow", "doctor", "--json", code=1).stdout)
    (check,) = (check for check in report["checks"] if check["name"] == name)
    assert not report["ok"] and not check["ok"] and fix in check["fix"]
    assert_cause_and_hint(result, check["detail"], check["fix"])


def test_wsl_2_is_told_to_update(box):
    prefix = as_kernel("5.15.90.1-microsoft-standard-WSL2") + NO_LANDLOCK
    said = box.execute(*prefix, "shadow", "doctor", code=1).stdout
    assert "under WSL 2" in said and "wsl --update" in said


def test_going_without_landlock_needs_a_setting_and_is_always_shown(box):
    box.configure('allow_missing = ["landlock"]')
    for _ in range(2):
        assert "without landlock" in box.execute(*NO_LANDLOCK, "shadowsh", "-c", "touch a").stderr
    assert not (box.project / "a").exists()
    assert "MISSING" in box.execute(*NO_LANDLOCK, "shadow", "doctor").stdout
    assert "this kernel" in box.execute(*NO_LANDLOCK, "shadow", "status", "--policy").stdout
    box.shadow("stop")
    assert box.jail("true").stderr == ""


def test_a_state_directory_that_holds_no_overlay_is_named(box):
    prefix = after("mkdir -p ~/.local; mount -t ramfs none ~/.local")
    report = json.loads(box.execute(*prefix, "shadow", "doctor", "--json").stdout)
    (check,) = (check for check in report["checks"] if check["name"] == "overlay")
    assert "ramfs" in check["detail"] and "XDG_STATE_HOME" in check["fix"]


def test_a_project_on_a_restricted_mount_works(box):
    script = "shadowsh -c 'echo new > f' && ls && shadow apply --all --yes && cat f; shadow stop"
    prefix = after('mount -t tmpfs -o nosuid,nodev,noexec none "$PWD"; cd "$PWD"')
    assert box.execute(*prefix, "sh", "-c", script).stdout.startswith("applied 1 change\nnew\n")


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_another_system_gets_a_plain_refusal(box, system):
    start = f"import sys; sys.platform = {system!r}; sys.modules['fcntl'] = None; "
    result = box.execute(
        PYTHON, "-c", f"{start}from shadowsh.cli.main import main; exit(main())", "status", code=1
    )
    assert_cause_and_hint(result, "Linux only")


def test_another_architecture_is_refused_by_name(box):
    name = "import os; os.uname = lambda u=os.uname(): type(u)((*u[:4], 'riscv64')); "
    start = f"{name}from shadowsh.cli.main import main; exit(main())"
    for arguments, code in ((["doctor"], 1), (["run", "--", "true"], 125)):
        assert_cause_and_hint(box.execute(PYTHON, "-c", start, *arguments, code=code), "riscv64")
    attempt = "import shadowsh\ntry: shadowsh.Session\nexcept shadowsh.ShadowError as e: print(e)"
    assert "riscv64" in box.execute(PYTHON, "-c", name + attempt).stdout


def test_doctor_is_content_here_and_leaves_no_session(box):
    report = box.json("doctor")
    assert report["ok"]
    assert {tuple(check) for check in report["checks"]} == {("name", "ok", "detail", "fix")}
    assert box.json("sessions")["sessions"] == []
