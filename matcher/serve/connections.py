"""What uvicorn does not handle: stalled connections, oversized headers, offers to upgrade, and half-sent answers."""

import asyncio
import sys
from collections.abc import Callable
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from matcher.serve.openai_errors import shaped_for
from matcher.serve.responses import problem

MAX_HEAD_BYTES = 64 * 2**10
_MOST_DROPPED_BYTES = 2 * 2**20  # after a head was refused
_MOST_FILES = 8192


class _Parser(httptools.HttpRequestParser):
    """httptools takes all that follows an offer to upgrade for another protocol, the body too. This one keeps it."""

    unread: bytes | None = None

    def feed_data(self, data: Any) -> None:
        try:
            super().feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if not self.offers_upgrade():
                raise
            self.unread = data[upgrade.args[0] :]

    def offers_upgrade(self) -> bool:
        return self.should_upgrade() and self.get_method() != b"CONNECT"


class _Timer:
    """Calls `expire` some seconds after `start`, unless it is stopped. A second `start` does not delay that."""

    def __init__(self, seconds: float, expire: Callable[[], None]) -> None:
        self._seconds, self._expire = seconds, expire
        self._handle: asyncio.TimerHandle | None = None

    def start(self) -> None:
        self._handle = self._handle or asyncio.get_running_loop().call_later(self._seconds, self._expire)

    def stop(self) -> None:
        if self._handle:
            self._handle.cancel()
            self._handle = None


class _HeadWithBody:
    """A response's transport, which sends the head together with a body that is ready.

    A proxy that has passed a head on cannot ask another replica, so a crash between the two would reach the client.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if data.startswith(b"HTTP/") and not self._head:
            self._head = data
            asyncio.get_running_loop().call_soon(self._send)  # a stream's head does not wait for its first part
        else:
            self._send(data)

    def close(self) -> None:
        self._send()
        self._transport.close()

    def _send(self, data: bytes = b"") -> None:
        data, self._head = self._head + data, b""
        if data and not self.is_closing():
            self._transport.write(data)


class GuardedProtocol(HttpToolsProtocol):
    """One connection. Once a request's head is in, the middleware's deadline and limits take over."""

    timeout: ClassVar[float]
    max_connections: ClassVar[int]
    # The connections that have no whole request in progress, the longest waiting first.
    waiting: ClassVar[dict["GuardedProtocol", None]]

    parser: _Parser

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._new_parser()
        self._unparsed_bytes, self._is_refused = 0, False
        self._reading, self._writing = _Timer(self.timeout, transport.abort), _Timer(self.timeout, transport.abort)
        self._reading.start()
        self.waiting[self] = None
        if len(self.connections) > self.max_connections:
            longest_waiting = next(iter(self.waiting))
            del self.waiting[longest_waiting]
            longest_waiting.transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._reading.stop()
        self._writing.stop()
        self.waiting.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._unparsed_bytes += len(data)
        if self._is_refused:
            if self._unparsed_bytes > _MOST_DROPPED_BYTES:
                self.transport.abort()
            return
        super().data_received(data)
        while (unread := self.parser.unread) is not None:
            # A server may ignore the offer, so the request is read again as if it had made none.
            head = self._head_without_upgrade()
            self._new_parser()
            super().data_received(head + unread)
        if self._unparsed_bytes > MAX_HEAD_BYTES:
            self._refuse_head()
        elif self.cycle is None or self.cycle.response_complete:
            self._reading.start()  # part of a head, or the rest of a body that was refused

    def on_headers_complete(self) -> None:
        self._unparsed_bytes = 0
        if len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers) > MAX_HEAD_BYTES:
            self._refuse_head()
        if self._is_reading_request():
            self._reading.stop()
            super().on_headers_complete()
            self.cycle.transport = _HeadWithBody(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._unparsed_bytes = 0
        if self._is_reading_request():
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._is_reading_request():
            if not self.cycle.response_complete:
                self.waiting.pop(self, None)
            super().on_message_complete()

    def on_response_complete(self) -> None:
        if not self.transport.is_closing() and not self.pipeline:
            self.waiting[self] = None
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._writing.start()  # the client has stopped reading
        super().pause_writing()

    def resume_writing(self) -> None:
        self._writing.stop()
        super().resume_writing()

    def _is_reading_request(self) -> bool:
        return not self.transport.is_closing() and not self._is_refused and not self.parser.offers_upgrade()

    def _new_parser(self) -> None:
        self.parser = _Parser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does, to answer the first

    def _head_without_upgrade(self) -> bytes:
        start = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        headers = [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join([start, *headers, b"", b""])

    def _refuse_head(self) -> None:
        if self.transport.is_closing() or self._is_refused:
            return
        refusal = problem(431, f"the URL and the headers are over the limit of {MAX_HEAD_BYTES:,} bytes")
        body = bytes(shaped_for(getattr(self, "url", b"").partition(b"?")[0].decode("latin-1"), refusal).body)
        head = [
            b"HTTP/1.1 431 Request Header Fields Too Large",
            b"content-type: application/json",
            b"content-length: %d" % len(body),
            b"connection: close",
        ]
        self.transport.write(b"\r\n".join([*head, b"", body]))
        # Closing with bytes unread would reset the connection, so they are dropped until the client closes it.
        self._is_refused = True
        self.transport.write_eof()
        self._reading.start()


def guarded_protocol(timeout: float, max_connections: int) -> type[GuardedProtocol]:
    """The protocol class for one server. Past `max_connections`, a new connection displaces a waiting one."""
    settings = {"timeout": timeout, "max_connections": max_connections, "waiting": {}}
    return type("GuardedProtocol", (GuardedProtocol,), settings)


def allow_connections() -> int:
    """Raise the limit on open files, often only 1,024, as far as is allowed. Returns how many connections fit in it."""
    files = _MOST_FILES
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if hard != resource.RLIM_INFINITY:
            files = min(files, hard)
        if 0 < soft < files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    return files * 7 // 8  # the rest is for the database, the pages' files, and connections that are closing
