"""Set-ups that need root: a file system that can lose power, and FUSE.

Each is made in a mount namespace of its own, and shadowsh runs in it as an ordinary account.
"""

import fcntl
import functools
import os
import pwd
import struct
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from shadowsh.linux import mounts, namespaces
from shadowsh.linux.libc import call

from support import Sandbox

ACCOUNT = pwd.getpwnam(os.environ.get("SHADOWSH_TEST_USER", "daemon"))
AS_ACCOUNT = ["setpriv", f"--reuid={ACCOUNT.pw_uid}", f"--regid={ACCOUNT.pw_gid}", "--clear-groups"]

_SHUTDOWN = 0x8004587D  # EXT4_IOC_SHUTDOWN
# What still reaches the disk: the journal, which has names and sizes but no contents; or nothing.
CUTS = {"journal": 1, "nothing": 2}


def run(*argv):
    subprocess.run(argv, check=True)


def in_own_mounts(test):
    """Run a test in a thread with private mounts, and in a directory that anyone may enter."""

    def isolated(arguments):
        call("unshare", namespaces.MOUNT)
        mounts.stop_propagation()
        with tempfile.TemporaryDirectory(dir="/var/tmp") as directory:
            os.chmod(directory, 0o755)
            test(**arguments | {"tmp_path": Path(directory)})

    @functools.wraps(test)
    def wrapper(**arguments):
        with ThreadPoolExecutor(1) as thread:
            thread.submit(isolated, arguments).result()

    return wrapper


def sandbox_of_account(root, backend=""):
    box = Sandbox(root, backend=backend)
    run("chown", "-R", f"{ACCOUNT.pw_uid}:{ACCOUNT.pw_gid}", root)
    box.prefix = AS_ACCOUNT
    return box


class Disk:
    """A small ext4 file system in a file, mounted at `point`."""

    def __init__(self, directory, point):
        self._image, self._saved, self.point = directory / "image", directory / "saved", point
        self._is_mounted = False
        run("truncate", "-s", "24M", self._image)
        run("/sbin/mkfs.ext4", "-q", "-b", "4096", self._image)
        self._mount()

    def _mount(self):
        # With no commit of its own, so that only what shadowsh syncs is safe.
        run("mount", "-o", "loop,commit=600", self._image, self.point)
        self._is_mounted = True

    def close(self):
        if self._is_mounted:
            run("umount", "--lazy", self.point)
            self._is_mounted = False

    def _start_from(self, image):
        """Mount a copy, since the old file may stay attached for a moment."""
        self.close()
        run("cp", "--sparse=always", image, f"{self._image}.next")
        os.rename(f"{self._image}.next", self._image)
        self._mount()

    def save(self):
        run("sync", "-f", self.point)
        run("cp", "--sparse=always", self._image, self._saved)

    def load(self):
        self._start_from(self._saved)

    def cut_power(self, cut):
        opened = os.open(self.point, os.O_RDONLY)
        fcntl.ioctl(opened, _SHUTDOWN, struct.pack("I", CUTS[cut]))
        os.close(opened)

    def restart(self):
        self._start_from(self._image)
