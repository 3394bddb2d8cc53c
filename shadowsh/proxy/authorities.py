"""The certificate authorities that vouch for a credential's hosts inside the jail.

Each host has its own, so one can be added without disturbing the clients that are running.
"""

import datetime
import ipaddress
import secrets
import ssl
import threading
from contextlib import suppress
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from shadowsh.linux.handles import memory_file
from shadowsh.proxy.messages import is_loopback

_PEM = serialization.Encoding.PEM
_LIFE = datetime.timedelta(days=390)  # some clients refuse a longer one
_MOST_CONTEXTS = 256
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EVERY_ADDRESS = [x509.IPAddress(ipaddress.ip_network(each)) for each in ("0.0.0.0/0", "::/0")]


class _Authority(NamedTuple):
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate


def _names(host: str) -> list[x509.GeneralName]:
    names: list[x509.GeneralName] = []
    for each in _LOOPBACK if host == "localhost" else (host,):
        try:
            names.append(x509.IPAddress(ipaddress.ip_address(each)))
        except ValueError:
            names.append(x509.DNSName(each))
    return names


def _constraints(host: str) -> x509.NameConstraints:
    """Limit names and addresses both: a kind that the constraints leave out is not limited."""
    if host == "localhost":
        ranges = [x509.IPAddress(ipaddress.ip_network(each)) for each in _LOOPBACK[1:]]
        return x509.NameConstraints([x509.DNSName(host), *ranges], None)
    with suppress(ValueError):  # a name
        address = x509.IPAddress(ipaddress.ip_network(host))
        return x509.NameConstraints([x509.DNSName("invalid"), address], None)
    return x509.NameConstraints([x509.DNSName(host.removeprefix("*."))], _EVERY_ADDRESS)


def _draft(title: str, key: ec.EllipticCurvePrivateKey, *, is_ca: bool) -> x509.CertificateBuilder:
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=is_ca,
        crl_sign=is_ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(_subject(title))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + _LIFE)
        .add_extension(x509.BasicConstraints(is_ca, 0 if is_ca else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _subject(title: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, title)])


def _make_authority(host: str) -> _Authority:
    key = ec.generate_private_key(ec.SECP256R1())
    title = f"shadowsh credential proxy {secrets.token_hex(8)}"  # clients find an issuer by name
    draft = _draft(title, key, is_ca=True).issuer_name(_subject(title))
    limited = draft.add_extension(_constraints(host), critical=True)
    return _Authority(key, limited.sign(key, hashes.SHA256()))


def _make_context(host: str, authority: _Authority) -> ssl.SSLContext:
    key = ec.generate_private_key(ec.SECP256R1())
    issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(authority.key.public_key())
    certificate = (
        _draft("shadowsh credential proxy", key, is_ca=False)
        .issuer_name(authority.certificate.subject)
        .add_extension(issuer, critical=False)
        .add_extension(x509.SubjectAlternativeName(_names(host)), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(authority.key, hashes.SHA256())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.set_alpn_protocols(["http/1.1"])
    plain = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    with open(memory_file(b"certificate"), "wb", buffering=0) as file:  # ssl takes only a path
        file.write(key.private_bytes(_PEM, *plain) + certificate.public_bytes(_PEM))
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context


def _covers(pattern: str, host: str) -> bool:
    return host == pattern or (pattern.startswith("*.") and host.endswith(pattern[1:]))


def _canonical(host: str) -> str:
    return "localhost" if is_loopback(host) else host.lower()


class Authorities:
    """Makes authorities and hosts' certificates when they are first needed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._authorities: dict[str, _Authority] = {}
        self._contexts: dict[str, ssl.SSLContext] = {}

    def _for(self, host: str) -> _Authority:
        """The oldest that covers a host, since every client that may reach the host trusts it."""
        for pattern, authority in self._authorities.items():
            if _covers(pattern, host):
                return authority
        return self._authorities.setdefault(host, _make_authority(host))

    def certificates(self, hosts: list[str]) -> bytes:
        """Cover these hosts too, and return every authority's certificate."""
        with self._lock:
            for host in hosts:
                self._for(_canonical(host))
            made = self._authorities.values()
            return b"".join(each.certificate.public_bytes(_PEM) for each in made)

    def context_for(self, host: str) -> ssl.SSLContext:
        """What a client is served with, in the place of this host."""
        with self._lock:
            if (host := _canonical(host)) not in self._contexts:
                if len(self._contexts) >= _MOST_CONTEXTS:
                    self._contexts.clear()
                self._contexts[host] = _make_context(host, self._for(host))
            return self._contexts[host]
