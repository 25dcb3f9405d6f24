"""What happens around every request, before its body is parsed: the key, the limits, the deadline and the log."""

import asyncio
import hmac
import logging
import os
import re
import time
from collections import Counter

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from matcher.serve.metrics import Metrics
from matcher.serve.route_table import RouteTable
from matcher.serve.schemas import problem

logger = logging.getLogger("matcher.requests")

_REQUEST_ID = re.compile(rb"[\w.-]{1,64}")
_HUNG_UP = 499


class _Exchange:
    """One request's progress."""

    def __init__(self, receive: Receive, send: Send, request_id: bytes) -> None:
        self._receive, self._send, self.request_id = receive, send, request_id
        self.body: bytes | None = None
        self.status = 0

    async def read(self, limit: int) -> bool:
        """Whether the body is within the limit. A chunked one has no length to check beforehand."""
        body = bytearray()
        while len(body) <= limit:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ConnectionAbortedError
            body += message.get("body", b"")
            if not message.get("more_body"):
                break
        self.body = bytes(body)
        return len(body) <= limit

    async def replay(self) -> Message:
        if self.body is None:
            return await self._receive()
        body, self.body = self.body, None
        return {"type": "http.request", "body": body}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.request_id)]
        await self._send(message)

    async def abandon_on_hang_up(self, deadline: asyncio.Timeout) -> None:
        await self._receive()
        if not self.status:
            self.status = _HUNG_UP
            deadline.reschedule(0)  # cancels the handler, and with it the queued work


class RequestMiddleware:
    def __init__(
        self,
        app: ASGIApp,
        routes: RouteTable,
        metrics: Metrics,
        api_key: str | None,
        max_body_bytes: int,
        max_open: int,
        timeout: float,
    ) -> None:
        self._routes = routes
        self._app, self._metrics, self._key = app, metrics, api_key and api_key.encode()
        self._max_body_bytes, self._max_open, self._timeout = max_body_bytes, max_open, timeout
        # By route, so that a pool whose database hangs leaves room for ranking.
        self._open: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers = time.perf_counter(), dict(scope["headers"])
        path = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        route, public = self._routes.find(path)
        given = headers.get(b"x-request-id", b"")
        exchange = _Exchange(receive, send, given if _REQUEST_ID.fullmatch(given) else os.urandom(8).hex().encode())
        try:
            refusal = self._refusal(public, route, headers) or await self._serve(scope, route, exchange)
            if refusal and not exchange.status:
                await refusal(scope, receive, exchange.send)
        finally:
            seconds, status = time.perf_counter() - started, exchange.status or 500
            self._metrics.observe(route, status, seconds)
            fields = {"request_id": exchange.request_id.decode(), "route": route, "status": status}
            level = logging.DEBUG if route in ("/health", "/metrics") else logging.INFO
            logger.log(level, "request", extra={"fields": fields | {"ms": round(1000 * seconds, 2)}})

    def _refusal(self, public: bool, route: str, headers: dict[bytes, bytes]) -> Response | None:
        if self._key and not public:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if not (hmac.compare_digest(token.strip(), self._key) and scheme.lower() == b"bearer"):
                return problem(401, "the API key is missing or wrong; send it as `Authorization: Bearer KEY`")
        if (length := headers.get(b"content-length", b"")).isdigit() and int(length[:20]) > self._max_body_bytes:
            return self._too_large()
        if self._open[route] >= self._max_open and route not in ("/health", "/metrics"):
            return problem(429, f"{self._max_open:,} requests are in progress; try again shortly")
        return None

    async def _serve(self, scope: Scope, route: str, exchange: _Exchange) -> Response | None:
        # Every body here is JSON, whatever `curl -d` calls it.
        others = (header for header in scope["headers"] if header[0] != b"content-type")
        scope["headers"] = [*others, (b"content-type", b"application/json")]
        watcher = None
        self._open[route] += 1
        try:
            async with asyncio.timeout(self._timeout) as deadline:
                if not await exchange.read(self._max_body_bytes):
                    return self._too_large()
                watcher = asyncio.create_task(exchange.abandon_on_hang_up(deadline))
                await self._app(scope, exchange.replay, exchange.send)
        except ConnectionAbortedError:
            exchange.status = _HUNG_UP
        except TimeoutError:
            return problem(
                504 if watcher else 408, f"the request passed its deadline of {self._timeout:g} s (--timeout)"
            )
        finally:
            self._open[route] -= 1
            if watcher:
                watcher.cancel()
        return None

    def _too_large(self) -> Response:
        return problem(413, f"the body is over the limit of {self._max_body_bytes:,} bytes (--max-body-bytes)")
