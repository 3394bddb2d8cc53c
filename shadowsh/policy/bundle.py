"""The certificate authorities that the person trusts, for a bundle that also has the proxy's."""

import os
from collections.abc import Iterable
from functools import lru_cache

from shadowsh.policy.generated import CERTIFICATE_VARIABLES, certificates_in

TRUSTING_VARIABLES = (*CERTIFICATE_VARIABLES, "AWS_CA_BUNDLE", "CODEX_CA_CERTIFICATE", "DENO_CERT")
BUNDLE_VARIABLE = "SHADOWSH_CA_BUNDLE"  # names the bundle too, and no start-up file sets it

_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


@lru_cache(maxsize=16)
def _certificates_as_of(path: str, _inode: int, _changed: int) -> bytes:
    return certificates_in(path)


def _certificates(path: str) -> bytes:
    try:
        status = os.stat(path)
    except OSError:
        return b""
    return _certificates_as_of(path, status.st_ino, status.st_ctime_ns)


def trusted_certificates(files: Iterable[str]) -> bytes:
    """Those of the system and of the person's own files, in PEM."""
    system = next(filter(None, map(_certificates, _SYSTEM_BUNDLES)), b"")
    return b"".join(dict.fromkeys([*map(_certificates, files), system]))
