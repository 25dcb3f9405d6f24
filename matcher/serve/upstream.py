"""The language model behind the pool: passing a request on, and its answer back as it comes."""

import asyncio
import logging
import re
from collections.abc import Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field

import httpx
from fastapi import Response
from starlette.types import Receive, Scope, Send

from matcher.runtime.checks import check_range
from matcher.runtime.errors import InputError
from matcher.serve.openai_errors import error_body
from matcher.serve.request_log import note

logger = logging.getLogger(__name__)

TIMEOUT = 600  # seconds, as in OpenAI's clients
_CONNECT_SECONDS = 10
_MOST_SENT_BYTES = 256 * 2**20  # of all calls in progress
_MOST_HELD_BYTES = 32 * 2**20  # of one answer, or of one event of a stream
# Only these pass, so that no credential or cookie does, and nothing by which a caller could choose an account.
_SENT_ON = ("user-agent", "traceparent", "tracestate", "idempotency-key", "openai-beta", "x-client-request-id")
_SENT_BACK = ("content-type", "retry-after", "x-should-retry", "x-ratelimit-", "openai-processing-ms", "openai-version")
_EVENT_ENDS = (b"\n\n", b"\r\n\r\n", b"\r\r")
_LAST_EVENT = re.compile(rb'(?:^|[\r\n])data: ?(?:\[DONE\]|\{\s*"error")')
_FINISHED = re.compile(rb'"finish_reason"\s*:\s*"\w')
STREAM_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}  # the second is for nginx


@dataclass(frozen=True)
class UpstreamSettings:
    url: str = field(repr=False)  # the base URL that an OpenAI client would get
    key: str | None = field(default=None, repr=False)
    timeout: float = TIMEOUT

    def __post_init__(self) -> None:
        check_range(self.timeout, "upstream_timeout", 0.001)
        if self.key is not None and not re.fullmatch(r"\s*[!-~]+\s*", self.key):
            raise InputError("the upstream's key is empty, or has a character that no key has; check it, or set none")
        self.address("")

    def address(self, path: str) -> httpx.URL:
        try:
            url = httpx.URL(self.url.strip())
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or url.userinfo or (url.port or 0) > 65535:
            raise InputError(
                "the upstream must be a base URL, such as https://api.openai.com/v1, with no password in it; "
                "its key goes in MATCHER_UPSTREAM_KEY"
            )
        return url.copy_with(path=(url.path.rstrip("/").removesuffix("/chat/completions") or "/v1") + path)


class _Failure(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


class Upstream:
    """Its calls have a limit of their own, so that however slow they are, the pool's answers find room."""

    def __init__(self, settings: UpstreamSettings, max_calls: int, count_failure: Callable[[str], None]) -> None:
        self._settings, self._max_calls, self._count_failure = settings, max_calls, count_failure
        self._key = (settings.key or "").strip()
        self._calls = self._bytes = 0
        self._certificates = httpx.create_ssl_context()  # which takes too long for a request to wait for
        self._client: tuple[asyncio.AbstractEventLoop, httpx.AsyncClient] | None = None

    def request(self, path: str, body: bytes | None, headers: Mapping[str, str]) -> httpx.Request:
        """A POST of the body, or a GET. It is not the client's own request, which would carry its cookies."""
        sent = {name: headers[name] for name in _SENT_ON if name in headers and headers[name].isascii()}
        sent |= {"content-type": "application/json"} if body else {}
        sent |= {"authorization": f"Bearer {self._key}"} if self._key else {}
        timeout = httpx.Timeout(self._settings.timeout, connect=min(self._settings.timeout, _CONNECT_SECONDS))
        method, url = "POST" if body else "GET", self._settings.address(path)
        return httpx.Request(method, url, headers=sent, content=body, extensions={"timeout": timeout.as_dict()})

    async def relay(
        self, request: httpx.Request, own: Mapping[str, str], scope: Scope, receive: Receive, send: Send
    ) -> None:
        """Answer as the upstream does, with the `own` headers too. Cancelling this closes the call."""
        size = len(request.content)
        if self._calls >= self._max_calls or self._bytes >= _MOST_SENT_BYTES:
            failure = _Failure(429, "upstream_busy", "too many calls to the upstream are in progress (--max-queue)")
            refusal = Response(self._report(failure), 429, {**own, "retry-after": "1"}, "application/json")
            return await refusal(scope, receive, send)
        self._calls, self._bytes = self._calls + 1, self._bytes + size
        try:
            async with aclosing(await self._client_of_loop().send(request, stream=True)) as response:
                headers = {**_sent_back(response), **own}
                if response.is_success and headers.get("content-type", "").lower().startswith("text/event-stream"):
                    return await self._stream(response, headers | STREAM_HEADERS, send)
                whole = Response(await self._whole_body(response), response.status_code, headers)
        except (httpx.HTTPError, _Failure) as error:
            failure = self._failure_of(error)
            whole = Response(self._report(failure), failure.status, own, "application/json")
        finally:
            self._calls, self._bytes = self._calls - 1, self._bytes - size
        await whole(scope, receive, send)

    async def _whole_body(self, response: httpx.Response) -> bytes:
        """It is read to its end first, so that one which breaks off can still get an error's status."""
        if 300 <= response.status_code < 400:
            raise _Failure(502, "upstream_redirects", "the upstream redirects; give --upstream its final address")
        body = bytearray()
        async for chunk in response.aiter_bytes():
            _hold(body, chunk)
        if response.is_error:
            self._count_failure("upstream_status")
        return self._without_key(bytes(body)) if response.is_error else bytes(body)

    async def _stream(self, response: httpx.Response, headers: Mapping[str, str], send: Send) -> None:
        """Only whole events are sent, so that an error can follow whatever broke off."""
        raw_headers = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": response.status_code, "headers": raw_headers})
        held, rest = bytearray(), b""
        is_finished = has_ended = False  # by a choice's `finish_reason`; by [DONE] or an error
        try:
            async for chunk in response.aiter_bytes():
                _hold(held, chunk)
                end = _end_of_events(held, len(chunk))
                if end:
                    events, held = bytes(held[:end]), held[end:]
                    is_finished = is_finished or bool(_FINISHED.search(events))
                    if _LAST_EVENT.search(events):
                        events, has_ended = self._without_key(events), True
                    await send({"type": "http.response.body", "body": events, "more_body": True})
            if _LAST_EVENT.search(held):
                rest = self._without_key(bytes(held)) + b"\n\n"
            elif not is_finished or held.strip():  # some servers send no [DONE]
                raise _Failure(502, "upstream_broke_off", "the upstream's stream ended before its answer did")
        except (httpx.HTTPError, _Failure) as error:
            rest = b"" if has_ended else b"data: %s\n\n" % self._report(self._failure_of(error))
        await send({"type": "http.response.body", "body": rest})

    def _failure_of(self, error: httpx.HTTPError | _Failure) -> _Failure:
        """No message names the upstream's address, which is the operator's to know."""
        if isinstance(error, _Failure):
            return error
        logger.warning("the call to the upstream failed: %r", error)
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return _Failure(502, "upstream_unreachable", "the upstream cannot be reached; see the server's log")
        if isinstance(error, httpx.TimeoutException):
            seconds = self._settings.timeout
            return _Failure(
                504, "upstream_timeout", f"the upstream sent nothing for {seconds:g} s (--upstream-timeout)"
            )
        return _Failure(502, "upstream_broke_off", "the upstream's answer broke off")

    def _report(self, failure: _Failure) -> bytes:
        self._count_failure(failure.code)
        note(failure=failure.code)
        return error_body(failure.status, str(failure), failure.code)

    def _without_key(self, error: bytes) -> bytes:
        """Some servers quote the key that they refuse. A short one is a placeholder, and could be any word."""
        return error.replace(self._key.encode(), b"[the upstream's key]") if len(self._key) >= 8 else error

    def _client_of_loop(self) -> httpx.AsyncClient:
        """Connections belong to one event loop, and an app may be driven by several."""
        loop, current = asyncio.get_running_loop(), self._client
        if current is None or current[0] is not loop:
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=20)
            current = self._client = loop, httpx.AsyncClient(verify=self._certificates, limits=limits)
        return current[1]


def _sent_back(response: httpx.Response) -> dict[str, str]:
    headers = {name: value for name, value in response.headers.items() if name.startswith(_SENT_BACK)}
    if "x-request-id" in response.headers:
        headers["x-upstream-request-id"] = response.headers["x-request-id"]
    return {name: value for name, value in headers.items() if value.isascii()}


def _end_of_events(held: bytearray, new: int) -> int:
    """Where the last whole event ends, or 0. Only the `new` bytes at the end can have completed one."""
    places = ((held.rfind(mark, max(0, len(held) - new - len(mark))), len(mark)) for mark in _EVENT_ENDS)
    return max((place + length for place, length in places if place >= 0), default=0)


def _hold(held: bytearray, chunk: bytes) -> None:
    held += chunk
    if len(held) > _MOST_HELD_BYTES:
        raise _Failure(502, "upstream_too_large", f"the upstream's answer is over {_MOST_HELD_BYTES:,} bytes")
