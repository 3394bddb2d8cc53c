"""Passing one request to its host, and the reply back without the real values."""

import re
import select
import socket
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from shadowsh.linux.waiting import READABLE, wait_for
from shadowsh.proxy import codings, http, websocket
from shadowsh.proxy.link import Link
from shadowsh.proxy.scrub import Scrubber
from shadowsh.proxy.streams import BLOCK, CutShortError, MalformedError, Stream

_PAUSE_SECONDS = 0.25  # after which a stream's last word is no longer held back
_SMALL_BODY = 1 << 14  # which the kernel takes at once, whether or not the host reads
_LARGEST_KEPT_PACKED = 16 << 20
_MOST_INTERIM_REPLIES = 100
# A host that ignores such a body would take it for a request, with our next headers as its own.
_LIKE_A_REQUEST = re.compile(rb"\s*[A-Za-z_-]*(?:\s|\Z)")


class ClientGoneError(Exception):
    """The client can no longer be written to."""


class Exchange:
    """A request and its reply. They flow at the same time, since a host may answer early."""

    def __init__(
        self, request: http.Request, client: Stream, host: Stream, link: Link, scrubber: Scrubber
    ) -> None:
        self._request, self._client, self._host = request, client, host
        self._link, self._scrubber = link, scrubber
        self.upload_error: MalformedError | None = None
        self.has_heard = False  # the host has begun to answer
        self.has_replied = False  # the client has some of the final reply
        self.keeps_client, self.keeps_host = not request.is_last, not request.is_last
        self._uploader: threading.Thread | None = None
        self._is_uploaded = self.has_client_finished = False
        self._head, self._length = b"", 0
        self._packer: codings.Packer | None = None
        self._parts: list[bytes] = []
        self._queued = 0

    def send(self, head: bytes) -> None:
        """Send the request's head, and start on its body."""
        length = self._request.length
        if 0 <= length <= min(self._client.buffered, _SMALL_BODY):
            body = self._client.read_exactly(length, self._client.wait)
            self._note_start(body)
            self._is_uploaded = True
            self._host.write(head + body)
        else:
            self._host.write(head)
            self._start(self._upload)

    def read_reply(self) -> http.Reply:
        """Read the head of the final reply, and pass on those that come before it."""
        self.has_heard = bool(self._host.peek(self._wait))
        for _ in range(_MOST_INTERIM_REPLIES):
            reply = http.read_reply(self._host, self._request.method, self._wait)
            if reply.status >= 200 or reply.status == 101:
                return reply
            if not self._request.is_old:
                self._write(self._head_for_client(reply, []))
        raise MalformedError("it never comes to a final reply")

    def relay(self, reply: http.Reply) -> None:
        """Pass the reply on, to its end."""
        if reply.status == 101:
            self._relay_websocket(reply)
            return
        if not self._is_uploaded and (reply.is_last or reply.status >= 300):
            self.keeps_client = self.keeps_host = False
        if reply.is_last:
            self.keeps_host = False
        body = http.Body(self._host, reply.length, self._wait)
        for part in self._begin(reply, body):
            self._parts.append(self._scrubber.feed(part))
            self._queued += len(part)
            if self._queued >= BLOCK // 2:
                self._flush()
        self._parts.append(self._scrubber.end())
        self._flush(ending=http.ending(self._length, self._scrubbed(body.trailers)))

    def finish(self) -> None:
        """Wait until the client has sent its whole body, or has given up."""
        if self._uploader:
            self._uploader.join()
        if self.upload_error or not self._is_uploaded:
            self.keeps_client = self.keeps_host = False

    def _start(self, task: Callable[[], None]) -> None:
        uploader = threading.Thread(target=task, daemon=True)
        uploader.start()
        self._uploader = uploader

    def _note_start(self, body: bytes) -> None:
        if body and _LIKE_A_REQUEST.match(body):
            self.keeps_host = False

    def _upload(self) -> None:
        length = self._request.length
        try:
            for number, part in enumerate(http.Body(self._client, length, self._client.wait)):
                if number == 0:
                    self._note_start(part)
                self._forward(http.framed(part, length))
            self._forward(http.ending(length, []))  # trailers could pass for headers
            self._is_uploaded = True
            self._pass_on_finish()
        except (CutShortError, OSError):
            self.has_client_finished = True
            self._host.shut()
        except MalformedError as error:
            self.upload_error = error
            self._host.shut()

    def _forward(self, data: bytes) -> None:
        try:
            self._host.write(data)
        except OSError:  # read on, since many clients look for a reply only once all is sent
            self.keeps_host = False
        self._link.count_now_and_then()

    def _pass_on_finish(self) -> None:
        if self.has_client_finished and self._is_uploaded:
            self.keeps_host = False
            self._host.shut(socket.SHUT_WR)

    def _wait(self) -> None:
        """Wait for the host. First give the client all that it may have."""
        self._flush()
        if self._scrubber.is_holding and not self._wait_for_host(_PAUSE_SECONDS):
            self._parts.append(self._scrubber.pause())
            self._flush()
        while not self._wait_for_host(None):
            pass

    def _wait_for_host(self, seconds: float | None) -> bool:
        """Whether the host has sent more in time. Meanwhile it hears if the client leaves."""
        host, client = self._host.socket.fileno(), self._client.socket.fileno()
        while ready := wait_for(
            {host: READABLE, client: 0 if self.has_client_finished else select.POLLRDHUP}, seconds
        ):
            if host in ready:
                return True
            if ready[client] & ~select.POLLRDHUP:
                raise ClientGoneError
            self.has_client_finished = True
            self._pass_on_finish()
        return False

    def _scrubbed(self, headers: http.Headers) -> http.Headers:
        whole = self._scrubber.whole
        return [(whole(name), whole(value)) for name, value in headers]

    def _head_for_client(self, reply: http.Reply, framing: http.Headers) -> bytes:
        headers = http.without(reply.headers, http.FRAMING | {b"alt-svc", b"upgrade"})
        first = b"HTTP/1.1 %d %b" % (reply.status, self._scrubber.whole(reply.reason))
        return http.head(first, [*self._scrubbed(headers), *framing])

    def _begin(self, reply: http.Reply, body: http.Body) -> Iterable[bytes]:
        """Queue the reply's head. Returns the body's parts, in a form that can be searched."""
        parts: Iterable[bytes] = body
        length, coding = reply.length, codings.coding_of(reply)
        # A file that is stored compressed, such as a .tar.gz, must keep its checksum.
        if coding and 0 < length <= _LARGEST_KEPT_PACKED:
            parts = [b"".join(body)]
            if not self._holds_a_value(codings.unpack(parts, coding)):
                coding = None
        if coding:
            parts, length = codings.unpack(parts, coding), http.CHUNKED
            self._packer = codings.Packer(coding)
        if length < 0:
            length = http.UNTIL_CLOSE if self._request.is_old else http.CHUNKED
        if http.has_body(self._request.method, reply.status):
            framing = http.framing(length)
        else:
            framing = [
                (b"Content-Length", n) for n in http.values(reply.headers, b"content-length")
            ]
        if not self.keeps_client:
            framing.append((b"Connection", b"close"))
        self._head, self._length = self._head_for_client(reply, framing), length
        return parts

    def _holds_a_value(self, parts: Iterable[bytes]) -> bool:
        last = b""
        for part in parts:
            text = last + part
            if self._scrubber.whole(text) != text:
                return True
            last = text[-self._scrubber.longest :]
        return False

    def _flush(self, ending: bytes | None = None) -> None:
        data, self._parts, self._queued = b"".join(self._parts), [], 0
        if self._packer:
            data = self._packer.pack(data, is_last=ending is not None)
        head, self._head = self._head, b""
        self.has_replied |= bool(head)
        self._write(head + http.framed(data, self._length) + (ending or b""))

    def _write(self, data: bytes) -> None:
        if data:
            try:
                self._client.write(data)
            except OSError as error:
                raise ClientGoneError from error
            self._link.count_now_and_then()

    def _relay_websocket(self, reply: http.Reply) -> None:
        if not self._request.wants_websocket or (
            http.tokens(reply.headers, b"upgrade") != [b"websocket"]
            or http.tokens(reply.headers, b"sec-websocket-extensions")
        ):
            raise MalformedError("it changes to a protocol that was not asked for")
        self.keeps_client = self.keeps_host = False
        self.has_replied = True
        upgrade = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]
        self._write(self._head_for_client(reply, upgrade))
        self._start(self._upload_frames)
        for frame in websocket.scrubbed_frames(self._host, self._scrubber, self._host.wait):
            self._write(frame)

    def _upload_frames(self) -> None:
        with suppress(OSError):  # either end may drop it at any time
            while data := self._client.read(BLOCK, self._client.wait):
                self._forward(data)
            self._host.finish()
            return
        self._host.shut()
