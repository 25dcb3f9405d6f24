"""Answers to work that may outlast a request's deadline, and that reports its progress to a client which asks."""

import asyncio
from collections.abc import Awaitable, Callable

from fastapi import HTTPException, Request, Response
from starlette.types import Receive, Scope, Send

from matcher.runtime.errors import MatcherError
from matcher.runtime.pool.pool import Pool
from matcher.runtime.pool.store.work import Progress
from matcher.serve.middleware import hand_over
from matcher.serve.responses import answer, as_json, explain_error
from matcher.serve.service import PoolQueue

LONGEST_WORK = 900  # seconds
_LINES = "application/x-ndjson"
_SECONDS_BETWEEN_LINES = 0.25
_HEADERS = [(b"content-type", _LINES.encode()), (b"cache-control", b"no-store"), (b"x-accel-buffering", b"no")]

Work = Callable[[Progress], Awaitable[object]]


def answer_in_time(request: Request, work: Work) -> Response:
    """The result of `work` as JSON. It is cancelled if the client leaves.

    A client that accepts JSON Lines gets `{"done", "total"}` until the work ends, and then `{"status", "body"}`.
    """
    progress = {"done": 0, "total": 0}

    async def outcome() -> Response:
        try:
            result = await work(lambda done, total: progress.update(done=done, total=total))
        except (MatcherError, HTTPException) as error:
            return await explain_error(request, error)
        return result if isinstance(result, Response) else answer(result)

    async def at_once(scope: Scope, receive: Receive, send: Send) -> None:
        await (await outcome())(scope, receive, send)

    async def in_lines(scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        async with asyncio.TaskGroup() as tasks:
            working = tasks.create_task(outcome())
            while not (await asyncio.wait([working], timeout=_SECONDS_BETWEEN_LINES))[0]:
                await send({"type": "http.response.body", "body": as_json(progress.copy()) + b"\n", "more_body": True})
        response = working.result()
        last = b'{"status":%d,"body":%s}\n' % (response.status_code, response.body)
        await send({"type": "http.response.body", "body": last})

    return hand_over(request, in_lines if _LINES in request.headers.get("accept", "") else at_once)


def answer_from_queue(request: Request, queue: PoolQueue, work: Callable[[Pool, Progress], object]) -> Response:
    """As `answer_in_time`, for work that is one task on a pool."""
    return answer_in_time(request, lambda progress: queue.run(lambda pool: work(pool, progress), seconds=LONGEST_WORK))
