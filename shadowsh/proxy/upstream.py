"""The TLS settings with which the proxy verifies real hosts."""

import os
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress

from shadowsh.proxy.messages import Trust
from shadowsh.proxy.roots import read_roots, version_of

# For a Python whose own OpenSSL was built for another distribution.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_MOST_CONTEXTS = 16


class Verifiers:
    """Keeps a context for each set of roots. Make it while the system's can still be read."""

    def __init__(self) -> None:
        default = ssl.get_default_verify_paths()
        files = filter(os.path.isfile, (default.openssl_cafile, *_SYSTEM_BUNDLES))
        self._system = read_roots(Trust(tuple(files), (default.openssl_capath,)))
        self._lock = threading.Lock()
        self._contexts: dict[object, ssl.SSLContext] = {}

    def context_for(self, trust: Trust, fetch_roots: Callable[[], list[str]]) -> ssl.SSLContext:
        key = trust, version_of(trust)
        if context := self._contexts.get(key):
            return context
        roots = fetch_roots()
        with self._lock:
            if key not in self._contexts:
                if len(self._contexts) >= _MOST_CONTEXTS:
                    self._contexts.clear()
                self._contexts[key] = _make_context([*self._system, *roots])
            return self._contexts[key]


def _make_context(roots: list[str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a company's intermediate, as for curl
    context.set_alpn_protocols(["http/1.1"])
    for root in dict.fromkeys(roots):
        with suppress(ssl.SSLError):  # a damaged one must not take the others with it
            context.load_verify_locations(cadata=root)
    return context
