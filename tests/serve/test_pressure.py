"""The server with its model held up, driven through ASGI so that a client can hang up at a chosen moment."""

import asyncio
import json
import threading
import time
from functools import partial

import pytest

from matcher import InputError, Matcher
from matcher.runtime.matcher import engine_of
from matcher.serve import admission, create_app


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

    async def post(self, text, hang_up=None, chunks=None, padding=0):
        body = json.dumps({"messages": text, "candidates": ["a"]}).encode() + b" " * padding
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


async def test_the_more_refusals_wait_the_longer_each_is_delayed(monkeypatch):
    holds, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: holds.append(seconds) or sleep(0))
    limits = admission.Admission(1, unlimited=())
    await asyncio.gather(*(limits.delay_refusal() for _ in range(1000)))
    await limits.delay_refusal()
    assert holds[0] == holds[-1] < 0.01 < holds[100] < holds[999] == 1


async def test_senders_that_stall_take_no_places(model):
    server = Stuck(model)
    server.released.set()
    starts = [b"{"] * 10 + [b" " * (admission.LARGE_BODY_BYTES + 1)] * 10
    stalled = [asyncio.create_task(server.post("", chunks=[start])) for start in starts]
    await asyncio.sleep(0)
    assert await server.post("a") == OK
    for task in stalled:
        task.cancel()


async def test_large_requests_leave_room_for_a_small_one(model):
    server = Stuck(model)
    large = await server.queue(*(server.post("large", padding=admission.LARGE_BODY_BYTES) for _ in range(2)))
    large += [asyncio.create_task(server.post("later", padding=admission.LARGE_BODY_BYTES)) for _ in range(3)]
    assert await large.pop() == (429, b"1")
    small = asyncio.create_task(server.post("small"))
    while engine_of(server.matcher).batcher.depth + len(server.seen) < 3:
        await asyncio.sleep(0.001)
    server.released.set()
    assert await asyncio.gather(small, *large) == [OK] * 5
    assert server.seen == ["large", "large", "small", "later", "later"]


async def test_large_bodies_share_a_bound_on_memory(model, monkeypatch):
    monkeypatch.setattr(admission, "_LARGE_BYTES_AT_ONCE", 2**20)
    server = Stuck(model, max_body_bytes=2**20)
    large = partial(server.post, "large", padding=admission.LARGE_BODY_BYTES)
    accepted = await server.queue(large(), server.post("small"))
    assert await large() == (429, b"1")
    server.released.set()
    assert [*await asyncio.gather(*accepted), await large()] == [OK] * 3


async def test_the_event_loop_is_left_free_for_as_long_as_a_large_body_held_it():
    limits, starts = admission.Admission(4, unlimited=()), []

    async def parse(route):
        async with limits.slot_for_large(route):
            starts.append(time.perf_counter())
            time.sleep(0.05)

    await asyncio.gather(parse("/a"), parse("/b"))
    assert starts[1] - starts[0] > 0.09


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


def test_large_bodies_are_read_only_up_to_a_budget_and_stalled_ones_hold_up_no_other():
    class Body:
        def __init__(self, stalls=False):
            self.size, self.stalls = 2**16, stalls

        def needs_reading(self, limit):
            return self.size < 2**21 and self.size <= limit

        async def read(self, limit):
            while self.needs_reading(limit):
                await asyncio.sleep(60 if self.stalls else 0)
                self.size += 2**16

    async def arrived(bodies):
        gate, whole = admission.Admission(1000, ()), []

        async def hold(route, body):
            async with gate.reading(route, body, 2**21):
                whole.append(route)
                await asyncio.sleep(60)

        tasks = [asyncio.create_task(hold(*pair)) for pair in bodies]
        for _ in range(200):
            await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        return whole

    assert asyncio.run(arrived([*(("/a", Body(stalls=True)) for _ in range(100)), ("/a", Body())])) == ["/a"]
    flood = [*(("/a", Body()) for _ in range(128)), ("/b", Body())]
    assert sorted(asyncio.run(arrived(flood))) == ["/a"] * 4 + ["/b"]
    assert sum(body.size for _, body in flood) < 70 * 2**20
