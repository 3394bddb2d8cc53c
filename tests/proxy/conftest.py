import pytest

from shadowsh.proxy.handle import CredentialProxy

from proxy.rig import HOST, Rig, certify


@pytest.fixture(scope="session")
def proxy():
    with CredentialProxy() as proxy:
        yield proxy


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return certify(tmp_path_factory.mktemp("host"), HOST, "a.wild.test", "localhost", "192.0.2.10")


@pytest.fixture
def rig(proxy, certificate, tmp_path):
    with Rig(proxy, certificate, tmp_path) as rig:
        yield rig
