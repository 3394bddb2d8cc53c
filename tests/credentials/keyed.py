"""Driving keyed_world.py, and searching for a key."""

import json
import subprocess
from contextlib import contextmanager

from worldparts import entered

from support import PYTHON, write_files

KEY = "made-up-key-5be1c07a9d42"
COMPANY_PROXY = {"https_proxy": "http://me:made-up@proxy.test:3128"}
CA_VARIABLES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS"),
    *("REQUESTS_CA_BUNDLE", "npm_config_cafile"),
)
# It prints where it finds the key. It has only the reversed key, or it would find its own copy.
SEARCH = r"""
import glob, os, re, sys

backwards = sys.argv[1].encode()

def files(top):
    for directory, _, names in os.walk(top):
        yield from (p for name in names if os.path.isfile(p := f"{directory}/{name}"))

def memory(process):
    with open(f"{process}/maps") as maps, open(f"{process}/mem", "rb", 0) as mem:
        for start, end in re.findall(r"(?m)^(\w+)-(\w+) rw", maps.read()):
            mem.seek(int(start, 16))
            yield mem.read(int(end, 16) - int(start, 16))

def whole(path):
    with open(path, "rb") as file:
        yield file.read()

tops = (os.environ["HOME"], "/tmp", "/run", "/dev/shm")
paths = [path for top in tops for path in files(top)] + glob.glob("/proc/*/[ce][mn][dv]*")
places = {path: whole(path) for path in paths}
others = set(glob.glob("/proc/[0-9]*")) - {f"/proc/{os.getpid()}"}  # reversing makes the key here
places |= {f"{process}/mem": memory(process) for process in others}
for place, parts in places.items():
    try:
        if any(backwards in part[::-1] for part in parts):
            print("found in", place)
    except OSError:
        pass
print("searched")
"""


class KeyedWorld:
    """The sandbox's programs run in it."""

    def __init__(self, directory):
        self.directory = directory

    def serve(self, files):
        write_files(self.directory, files)

    def accept(self, *keys):
        self.serve({"keys": "\n".join(keys)})

    @property
    def heard(self):
        """Each request, with its host, method, path and key; or a tunnel, with its target."""
        return [*map(json.loads, (self.directory / "heard").read_text().splitlines())]

    @property
    def keys(self):
        """The keys that requests have carried."""
        return {each["key"] for each in self.heard if each.get("key")}

    def forget(self):
        (self.directory / "heard").write_text("")


@contextmanager
def keyed_world(box):
    """Put a sandbox into a world whose server accepts KEY, and trust that server's CA."""
    directory = box.root / "world"
    write_files(directory, {"page": "served", "open/page": "open", "keys": KEY, "heard": ""})
    with entered(box, "credentials.keyed_world", directory):
        write_files(box.home, {"company-ca.pem": (directory / "ca.pem").read_text()})
        box.env |= dict.fromkeys(CA_VARIABLES, str(box.home / "company-ca.pem"))
        yield KeyedWorld(directory)


def search_command(box, key=KEY):
    """A command that searches the jail's files, variables and memory. It prints only "searched"."""
    box.write({"search.py": SEARCH})
    return f"{PYTHON} -I {box.project}/search.py {key[::-1]}"


def found_in_state(box, key=KEY):
    """The files of the state directory that hold the key."""
    found = subprocess.run(["grep", "-rlsF", "-D", "skip", key, box.state], capture_output=True)
    return found.stdout.decode().splitlines()
