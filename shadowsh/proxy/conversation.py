"""Serving one connection from a cell: its TLS, and each of its requests in turn."""

import collections
import select
import socket
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus

from shadowsh.linux.waiting import wait_for
from shadowsh.proxy import admission, http, problems, rules
from shadowsh.proxy.authentication import Substitution, substitute
from shadowsh.proxy.authorities import Authorities
from shadowsh.proxy.exchange import ClientGoneError, Exchange
from shadowsh.proxy.link import DialError, Link
from shadowsh.proxy.messages import Credential, Kind, Question, Target, Use, is_loopback
from shadowsh.proxy.problems import RefusedError
from shadowsh.proxy.scrub import Scrubber, forms_of
from shadowsh.proxy.streams import BLOCK, CutShortError, MalformedError, Stream, Wait
from shadowsh.proxy.upstream import Verifiers

_TLS_HANDSHAKE = b"\x16"
_OFFERS_HTTP2 = b"\x02h2"
_HANDSHAKE_SECONDS = 30
_LINGER_SECONDS = 10


@dataclass
class Shared:
    """What all connections have in common."""

    authorities: Authorities = field(default_factory=Authorities)
    verifiers: Verifiers = field(default_factory=Verifiers)
    requests: collections.Counter[int] = field(default_factory=collections.Counter)


def _within(stream: Stream, seconds: float) -> Wait:
    deadline = time.monotonic() + seconds

    def wait() -> None:
        if not stream.wait(deadline - time.monotonic()):
            raise TimeoutError("it did not answer in time")

    return wait


def _reason(error: Exception) -> object:
    return getattr(error, "reason", None) or getattr(error, "strerror", None) or error


class Conversation:
    """One connection from a cell. The connection to the host is made when a request needs it."""

    def __init__(
        self, inner: socket.socket, channel: socket.socket, target: Target, shared: Shared
    ) -> None:
        self._target, self._shared = target, shared
        self._client = Stream(inner)
        self._link = Link(channel, self._client)
        self._host: Stream | None = None
        self._exchange: Exchange | None = None
        self._forms = forms_of(target.credentials)
        self._scrubber = Scrubber(self._forms)
        self._tally = hash(target.host) % 1024  # a wildcard has no end of hosts

    def serve(self) -> None:
        """Serve the connection to its end, and tell the supervisor how that went."""
        is_orderly = False
        try:
            with suppress(OSError, ClientGoneError):  # the client may drop it at any time
                is_orderly = not self._greet() or self._serve_requests()
        finally:
            self._hang_up_on_host()
            if is_orderly:
                self._client.finish()
            else:
                self._client.shut(socket.SHUT_RD)
            if self._exchange:
                self._exchange.finish()
            self._drop_host()
            with suppress(OSError):  # the client or the supervisor has gone
                self._link.count()
                if is_orderly:
                    self._linger()
            with suppress(OSError):  # the supervisor has gone
                self._link.tell(Kind.DONE, is_orderly)

    def _linger(self) -> None:
        """Read what the client still sends, or a reset could take our last reply from it."""
        deadline = time.monotonic() + _LINGER_SECONDS
        while (left := deadline - time.monotonic()) > 0 and self._client.wait(left):
            if not self._client.socket.recv(BLOCK):
                return

    def _greet(self) -> bool:
        """Shake hands if the client speaks TLS. Returns whether it goes on to send something."""
        client, host = self._client, self._target.host
        hello = client.peek(client.wait)
        if not hello.startswith(_TLS_HANDSHAKE):
            return bool(hello)
        earlier_requests = self._shared.requests[self._tally]
        try:
            client.start_tls(self._shared.authorities.context_for(host), None, client.wait)
            if client.peek(client.wait):
                return True
            why = ""
        except OSError as error:
            why = str(_reason(error))
        is_certain = "CERTIFICATE" in why or "UNKNOWN_CA" in why
        if not is_certain:
            if _OFFERS_HTTP2 in hello and b"http/1.1" not in hello:
                self._link.problem(problems.needs_http2(host))
                return False
            if why.isupper() and "ALERT" not in why and "BAD_RECORD_MAC" not in why:
                self._link.problem(problems.bad_request(host, f"its TLS failed ({why})").problem)
                return False
        # A client with a pool opens spare connections, and closes them unused.
        if is_certain or self._shared.requests[self._tally] == earlier_requests:
            self._link.problem(problems.untrusted(host, is_certain=is_certain))
        return False

    def _serve_requests(self) -> bool:
        """Returns False if a reply had to be cut short."""
        client = self._client
        while client.peek(client.wait):
            request, self._exchange = None, None
            try:
                request = self._read_request()
                exchange = self._pass_on(request, self._admit(request))
            except RefusedError as refusal:
                self._link.problem(refusal.problem)
                if self._exchange and self._exchange.has_replied:
                    return False
                if not self._refuse(request, refusal):
                    break
            else:
                if exchange.keeps_client:
                    exchange.finish()
                if not exchange.keeps_client:
                    break
                if not exchange.keeps_host:
                    self._drop_host()
            self._link.count()
        return True

    def _read_request(self) -> http.Request:
        try:
            request = http.read_request(self._client, self._client.wait)
        except CutShortError:
            raise ClientGoneError from None
        except http.Http2Error:
            raise RefusedError(505, problems.needs_http2(self._target.host)) from None
        except MalformedError as error:
            raise problems.bad_request(self._target.host, error) from None
        self._shared.requests[self._tally] += 1
        return request

    def _refuse(self, request: http.Request | None, refusal: RefusedError) -> bool:
        """Answer a request ourselves. Returns whether another may follow."""
        goes_on = bool(request and not (request.length or request.is_last or self._exchange))
        text = f"shadow: {refusal.problem.message}\nhint: {refusal.problem.hint}\n".encode()
        headers = [(b"Content-Type", b"text/plain; charset=utf-8"), *http.framing(len(text))]
        if not goes_on:
            headers.append((b"Connection", b"close"))
        first = f"HTTP/1.1 {refusal.status} {HTTPStatus(refusal.status).phrase}".encode()
        is_head = request and request.method == b"HEAD"
        self._client.write(http.head(first, headers) + (b"" if is_head else text))
        return goes_on

    def _admit(self, request: http.Request) -> Substitution:
        """Decide which real values a request gets. Raises RefusedError."""
        target = self._target
        admission.named_host(request, target)
        real = substitute(request.headers, target.credentials)
        if real.credentials and not (self._client.tls or is_loopback(target.host)):
            self._link.problem(problems.plain(target.host, real.credentials[0].variable))
            return Substitution(request.headers, [], {})
        if not real.is_valid:
            raise problems.bad_value(" or ".join(each.variable for each in real.credentials))
        try:
            for each in [
                c for c in real.credentials if admission.needs_approval(request, c, target)
            ]:
                self._ask(request, each)
        except RefusedError:
            self._note_use(request, real, 403, refused=True)
            raise
        return real

    def _ask(self, request: http.Request, credential: Credential) -> None:
        method, path = request.method.decode(), rules.shown_path(request.path)
        if not self._link.ask(Question(credential.variable, method, path)):
            raise problems.not_approved(credential.variable, rules.rule_for(method, request.path))
        if wait_for({self._client.socket.fileno(): select.POLLRDHUP}, 0):
            raise ClientGoneError  # it has given up, and takes the request to have failed

    def _note_use(
        self, request: http.Request, real: Substitution, status: int, *, refused: bool = False
    ) -> None:
        for credential in real.credentials:
            method, path = request.method.decode(), rules.shown_path(request.path)
            self._link.tell(Kind.USED, Use(credential.variable, method, path, status, refused))

    def _pass_on(self, request: http.Request, real: Substitution) -> Exchange:
        """Send a request to the host, and relay the reply. Raises RefusedError."""
        if self._host and not self._host.is_quiet():
            self._drop_host()
        is_reused = self._host is not None
        host = self._host or self._connect(admission.named_host(request, self._target))
        scrubber = Scrubber(self._forms | real.logins) if real.logins else self._scrubber
        exchange = self._exchange = Exchange(request, self._client, host, self._link, scrubber)
        try:
            status = 0
            try:
                exchange.send(admission.head_for_host(request, self._target, real.headers))
                reply = exchange.read_reply()
                status = reply.status
            finally:
                self._note_use(request, real, status)
            exchange.relay(reply)
            return exchange
        except (MalformedError, OSError) as error:
            if exchange.upload_error:
                raise problems.bad_request(self._target.host, exchange.upload_error) from None
            if exchange.has_client_finished and (exchange.has_replied or not exchange.has_heard):
                raise ClientGoneError from None
            is_safe = request.method in (b"GET", b"HEAD") and not request.length
            if exchange.has_heard or not (is_reused and is_safe):
                raise problems.bad_reply(self._target.host, _reason(error)) from None
        self._drop_host()  # the host closed an idle connection just as we used it
        return self._pass_on(request, real)

    def _connect(self, name: str) -> Stream:
        """Connect to the host, with verified TLS if the client has TLS."""
        try:
            host = self._host = Stream(self._link.dial())
            if self._client.tls:
                context = self._shared.verifiers.context_for(self._target.trust, self._link.roots)
                host.start_tls(context, name, _within(host, _HANDSHAKE_SECONDS))
        except (DialError, OSError) as error:
            self._drop_host()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise problems.unverified(name, error.verify_message) from None
            raise problems.unreachable(name, _reason(error)) from None
        return host

    def _hang_up_on_host(self) -> None:
        if self._host:
            self._host.shut()

    def _drop_host(self) -> None:
        """Close the connection to the host. No other thread may be using it."""
        if self._host:
            self._host.shut()
            self._host.socket.close()
            self._host = None
