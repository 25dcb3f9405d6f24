"""What happens around every request, before its body is parsed: the key, the limits, the deadline and the log."""

import asyncio
import logging
import time
from contextlib import nullcontext, suppress

from fastapi import Request, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from matcher.serve.admission import LARGE_BODY_BYTES, LONGEST_DELAY, Admission, Lane
from matcher.serve.openai_errors import shaped_for
from matcher.serve.request_log import RequestLine
from matcher.serve.responses import problem
from matcher.serve.route_table import RouteTable
from matcher.serve.service import Service

_PROBES = ("/health", "/metrics")  # never refused for load, and logged only for debugging
_HUNG_UP = 499
_HANDED_OVER = "matcher.handed_over"  # in a request's scope


class _Later(Response):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """The middleware sends the answer."""


def hand_over(request: Request, answer: ASGIApp) -> Response:
    """What a route returns to have `answer` run after it: with no deadline, and without a place among the requests."""
    request.scope[_HANDED_OVER].append(answer)
    return _Later()


class _Exchange:
    """One request's progress."""

    def __init__(self, receive: Receive, send: Send, headers: dict[bytes, bytes], request_id: bytes) -> None:
        self._receive, self._send, self._request_id = receive, send, request_id
        length = headers.get(b"content-length", b"")
        self.declared_size = int(length[:20]) if length.isdigit() else 0
        self._chunks: list[bytes] = []
        self.size = 0
        self.has_arrived = self._is_answered = False
        self.status = 0

    def needs_reading(self, limit: int) -> bool:
        return self.size <= limit and not self.has_arrived

    async def read(self, limit: int) -> bool:
        """Read on until the body ends or passes `limit`, and say whether it is within it."""
        while self.needs_reading(limit):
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
            message["headers"] = [*message["headers"], (b"x-request-id", self._request_id)]
        else:
            self._is_answered = not message.get("more_body")
        await self._send(message)

    async def drop_body(self, seconds: float) -> None:
        """Discard the body, and as much more of it as arrives within `seconds`."""
        self._chunks = []
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while seconds and not self.has_arrived:
                    self.has_arrived = not (await self._receive()).get("more_body")

    async def refuse(self, refusal: Response, linger: float) -> None:
        """Send a refusal, and end it once the rest of the body has been dropped, or after `linger` seconds.

        A connection that is closed with unread bytes is reset, and its client may never see the answer.
        """
        await self.send({"type": "http.response.start", "status": refusal.status_code, "headers": refusal.raw_headers})
        await self.send({"type": "http.response.body", "body": refusal.body, "more_body": True})
        await self.drop_body(linger)
        await self.send({"type": "http.response.body"})

    async def until_hang_up(self, answer: ASGIApp, scope: Scope) -> None:
        """Run it, and cancel it if the client leaves."""
        answering = asyncio.ensure_future(answer(scope, self._receive, self.send))
        leaving = asyncio.ensure_future(self._receive())
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            if not self._is_answered:
                answering.cancel()
        await asyncio.wait([answering])
        if answering.cancelled():
            self.status = _HUNG_UP
        else:
            answering.result()

    async def abandon_on_hang_up(self, deadline: asyncio.Timeout) -> None:
        await self._receive()
        if not self.status and not deadline.expired():
            self.status = _HUNG_UP
            deadline.reschedule(0)  # cancels the handler, and with it the queued work


class RequestMiddleware:
    def __init__(self, app: ASGIApp, routes: RouteTable, service: Service) -> None:
        self._app, self._routes, self._service, self._settings = app, routes, service, service.settings
        self._admission = Admission(service.max_open, unlimited=_PROBES)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, headers = time.perf_counter(), dict(scope["headers"])
        route = self._routes.find(scope["path"].removeprefix(scope.get("root_path", "")) or "/")
        line = RequestLine(headers, route.name, self._service.current.fingerprint)
        exchange = _Exchange(receive, send, headers, line.request_id)
        handed_over = scope[_HANDED_OVER] = list[ASGIApp]()
        try:
            with line:
                refusal = self._settings.keys.refusal(scope, headers, route.needs)
                refusal = refusal or await self._serve_in_time(scope, route.name, exchange)
                if handed_over and not refusal:
                    await exchange.until_hang_up(handed_over[0], scope)
            if refusal and not exchange.status:
                refusal = shaped_for(route.name, refusal)
                if refusal.status_code == 429:
                    # Bodies would otherwise pile up in memory while their refusals are delayed.
                    await asyncio.gather(self._admission.delay_refusal(), exchange.drop_body(LONGEST_DELAY))
                # On a connection that stays open, the server drops the rest of the body itself.
                closes = b"close" in headers.get(b"connection", b"").lower() or scope.get("http_version") == "1.0"
                await exchange.refuse(refusal, self._settings.timeout if closes and refusal.status_code != 408 else 0)
        finally:
            status, seconds = exchange.status or 500, time.perf_counter() - started
            self._service.metrics.observe(route.name, status, seconds)
            self._service.metrics.follow(self._service.current.matcher)
            line.write(logging.DEBUG if route.name in _PROBES else logging.INFO, status, seconds)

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
        limit = self._settings.body_limit(route)
        if exchange.declared_size > limit:
            return _too_large(limit)
        # A small body counts against the limit only once it has arrived, so slow senders cannot fill the lane.
        lane = Lane(route, large=not await exchange.read(min(LARGE_BODY_BYTES, limit)))
        size = exchange.declared_size or limit
        if not self._admission.enter(lane, size):
            return problem(429, "too many requests are in progress; try again shortly")
        watcher = None
        try:
            async with self._admission.reading(route, exchange, limit) if lane.large else nullcontext():
                if exchange.size > limit:
                    return _too_large(limit)
                watcher = asyncio.create_task(exchange.abandon_on_hang_up(deadline))
                async with self._admission.slot_for_large(route) if lane.large else nullcontext():
                    await self._app(scope, exchange.replay, exchange.send)
            return None
        finally:
            self._admission.leave(lane, size)
            if watcher:
                watcher.cancel()


def _too_large(limit: int) -> Response:
    return problem(413, f"the body is over the limit of {limit:,} bytes (--max-body-bytes)")
