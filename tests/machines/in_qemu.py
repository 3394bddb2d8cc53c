"""Conditions that need a kernel of one's own. Run only by guest-init, as the guest's root."""

import json
import subprocess
from pathlib import Path

import pytest

from support import PYTHON, Sandbox, assert_cause_and_hint, write_files

assert Path("/guest-init").exists(), "these change the kernel's settings; use tests/machines/qemu"
HAS_LANDLOCK = "landlock" in Path("/sys/kernel/security/lsm").read_text()
pytestmark = pytest.mark.also_as_root
first_boot = pytest.mark.skipif(not HAS_LANDLOCK, reason="for the first boot")

# What Ubuntu 24.04 does to a program that makes a user namespace.
AS_ON_UBUNTU = """
profile limited flags=(attach_disconnected) {
  /{,**} rwlkm, network, unix, signal, ptrace, mount, umount, pivot_root,
  /** pix,
  deny capability,
}
"""


@pytest.fixture
def box(request):
    sandbox = Sandbox(f"/var/tmp/{request.node.name}")
    subprocess.run(["chown", "-R", "user:", sandbox.root], check=True)
    sandbox.prefix = ["setpriv", "--reuid=user", "--regid=user", "--clear-groups"]
    yield sandbox
    sandbox.close()


def diagnosis(box, name, *prefix):
    result = box.execute(*prefix, "shadowsh", "-c", "echo ran", code=125)
    report = json.loads(box.execute(*prefix, "shadow", "doctor", "--json", code=1).stdout)
    (check,) = (check for check in report["checks"] if check["name"] == name)
    assert_cause_and_hint(result, check["detail"], check["fix"])
    return check


def paste(fix):
    subprocess.run(["bash", "-ec", f'sudo() {{ "$@"; }}; {fix}'], check=True)


@first_boot
def test_debians_sysctl(box):
    Path("/proc/sys/kernel/unprivileged_userns_clone").write_text("0")
    check = diagnosis(box, "namespaces")
    assert "Debian" in check["detail"]
    paste(check["fix"])
    box.jail("true")


@first_boot
def test_apparmors_limit(box):
    subprocess.run(["apparmor_parser", "-r"], input=AS_ON_UBUNTU, text=True, check=True)
    limited = ["aa-exec", "-p", "limited", "--"]
    check = diagnosis(box, "namespaces", *limited)
    assert "AppArmor" in check["detail"]
    paste(check["fix"])
    box.execute(*limited, "shadowsh", "-c", "true")
    box.execute(*limited, "shadow", "stop")
    box.execute(*limited, PYTHON, "-c", "import shadowsh; shadowsh.Session().run('true')")
    box.execute(*limited, "unshare", "-rm", "true", code=1)


@first_boot
def test_limits_are_by_cgroup(box):
    checks = {check["name"]: check for check in box.json("doctor")["checks"]}
    assert all(check["ok"] for check in checks.values())
    assert "cgroup v2, in" in checks["limits"]["detail"] and "ABI 2" in checks["landlock"]["detail"]
    hog = f"{PYTHON} -c 'b = b\"x\" * (60 << 20); import time; time.sleep(20)'"
    both = f"{hog} & one=$!; {hog} && wait $one"
    assert (
        "--memory" in box.shadow("run", "--memory=100M", "--", "bash", "-c", both, code=137).stderr
    )
    many = "for n in 1 2 3 4 5 6; do sleep 2 & done"
    assert "--pids" in box.shadow("run", "--pids=4", "--", "sh", "-c", many, code=2).stderr
    box.shadow("stop")
    assert not list(Path("/sys/fs/cgroup/user").glob("shadowsh-*"))


@first_boot
def test_a_project_on_9p_follows_edits_from_the_other_side(box):
    sides = [box.project, box.root / "other"]
    for side in sides:
        side.mkdir(exist_ok=True)
    # Two clients of one export, as Windows and WSL are.
    mount = ["mount", "-t", "9p", "-o", "trans=virtio"]
    for tag, side in zip(("shared", "shared2"), sides, strict=True):
        subprocess.run([*mount, tag, side], check=True)
    try:
        assert "on 9p" in box.shadow("doctor").stdout
        box.host("echo 1 > edited")
        box.jail("cat edited; echo new > staged")
        write_files(sides[1], {"edited": "two\n", ".env": "A=hush\n"})
        assert box.jail("cat edited .env").stdout == "two\nA=shadowsh-redacted\n"
        box.apply()
        assert (sides[1] / "staged").read_text() == "new\n"
    finally:
        box.shadow("stop")
        subprocess.run(["umount", "--lazy", *sides], check=True)


@first_boot
def test_copies_share_their_blocks_on_xfs(box):
    image, disk = box.root / "image", box.root / "disk"
    paste(f"truncate -s 400M {image}; mkfs.xfs -q {image}; mkdir {disk}")
    paste(f"mount -o loop {image} {disk}; chown user: {disk}")
    box.env |= {"XDG_STATE_HOME": f"{disk}/state", "SHADOWSH_BACKEND": "copy"}
    script = """
        mkdir project; cd project; head -c 200M /dev/urandom > big; sha256sum big > ../sum
        cp --reflink=never big ../no-room && exit 1; rm ../no-room
        trap 'shadow stop' EXIT
        shadowsh -c 'echo more >> big; sha256sum big' > ../staged; sha256sum -c ../sum
        shadow apply --all --yes; sha256sum -c ../staged
        shadow apply --rollback; sha256sum -c ../sum
    """
    try:
        box.execute("bash", "-ec", script, cwd=disk)
    finally:
        del box.env["XDG_STATE_HOME"]
        paste(f"umount --lazy {disk}")


@pytest.mark.skipif(HAS_LANDLOCK, reason="for the second boot")
def test_landlock_that_is_not_enabled(box):
    check = diagnosis(box, "landlock")
    assert "not enabled" in check["detail"] and "lsm=landlock," in check["fix"]
    box.configure('allow_missing = ["landlock"]')
    assert "without landlock" in box.jail("true").stderr
