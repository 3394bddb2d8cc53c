import subprocess

import pytest
from worldparts import entered

from support import write_files


class World:
    """The sandbox's programs run in it."""

    def __init__(self, directory, enter):
        self.directory, self._enter = directory, enter

    def as_root(self, script):
        """Change the world, as the root of its namespaces."""
        subprocess.run([*self._enter, "bash", "-ec", script], check=True)

    def serve(self, files):
        write_files(self.directory, files)

    @property
    def heard(self):
        return (self.directory / "heard").read_text()


@pytest.fixture
def world(box):
    directory = box.home / "world"
    write_files(directory, {"page": "served"})
    with entered(box, "net.world", directory) as enter:
        names = ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS")
        box.env |= dict.fromkeys([*names, "npm_config_cafile"], str(directory / "ca.pem"))
        yield World(directory, enter)
