"""Deciding whether a request may go on, and writing the head that its host is sent."""

import re

from shadowsh.proxy import codings, http, problems, rules
from shadowsh.proxy.messages import Credential, Target, is_loopback

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)]|([^:]+?)\.?)(?::([0-9]{1,5}))?")
# With these, many servers act on another method or path than the one that the rules judged.
_OVERRIDES = frozenset(
    b"x-http-method-override x-http-method x-method-override x-original-url x-original-uri "
    b"x-original-method x-rewrite-url x-forwarded-uri x-forwarded-method x-forwarded-prefix".split()
)
_METHOD_IN_QUERY = re.compile(rb"(?i)[?&;](?:_|%5f|\.)method=")
# With these, a front server may pass the request to another host.
_OTHER_HOSTS = frozenset(
    b"forwarded x-forwarded-host x-forwarded-server x-host x-original-host "
    b"x-http-host-override".split()
)
# A compressed WebSocket could not be searched, nor could another protocol.
_REWRITTEN = http.FRAMING | {
    *(b"host", b"accept-encoding", b"upgrade", b"http2-settings", b"sec-websocket-extensions"),
    *(b"te", b"trailer", b"proxy-connection"),
}


def named_host(request: http.Request, target: Target) -> str:
    """The host that a request names. Raises RefusedError unless that is the connection's."""
    if not (headers := http.values(request.headers, b"host")):  # as HTTP/1.0 allows
        return target.host
    named = headers[0].decode("latin-1")
    if (parts := _AUTHORITY.fullmatch(named.lower())) and len(headers) == 1:
        host, port = parts[1] or parts[2], int(parts[3] or target.port)
        is_same = host == target.host or (is_loopback(host) and is_loopback(target.host))
        if is_same and port == target.port:
            return host
    raise problems.other_host(target.host, named)


def needs_approval(request: http.Request, credential: Credential, target: Target) -> bool:
    """Whether the person must be asked. Raises RefusedError if the rules refuse the request."""
    if credential.allow is None and not credential.ask:
        return False
    for name, _ in request.headers:
        if name.lower().replace(b"_", b"-") in _OVERRIDES:
            raise problems.overridden(credential.variable, name.decode())
    if _METHOD_IN_QUERY.search(request.target):
        raise problems.overridden(credential.variable, "_method")
    method, path = request.method.decode(), request.path
    verdict = rules.judge(credential.allow, credential.ask, method, path)
    if verdict == "refuse":
        rule = rules.rule_for(method, path)
        if credential.only_reads:
            raise problems.only_reads(credential.variable, rule, target)
        raise problems.no_rule(credential.variable, rule, is_clear=rules.is_clear(path))
    return verdict == "ask"


def head_for_host(request: http.Request, target: Target, headers: http.Headers) -> bytes:
    """A request's head with these headers, in the one spelling that every server reads alike."""
    own = f"[{target.host}]" if ":" in target.host else target.host
    (host,) = http.values(headers, b"host") or [f"{own}:{target.port}".encode()]
    sent = [(b"Host", host), *http.without(headers, _REWRITTEN | _OTHER_HOSTS)]
    sent.append((b"Accept-Encoding", codings.acceptable(request)))
    if request.length or http.values(headers, b"content-length"):
        sent += http.framing(request.length)
    if request.wants_websocket:
        sent += [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
    elif request.is_last:
        sent.append((b"Connection", b"close"))
    return http.head(b"%b %b HTTP/1.1" % (request.method, request.target), sent)
