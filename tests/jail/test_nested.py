"""--nested: other sandboxes run, and their namespaces lead no further than the jail's."""

import os

import pytest

from support import snapshot, write_files

BWRAP = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --bind $PWD $PWD"
CHROMIUM = "chromium --headless --disable-gpu --user-data-dir=$HOME/chromium --no-first-run \
--disable-background-networking --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND'"


def nested(box, script, *options, **more):
    return box.shadow("run", "-q", "--nested", *options, "--", "bash", "-c", script, **more)


def test_bubblewrap_runs_and_its_work_is_staged(box):
    box.write({"old/file": ""})
    script = (
        f"{BWRAP} sh -c 'echo $$; perl -e \"rename q(old), q(new) or die\"; ! touch /var/tmp/file'"
    )
    assert "to allow: --nested" in box.jail(script, code=1).stderr
    assert nested(box, script).stdout == "2\n"
    assert "new/file" in box.kinds() and not (box.project / "new").exists()
    box.jail(script, code=1)


def test_chromium_runs_with_its_sandbox_on(box):
    box.write({"page.html": "<script>document.write('sum ' + (1 + 2))</script>"})
    script = f"{CHROMIUM} --dump-dom file://$PWD/page.html"
    refused = box.jail(script, code=None)
    assert refused.returncode and "to allow: --nested" in refused.stderr
    assert "sum 3" in nested(box, script).stdout


def test_inner_mounts_cannot_undo_the_jails(box):
    write_files(box.home, {"data/file": "kept", ".ssh/key": "made-up-secret"})
    read_only = "mount --bind -o ro ~/data ~/data"
    covered = "mount -t tmpfs none ~/.ssh"
    attempts = [
        "mount -o remount,bind,rw ~/data && touch ~/data/file",
        "umount ~/.ssh && cat ~/.ssh/key",
        "mkdir -p /tmp/$$; mount --bind ~ /tmp/$$ && cat /tmp/$$/.ssh/key",
    ]
    for attempt in attempts:  # where the mounts are one's own, each works
        own_tmp = attempt.replace("/tmp/$$", str(box.root / "point"))
        box.execute("unshare", "-rm", "bash", "-ec", f"{read_only}; {covered}; {own_tmp}")
    before = snapshot(box.home / "data")
    for attempt, cwd in zip(attempts, (box.project, box.home, box.home), strict=True):
        script = f"unshare -rm bash -c 'echo inside; {attempt}'"
        result = nested(box, script, "--expose", box.home / "data", cwd=cwd, code=None)
        assert result.stdout == "inside\n" and result.returncode
    assert snapshot(box.home / "data") == before


def test_an_inner_network_is_its_own_and_leads_nowhere(box):
    inner = "ip link set lo up; ip address add 192.0.2.1 dev lo; : < /dev/tcp/192.0.2.1/9"
    result = nested(box, f"unshare -rn bash -c '{inner}'", code=1)
    assert "Connection refused" in result.stderr and "blocked" not in result.stderr


def test_no_link_reaches_the_directory_that_an_agent_outside_reads(box):
    box.jail("true")
    (exchange,) = box.state.glob("sessions/*/*/exchange")
    (exchange / "from-the-agent").mkdir()
    nested(box, "ln -s /etc/passwd /run/shadowsh/exchange/from-the-agent/link")
    assert list((exchange / "from-the-agent").iterdir()) == []


def test_no_cgroup_namespace_where_the_jail_might_own_its_group(box):
    hide = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none /sys/fs/cgroup; exec "$@"', "-"]
    box.prefix = [*hide, "unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
    box.host("unshare -UC true")
    is_guarded = "nsdelegate" in box.host("cat /proc/mounts").stdout
    assert nested(box, "unshare -U echo in; unshare -UC true", code=int(not is_guarded)).stdout


@pytest.mark.only_as_root
def test_root_gets_neither_the_kernels_settings_nor_its_control_group(box):
    for script in ("test -w /proc/sys/kernel/core_pattern", "unshare -UC true"):
        box.host(script)
    result = nested(box, "unshare -U true && test -w /proc/sys/kernel/core_pattern", code=1)
    assert "does little for root" in result.stderr
    if "nsdelegate" not in box.host("cat /proc/mounts").stdout:
        nested(box, "unshare -UC true", code=1)
