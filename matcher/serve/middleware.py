"""What happens around every request, before its body is parsed: the key, the limits, the deadline and the log."""

import asyncio
import hmac
import logging
import random
import re
import time
from contextlib import nullcontext

from fastapi import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from matcher.serve.admission import LARGE_BODY_BYTES, Admission, Lane
from matcher.serve.metrics import Metrics
from matcher.serve.responses import problem
from matcher.serve.route_table import RouteInfo, RouteTable
from matcher.serve.service import Settings

logger = logging.getLogger("matcher.requests")

_PROBES = ("/health", "/metrics")  # never refused for load, and logged only for debugging
_REQUEST_ID = re.compile(rb"[!-~]{1,200}")
_HUNG_UP = 499


class _Exchange:
    """One request's progress."""

    def __init__(self, receive: Receive, send: Send, headers: dict[bytes, bytes]) -> None:
        self._receive, self._send = receive, send
        given_id, length = headers.get(b"x-request-id", b""), headers.get(b"content-length", b"")
        self.request_id = given_id if _REQUEST_ID.fullmatch(given_id) else b"%016x" % random.getrandbits(64)
        self.declared_size = int(length[:20]) if length.isdigit() else 0
        self._chunks: list[bytes] = []
        self.size = 0
        self.has_arrived = False
        self.status = 0

    async def read(self, limit: int) -> bool:
        """Read on until the body ends or passes `limit`, and say whether it is within it."""
        while self.size <= limit and not self.has_arrived:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise ConnectionAbortedError
            self._chunks.append(message.get("body", b""))
            self.size += len(self._chunks[-1])
            self.has_arrived = not message.get("more_body")
        return self.size <= limit

    async def replay(self) -> Message:
        if not self._chunks:
            return await self._receive()
        body, self._chunks = b"".join(self._chunks), []
        return {"type": "http.request", "body": body}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] = [*message["headers"], (b"x-request-id", self.request_id)]
        await self._send(message)

    async def abandon_on_hang_up(self, deadline: asyncio.Timeout) -> None:
        await self._receive()
        if not self.status and not deadline.expired():
            self.status = _HUNG_UP
            deadline.reschedule(0)  # cancels the handler, and with it the queued work


class RequestMiddleware:
    def __init__(self, app: ASGIApp, routes: RouteTable, metrics: Metrics, settings: Settings) -> None:
        self._app, self._routes, self._metrics, self._settings = app, routes, metrics, settings
        self._key = settings.api_key and settings.api_key.encode()
        self._admission = Admission(settings.max_open, unlimited=_PROBES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers = time.perf_counter(), dict(scope["headers"])
        route = self._routes.find(scope["path"].removeprefix(scope.get("root_path", "")) or "/")
        exchange = _Exchange(receive, send, headers)
        try:
            refusal = self._check_key(route, headers) or await self._serve_in_time(scope, route.name, exchange)
            if refusal and not exchange.status:
                if refusal.status_code == 429:
                    await self._admission.hold_refusal()
                await refusal(scope, receive, exchange.send)
        finally:
            self._record(route.name, exchange, time.perf_counter() - started)

    def _check_key(self, route: RouteInfo, headers: dict[bytes, bytes]) -> Response | None:
        if self._key and not route.public:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if not (hmac.compare_digest(token.strip(), self._key) and scheme.lower() == b"bearer"):
                return problem(401, "the API key is missing or wrong; send it as `Authorization: Bearer KEY`")
        return None

    async def _serve_in_time(self, scope: Scope, route: str, exchange: _Exchange) -> Response | None:
        """Serve the request, or return the refusal that it should get."""
        try:
            async with asyncio.timeout(self._settings.timeout) as deadline:
                return await self._admit(scope, route, exchange, deadline)
        except ConnectionAbortedError:
            exchange.status = _HUNG_UP
            return None
        except TimeoutError:
            message = f"the request passed its deadline of {self._settings.timeout:g} s (--timeout)"
            return problem(504 if exchange.has_arrived else 408, message)

    async def _admit(self, scope: Scope, route: str, exchange: _Exchange, deadline: asyncio.Timeout) -> Response | None:
        limit = self._settings.max_body_bytes
        if exchange.declared_size > limit:
            return self._too_large()
        # A small body takes its place only once it has arrived, so that slow senders hold none.
        lane = Lane(route, large=not await exchange.read(min(LARGE_BODY_BYTES, limit)))
        size = exchange.declared_size or limit
        if not self._admission.enter(lane, size):
            return problem(429, "too many requests are in progress; try again shortly")
        watcher = None
        try:
            if not await exchange.read(limit):
                return self._too_large()
            watcher = asyncio.create_task(exchange.abandon_on_hang_up(deadline))
            async with self._admission.turn_for_large(route) if lane.large else nullcontext():
                await self._app(scope, exchange.replay, exchange.send)
            return None
        finally:
            self._admission.leave(lane, size)
            if watcher:
                watcher.cancel()

    def _record(self, route: str, exchange: _Exchange, seconds: float) -> None:
        status = exchange.status or 500
        self._metrics.observe(route, status, seconds)
        fields = {"request_id": exchange.request_id.decode(), "route": route, "status": status}
        level = logging.DEBUG if route in _PROBES else logging.INFO
        logger.log(level, "request", extra={"fields": fields | {"ms": round(1000 * seconds, 2)}})

    def _too_large(self) -> Response:
        limit = self._settings.max_body_bytes
        return problem(413, f"the body is over the limit of {limit:,} bytes (--max-body-bytes)")
