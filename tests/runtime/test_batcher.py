import asyncio
import threading

import pytest

from matcher import MatcherError, OverloadedError
from matcher.runtime.threads.batcher import Batcher
from tests.chats import sentences


class Held:
    """A batcher whose worker is stuck in a first batch until `finish`."""

    def __init__(self, budget=10, max_queue=100, cost=lambda part: 1):
        self.batches, self.started, self.released = [], threading.Event(), threading.Event()
        self.batcher = Batcher(self.run, cost, budget, max_queue)
        self.batcher.submit([1])
        assert self.started.wait(30)

    def run(self, parts):
        self.started.set()
        assert self.released.wait(30)
        self.batches.append(parts)
        return [100 // part for part in parts]

    def finish(self):
        self.released.set()
        self.batcher.close()
        return self.batches[1:]


def test_waiting_requests_share_batches_up_to_the_budget():
    held = Held(budget=3)
    futures = [held.batcher.submit([part]) for part in (2, 4, 5, 10)]
    assert held.finish() == [[2, 4, 5], [10]]
    assert [future.result(0) for future in futures] == [[50], [25], [20], [10]]


def test_small_requests_pass_a_huge_one():
    held = Held(budget=1)
    huge, _ = held.batcher.submit([2, 4, 5]), held.batcher.submit([50])
    assert held.finish() == [[2], [50], [4], [5]]
    assert huge.result(0) == [50, 25, 20]


def test_a_cheap_request_passes_costly_ones():
    held = Held(budget=1, cost=lambda part: part)
    for part in (256, 256, 256, 2, 3):
        held.batcher.submit([part])
    assert held.finish() == [[2], [3], [256], [256], [256]]


def test_cheap_requests_without_end_do_not_starve_a_costly_one():
    held = Held(budget=1, cost=lambda part: part)
    for parts in ([256], [1] * 100, [1] * 100):
        held.batcher.submit(parts)
    assert held.finish().index([256]) < 50


def test_one_failure_spares_its_neighbours():
    held = Held()
    good, bad, other = (held.batcher.submit([part]) for part in (2, 0, 4))
    held.finish()
    assert (good.result(0), other.result(0)) == ([50], [25])
    assert isinstance(bad.exception(0), ZeroDivisionError)


def test_a_full_queue_refuses_and_a_caller_who_left_frees_its_place():
    held = Held(max_queue=2)
    leaving, _ = held.batcher.submit([2]), held.batcher.submit([4])
    with pytest.raises(OverloadedError, match="max_queue"):
        held.batcher.submit([5])
    leaving.cancel()
    held.batcher.submit([10])
    assert held.finish() == [[4, 10]]
    with pytest.raises(MatcherError, match="closed"):
        held.batcher.submit([2])


def test_arank_gives_what_rank_gives(matcher):
    requests = [(sentences(3, seed=count), sentences(count)) for count in (0, 1, 7, 600, 30)]

    async def together():
        return await asyncio.gather(*(matcher.arank(*request, top_k=5) for request in requests))

    for request, ranked in zip(requests, asyncio.run(together()), strict=True):
        assert [r.score for r in ranked] == pytest.approx([r.score for r in matcher.rank(*request)[:5]], abs=1e-4)
