"""What programs find of the system: data below /var, /sys, the account, and owners of files."""

import os
import tarfile

import pytest

from support import PYTHON, write_files


def on_machine(box, set_up, script, *, user=0):
    """What a script prints outside the jail and in it, as `user`, after some private mounts."""
    whole = f"""set -e; umask 022
        {set_up}
        trap 'shadow stop > /dev/null' EXIT
        for shell in bash shadowsh; do
            setpriv --ambient-caps=-all --inh-caps=-all $shell -c "$0"; echo ---
        done"""
    namespace = ["unshare", "-m", f"--map-user={user}", f"--map-group={user}", "--keep-caps"]
    outside, inside, _ = box.execute(*namespace, "bash", "-c", whole, script).stdout.split("---\n")
    return outside.split(), inside.split()


def data_in(*names):
    made = "; ".join(f"mkdir -p {name}/deep; echo {name} > {name}/deep/data" for name in names)
    return f"mount -t tmpfs -o mode=755 none /var/lib; cd /var/lib; {made}; cd - > /dev/null"


READ_DATA = "cat /var/lib/*/deep/data 2> /dev/null; true"


def test_programs_data_shows_and_what_may_be_a_services_does_not(box):
    marks = {
        "closed": "chmod 750 .",
        "private": "install -m 640 /dev/null deep/notes",
        "shared": "chmod g+w deep",
        "socket": f"{PYTHON} -c \"import socket as s; s.socket(s.AF_UNIX).bind('deep/s')\"",
        "fifo": "mkfifo deep/fifo",
        "dotenv": "touch deep/.env",
        "large": "touch $(seq 1001)",
        "volume": "mkdir disk; mount -t tmpfs -o mode=755 none disk",
        "masked": "true",
        "nobody": "true",  # an account's name
        "unit": "mount -t tmpfs none /etc/init.d; touch /etc/init.d/unit",
    }
    box.configure('mask = ["/var/lib/masked/deep/data"]')
    set_up = [data_in("plain", "texmf", *marks), "(cd /var/lib/texmf; touch $(seq 1001))"]
    set_up += [f"(cd /var/lib/{name}; {mark})" for name, mark in marks.items()]
    outside, inside = on_machine(box, "\n".join(set_up), READ_DATA)
    assert outside == sorted(["plain", "texmf", *marks])
    assert inside == ["plain", "texmf"]


def test_data_that_another_account_than_root_owns_does_not_show(box):
    shown = on_machine(box, data_in("plain", "texmf"), READ_DATA, user=4321)
    assert shown == (["plain", "texmf"], ["texmf"])


def test_programs_data_is_read_only(box):
    script = "touch /var/lib/plain/new 2> /dev/null; echo $?; cat /var/lib/plain/deep/data"
    assert on_machine(box, data_in("plain"), script) == (["0", "plain"], ["1", "plain"])


def test_the_neighbours_of_a_project_below_var_do_not_show(box):
    set_up = f"{data_in('work')}; mkdir /var/lib/work/project; cd /var/lib/work/project"
    box.env["SHADOWSH_PROJECT"] = "/var/lib/work/project"
    assert on_machine(box, set_up, READ_DATA) == (["work"], [])


@pytest.mark.also_as_root
def test_sys_lists_the_cells_own_interfaces(box):
    assert "lo" in box.jail("ls /sys/class/net").stdout.split()
    count = "cat /sys/class/net/lo/statistics/tx_packets"
    before, after = box.jail(f"{count}; echo > /dev/udp/127.0.0.1/9; {count}").stdout.split()
    assert int(before) == 0 < int(after)


def test_sys_describes_the_hardware_and_is_read_only(box):
    script = "ls /sys/block /sys/bus /sys/module /sys/fs/cgroup; cat /sys/devices/system/cpu/online"
    assert box.jail(script).stdout == box.host(script).stdout
    assert "ro" in box.jail("findmnt -no OPTIONS /sys").stdout.split(",")


def test_root_gets_the_interfaces_and_no_more_of_sys(box):
    script = "cat /sys/class/net/lo/type; ls -d /sys/module /sys/kernel/mm 2> /dev/null; true"
    outside, inside = on_machine(box, "", script)
    assert (outside, inside) == (
        ["772", "/sys/kernel/mm", "/sys/module"],
        ["772", "/sys/kernel/mm"],
    )


def test_a_jail_starts_where_part_of_sys_is_covered(box):
    script = "cat /sys/devices/system/cpu/online; ls /sys/module | wc -l"
    outside, inside = on_machine(box, "mount -t tmpfs none /sys/bus", script, user=4321)
    assert inside == [outside[0], "0"] != outside


@pytest.mark.parametrize("option", ["noatime", "relatime", "strictatime", "nodiratime"])
def test_a_new_mount_can_keep_access_times_as_another_does(box, option):
    code = """from shadowsh.linux import accesstimes, mounts
mounts.mount("tmpfs", "new", accesstimes.flags_like("old"))"""
    script = f"""mkdir old new; mount -t tmpfs -o {option} none old; {PYTHON} -c "$0"
        for point in old new; do findmnt -no VFS-OPTIONS -M $point; done"""
    old, new = box.execute("unshare", "-rm", "bash", "-ec", script, code).stdout.split()
    assert old == new


def test_an_account_from_a_directory_service_has_its_name_and_groups(box):
    entries = {
        "extra/passwd": f"ada:made-up-hash:4321:4321:Ada:{box.home}:/bin/sh\n"
        "bob:x:4322:4322:Bob:/home/bob:/bin/sh\n",
        "extra/group": "staffers:x:4321:\nbuilders:made-up-hash:5000:bob,ada\nothers:x:5001:bob\n",
        "nsswitch.conf": "passwd: extrausers\ngroup: extrausers files\nhosts: files dns\n",
    }
    write_files(box.root, entries)
    set_up = f"""mount --bind {box.root}/extra /var/lib/extrausers
        mount --bind {box.root}/nsswitch.conf /etc/nsswitch.conf"""
    script = "whoami; id -Gn ada; getent passwd ada bob; getent group builders others; true"
    outside, inside = on_machine(box, set_up, script, user=4321)
    assert outside[:3] == inside[:3] == ["ada", "staffers", "builders"] and len(outside) == 7
    assert inside[3:] == [f"ada:x:4321:4321:Ada:{box.home}:/bin/sh", "builders:x:5000:ada"]


def test_an_account_with_no_name_gets_none(box):
    script = "whoami 2> /dev/null || cksum < /etc/passwd"
    outside, inside = on_machine(box, "", script, user=4321)
    assert outside == inside and outside[0].isdigit()


def test_fakeroot_gives_files_to_anyone_even_without_the_environment(box):
    script = """env -i PATH=$PATH fakeroot sh -ec '
        mkdir pkg; touch pkg/a pkg/b; ln -s a pkg/link
        chown 0:0 pkg; chown 70000 pkg/a; chgrp 70001 pkg/b; chown -h 7:8 pkg/link
        tar --numeric-owner -cf pkg.tar pkg'"""
    box.jail(script)
    box.apply()
    with tarfile.open(box.project / "pkg.tar") as archive:
        owners = {member.name: (member.uid, member.gid) for member in archive}
    assert owners == {"pkg": (0, 0), "pkg/a": (70000, 0), "pkg/b": (0, 70001), "pkg/link": (7, 8)}
    assert (box.project / "pkg/a").stat().st_uid == os.getuid()


OWNERS = """
import os
me, group = os.getuid(), os.getgid()
file, here = os.open("file", os.O_RDONLY), os.open(".", os.O_RDONLY)
for change in (
    lambda *ids: os.chown("file", *ids),
    lambda *ids: os.lchown("file", *ids),
    lambda *ids: os.fchown(file, *ids),
    lambda *ids: os.chown("file", *ids, dir_fd=here),
):
    for ids in ((me, group), (-1, group), (me, -1), (-1, -1), (0, -1), (me, 0), (70000, group)):
        try:
            change(*ids)
            print(0, end="")
        except OSError as error:
            print(error.errno, end="")
"""


def test_changing_an_owner_succeeds_and_fails_as_outside(box):
    box.write({"file": "", "owners.py": OWNERS})
    script = f"{PYTHON} owners.py"
    assert box.jail(script).stdout == box.host(script).stdout == "0000111" * 4


def test_fakeroot_works_with_no_supervisor_to_ask(box):
    silent = "def add_rules(rules, *, notify, real=add_rules): real(rules, notify=False)"
    box.use_altered_install({"jail/owners.py": silent})
    script = "touch a; chown $(id -u) a && fakeroot sh -c 'chown 0:0 a && stat -c %u:%g a'"
    assert box.jail(script).stdout == "0:0\n"
