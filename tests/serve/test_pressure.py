"""The server with its model held up, driven through ASGI so that a client can hang up at a chosen moment."""

import asyncio
import json
import threading

import pytest

from matcher import InputError, Matcher
from matcher.runtime.matcher import engine_of
from matcher.serve import create_app


class Stuck:
    def __init__(self, model, **options):
        self.matcher = Matcher.load(model, max_queue=4)
        self.app, self.seen, self.released = create_app(self.matcher, **options), [], threading.Event()
        engine_of(self.matcher).batcher._run = self.run

    def run(self, jobs):
        self.seen += [job.turns[0].text for job in jobs]
        assert self.released.wait(30)
        if any(job.turns[0].text == "poison" for job in jobs):
            raise InputError("poisoned")
        return engine_of(self.matcher).score(jobs)

    async def post(self, text, hang_up=None, chunks=None):
        body = json.dumps({"messages": text, "candidates": ["a"]}).encode()
        waiting, sent = [{"type": "http.request", "body": c, "more_body": bool(chunks)} for c in chunks or [body]], []

        async def receive():
            if waiting:
                return waiting.pop(0)
            await (hang_up or asyncio.Event()).wait()
            return {"type": "http.disconnect"}

        async def send(message):
            sent.append(message)

        await self.app(
            {"type": "http", "method": "POST", "path": "/v1/rank", "query_string": b"", "headers": []}, receive, send
        )
        return (sent[0]["status"], dict(sent[0]["headers"]).get(b"retry-after")) if sent else None

    async def queue(self, *requests):
        """The first request holds the worker, and the others wait behind it."""
        tasks = []
        async with asyncio.timeout(30):
            for request in requests:
                tasks.append(asyncio.create_task(request))
                while len(self.seen) + engine_of(self.matcher).batcher.depth < len(tasks) or not self.seen:
                    await asyncio.sleep(0.001)
        return tasks


@pytest.fixture
def anyio_backend():
    return "asyncio"


pytestmark = pytest.mark.anyio
OK = (200, None)


async def test_overload_gets_429_and_service_returns(model):
    server = Stuck(model)
    accepted = await server.queue(*(server.post("a") for _ in range(4)))
    assert await asyncio.gather(*(server.post("b") for _ in range(40))) == [(429, b"1")] * 40
    server.released.set()
    assert [*await asyncio.gather(*accepted), await server.post("c")] == [OK] * 5
    assert "b" not in server.seen


async def test_a_client_that_hangs_up_costs_no_work(model):
    server, hang_up = Stuck(model), asyncio.Event()
    first, leaving, last = await server.queue(server.post("first"), server.post("gone", hang_up), server.post("last"))
    hang_up.set()
    assert await leaving is None
    server.released.set()
    assert await asyncio.gather(first, last) == [OK, OK]
    assert server.seen == ["first", "last"]


async def test_one_bad_request_in_a_batch_fails_alone(model):
    server = Stuck(model)
    tasks = await server.queue(*(server.post(text) for text in ("first", "a", "poison", "b")))
    server.released.set()
    assert await asyncio.gather(*tasks) == [OK, OK, (422, None), OK]


async def test_deadlines_cover_the_model_and_a_body_that_never_ends(model):
    server = Stuck(model, timeout=0.5)
    assert await asyncio.gather(server.post("a"), server.post("", chunks=[b"{"])) == [(504, None), (408, None)]
    server.released.set()


async def test_a_chunked_body_is_cut_off_at_the_limit(model):
    assert await Stuck(model, max_body_bytes=100).post("", chunks=[b" " * 60] * 2) == (413, None)
