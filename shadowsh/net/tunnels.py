"""Asking a company's proxy for a tunnel to a host."""

import re
import socket
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from shadowsh.config.hosts import Address, spelled
from shadowsh.net import dialling
from shadowsh.net.proxy import Proxy, ProxyError
from shadowsh.text.quoting import printable

LOGIN_NEEDED = 407

_LARGEST_ANSWER = 1 << 14
_STATUS = re.compile(rb"HTTP/1\.[01] (([1-9]\d\d)[^\r\n]{0,80})")


def _failure(proxy: Proxy, what: str, error: Exception) -> ProxyError:
    cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None) or error
    why = printable(str(cause).encode(errors="replace")[:120])
    return ProxyError(f"{proxy} {what}: {why}", f"check {proxy.variable}")


def connect_to(proxy: Proxy) -> socket.socket:
    """A plain socket on which to talk to the proxy. Raises ProxyError."""
    try:
        connection = dialling.connect(dialling.resolve(proxy.host), proxy.port)
    except (OSError, UnicodeError) as error:
        raise _failure(proxy, "cannot be reached", error) from None
    connection.settimeout(dialling.CONNECT_SECONDS)
    if proxy.scheme != "https":
        return connection

    from shadowsh.net import tlsbridge

    try:
        with connection:
            return tlsbridge.secured(connection, proxy.host, proxy.trusted)
    except (OSError, ValueError) as error:
        failure = _failure(proxy, "failed the TLS handshake", error)
        failure.remedy += ", or name the proxy's CA certificate in SSL_CERT_FILE"
        raise failure from None


def open_tunnel(proxy: Proxy, host: str | Address, port: int) -> socket.socket:
    """A socket that leads through the proxy to the host. Raises ProxyError."""
    with ExitStack() as stack:
        connection = stack.enter_context(connect_to(proxy))
        ask = _ask_by_socks if proxy.scheme.startswith("socks") else _ask_by_http
        try:
            ask(connection, proxy, host, port)
        except OSError as error:
            raise _failure(proxy, "did not answer", error) from None
        stack.pop_all()
    return connection


def _ask_by_http(connection: socket.socket, proxy: Proxy, host: str | Address, port: int) -> None:
    wanted = spelled(host, port).encode()
    connection.sendall(b"CONNECT %b HTTP/1.1\r\nHost: %b\r\n%b\r\n" % (wanted, wanted, proxy.login))
    answer = b""
    # Byte by byte, since what follows belongs to the tunnel.
    while not answer.endswith((b"\n\r\n", b"\n\n")):
        byte = connection.recv(1)
        answer += byte
        if not byte or len(answer) > _LARGEST_ANSWER or not b"HTTP/".startswith(answer[:5]):
            answer = b""
            break
    if not (line := _STATUS.match(answer)):
        raise ProxyError(f"{proxy} gave no HTTP answer", f"check {proxy.variable}")
    if (status := int(line[2])) // 100 != 2:
        remedy = f"ask who runs the proxy, or add {host} to NO_PROXY"
        if status == LOGIN_NEEDED:
            remedy = f"put a valid login in {proxy.variable}"
        raise ProxyError(f"{proxy} answered {printable(line[1].strip())}", remedy, status)


def _ask_by_socks(connection: socket.socket, proxy: Proxy, host: str | Address, port: int) -> None:
    import python_socks
    from python_socks.sync import Proxy as Client

    # As the hop before the proxy, this gives the library the connection that we have made.
    made: Any = SimpleNamespace(connect=lambda *_, **__: connection)
    place = python_socks.ProxyType.SOCKS5, proxy.host, proxy.port
    client = Client(*place, proxy.user, proxy.password, rdns=True, forward=made)
    try:
        client.connect(str(host), port)
    except (python_socks.ProxyError, ValueError) as error:
        raise _failure(proxy, "refused", error) from None
