"""The proxy's process, and its certificate authorities."""

import os
import signal
import ssl
import subprocess
from pathlib import Path

import pytest
from cryptography import x509

from shadowsh.linux.waiting import wait_readable
from shadowsh.proxy import authorities
from shadowsh.proxy.handle import CredentialProxy

from proxy.rig import HOST, Rig
from support import EVENT_SECONDS, PYTHON, wait_until

ATTEMPTS = """
import os, socket, sys
from shadowsh.proxy import confinement
path = sys.argv[1]
if sys.argv[2:]:
    confinement.confine()
for name, attempt in dict(
    read=lambda: open(path).close(),
    write=lambda: open(path, "a").close(),
    truncate=lambda: os.truncate(path, 0),
    chmod=lambda: os.chmod(path, 0o600),
    touch=lambda: os.utime(path),
    mkdir=lambda: os.mkdir(path + ".d"),
    remove=lambda: os.unlink(path),
    socket=socket.socket,
).items():
    try:
        attempt()
        print(name)
    except OSError:
        pass
"""


def test_a_confined_process_can_touch_no_file_and_make_no_socket(tmp_path):
    (path := tmp_path / "file").touch()
    assert subprocess.check_output([PYTHON, "-c", ATTEMPTS, path, "confined"]) == b""
    assert len(subprocess.check_output([PYTHON, "-c", ATTEMPTS, path]).split()) == 8


def test_the_proxy_is_confined_and_its_memory_is_hidden(rig):
    assert "Seccomp:\t2" in Path(f"/proc/{rig.proxy.pid}/status").read_text()
    Path(f"/proc/{os.getpid()}/mem").open("rb").close()
    with pytest.raises(PermissionError):
        Path(f"/proc/{rig.proxy.pid}/mem").open("rb").close()


def test_it_starts_when_needed_and_dies_with_its_owner():
    script = """
import sys
from shadowsh.proxy.handle import CredentialProxy
proxy = CredentialProxy()
assert proxy.pid is None
proxy.certificates(["api.test"])
assert not {"cryptography", "h11", "ssl"} & sys.modules.keys()
print(proxy.pid, flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PYTHON, "-c", script], **pipes) as owner:
        process = os.pidfd_open(int(owner.stdout.readline()))
        assert not wait_readable(process, seconds=0)
        owner.kill()
    assert wait_readable(process, seconds=EVENT_SECONDS)
    os.close(process)


def test_a_killed_proxy_is_reported_and_replaced(certificate, tmp_path):
    with CredentialProxy() as proxy, Rig(proxy, certificate, tmp_path) as rig:
        assert rig.fetch().status == 200
        os.kill(proxy.pid, signal.SIGKILL)
        os.waitid(os.P_PID, proxy.pid, os.WEXITED | os.WNOWAIT)
        assert rig.first_problem().kind == "stopped"
        rig.bundle.write_bytes(proxy.certificates([HOST]))
        assert rig.fetch().status == 200


def test_a_cut_ends_a_connection_that_waits_for_its_host(rig):
    rig.serve(lambda handler: handler.rfile.read())
    (client := rig.client()).request("GET", "/")
    wait_until(lambda: rig.heard)
    rig.connections[0].cut()
    with pytest.raises(OSError):
        client.getresponse()
    wait_until(lambda: rig.ended)
    assert rig.problems == []


@pytest.mark.parametrize(
    ("added", "host"), [("*.wild.test", "a.wild.test"), ("192.0.2.10", "192.0.2.10")]
)
def test_a_host_can_be_added_without_disturbing_earlier_clients(rig, added, host):
    before = rig.bundle.read_bytes()
    after = rig.proxy.certificates([added])
    assert after.startswith(before) and b"PRIVATE" not in after
    assert rig.fetch().status == 200
    rig.host = host
    with pytest.raises(ssl.SSLCertVerificationError):
        rig.fetch()
    rig.bundle.write_bytes(after)
    assert rig.fetch().status == 200
    for each in x509.load_pem_x509_certificates(after):
        assert each.extensions.get_extension_for_class(x509.NameConstraints).critical


def is_accepted(authority, host):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(
        cadata=authority.certificate.public_bytes(authorities._PEM).decode()
    )
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = context.wrap_bio(back, there, server_hostname=host)
    server = authorities._make_context(host, authority).wrap_bio(there, back, server_side=True)
    for end in (client, server):
        with pytest.raises(ssl.SSLWantReadError):
            end.do_handshake()
    try:
        client.do_handshake()
    except ssl.SSLCertVerificationError:
        return False
    return True


def test_an_authority_cannot_vouch_for_another_host():
    hosts = [HOST, "other.test", "192.0.2.10", "2001:db8::1", "localhost"]
    for own in hosts:
        authority = authorities._make_authority(own)
        assert [host for host in hosts if is_accepted(authority, host)] == [own]
