"""Which company proxy the host's environment names for a connection, read as curl reads it."""

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from shadowsh.config.hosts import Address, is_local, spelled

_USUAL_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_PROXY_HOST = re.compile(r"[\w.:%-]{1,253}", re.ASCII)
_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+)):([0-9]{1,5})")
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE")


class ProxyError(Exception):
    """A proxy cannot be used, or has refused. Both texts are safe to print, and hold no login."""

    def __init__(self, why: str, remedy: str, status: int = 0) -> None:
        self.why, self.remedy = why, remedy
        self.status = status  # of an HTTP proxy's answer


class Proxy(NamedTuple):
    """A proxy, with the variable that names it. `trusted` are paths of further CA certificates."""

    variable: str
    scheme: str
    host: str
    port: int
    user: str
    password: str
    trusted: tuple[str, ...]

    def __repr__(self) -> str:
        return f"the proxy {spelled(self.host, self.port)}"

    @property
    def login(self) -> bytes:
        """The header line that logs in to an HTTP proxy, or nothing."""
        import base64

        secret = f"{self.user}:{self.password}".encode(errors="surrogateescape")
        return b"Proxy-Authorization: Basic %b\r\n" % base64.b64encode(secret) if self.user else b""


def _exempts(entry: str, host: str | Address, port: int) -> bool:
    """Whether one entry of NO_PROXY covers a host. A name is not resolved to match a range."""
    if with_port := _WITH_PORT.fullmatch(entry):
        if int(with_port[3]) != port:
            return False
        entry = with_port[1] or with_port[2]
    if isinstance(host, str):
        return f".{host}".endswith("." + entry.removeprefix(".").removesuffix("."))
    with suppress(ValueError):  # a name
        return host in ipaddress.ip_network(entry, strict=False)
    return False


class Proxies:
    """The *_proxy variables of an environment."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._urls: dict[str, tuple[str, str]] = {}  # by protocol: the variable and its value
        for protocol in ("http", "https", "all"):
            for variable in (f"{protocol.upper()}_PROXY", f"{protocol}_proxy"):  # the last wins
                if url := environment.get(variable):
                    self._urls[protocol] = variable, url
        exempt = environment.get("no_proxy") or environment.get("NO_PROXY", "")
        if exempt == "*":
            self._urls.clear()
        self._exempt = exempt.lower().replace(",", " ").split()
        paths = (environment.get(variable, "") for variable in _CERTIFICATE_VARIABLES)
        self._trusted = tuple(path for path in paths if path.startswith("/"))

    @property
    def cover_every_protocol(self) -> bool:
        return "all" in self._urls

    def apply_to(self, host: str | Address, port: int) -> bool:
        """Whether a proxy is set, and the host is neither exempt nor that proxy itself."""
        if not self._urls or any(_exempts(entry, host, port) for entry in self._exempt):
            return False
        return not self.include(host, port)

    def include(self, host: str | Address, port: int) -> bool:
        """Whether one of the proxies is at this host and port."""
        names = ("localhost", "127.0.0.1", "::1", str(host)) if is_local(host) else (str(host),)
        for variable, url in self._urls.values():
            with suppress(ProxyError):  # reported when it is needed
                proxy = self._parse(variable, url)
                if proxy.port == port and proxy.host in names:
                    return True
        return False

    def choose(self, protocol: str) -> Proxy:
        """The proxy for "http", "https" or "all", where `apply_to` holds. Raises ProxyError."""
        chosen = next(each for each in (protocol, "all", "https", "http") if each in self._urls)
        return self._parse(*self._urls[chosen])

    def _parse(self, variable: str, url: str) -> Proxy:
        remedy = f"set {variable} to an http://, https://, socks5:// or socks5h:// URL"
        malformed = ProxyError(f"{variable} is not a well-formed URL", remedy)
        if re.search(r"[/#?].*@", url.partition("://")[2] or url):  # it would be taken for the host
            malformed.remedy = f"in the login in {variable}, write / as %2F, # as %23 and ? as %3F"
            raise malformed
        try:
            parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            host, port = parts.hostname or "", parts.port
        except ValueError:
            raise malformed from None
        if not _PROXY_HOST.fullmatch(host) or port == 0:
            raise malformed
        if parts.scheme not in _USUAL_PORTS:
            raise ProxyError(f"{variable} names a kind of proxy that shadowsh cannot use", remedy)
        user, password = (
            unquote(each or "", errors="surrogateescape")
            for each in (parts.username, parts.password)
        )
        port = port or _USUAL_PORTS[parts.scheme]
        return Proxy(variable, parts.scheme, host, port, user, password, self._trusted)
