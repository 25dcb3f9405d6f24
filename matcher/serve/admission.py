"""Which requests may go ahead, so that neither a flood nor a few huge requests shut out the rest."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager, nullcontext
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

LARGE_BODY_BYTES = 64 * 2**10
_LARGE_AT_ONCE = 2  # one is worked on while the next is parsed
_LARGE_BYTES_AT_ONCE = 256 * 2**20  # on all routes together
# Once large bodies take this much memory, only a few on each route are read further. The rest wait in their sockets.
_READ_FREELY_BYTES, _READ_AT_ONCE = 48 * 2**20, 4
_REFUSALS_PER_SECOND = 250
LONGEST_DELAY = 1.0


class Lane(NamedTuple):
    """Requests that share a limit. By route, so that a pool whose database hangs leaves room for ranking."""

    route: str
    large: bool


class Body(Protocol):
    size: int  # the bytes read so far

    def needs_reading(self, limit: int) -> bool:
        """Whether more is to come, and it has not passed `limit`."""

    async def read(self, limit: int) -> bool:
        """Read until the body ends or passes `limit`, and say whether it is within it."""


class Admission:
    """Counts the open requests of each lane, up to `max_open`. Small requests on the `unlimited` routes always pass."""

    def __init__(self, max_open: int, unlimited: Container[str]) -> None:
        self.max_open, self._unlimited = max_open, unlimited
        self._open: Counter[Lane] = Counter()
        self._large_bytes = 0
        self._bodies: set[Body] = set()
        self._delayed_refusals = 0
        # A semaphore belongs to one event loop, and an app may be driven by several.
        self._large_slots: WeakValueDictionary[tuple[object, str], asyncio.Semaphore] = WeakValueDictionary()
        self._reading: WeakValueDictionary[tuple[object, str], asyncio.Semaphore] = WeakValueDictionary()
        self._parsing: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()

    def enter(self, lane: Lane, size: int) -> bool:
        """Take a place in the lane for a body of up to `size` bytes, if one is free. `leave` gives it back."""
        if self._open[lane] >= self.max_open and (lane.large or lane.route not in self._unlimited):
            return False
        if lane.large:
            if self._large_bytes >= _LARGE_BYTES_AT_ONCE:
                return False
            self._large_bytes += size
        self._open[lane] += 1
        return True

    def leave(self, lane: Lane, size: int) -> None:
        self._open[lane] -= 1
        if lane.large:
            self._large_bytes -= size

    @asynccontextmanager
    async def reading(self, route: str, body: Body, limit: int) -> AsyncIterator[None]:
        """Read a large body, to its end or past `limit`. Its memory is counted until the block ends."""
        self._bodies.add(body)
        try:
            while body.needs_reading(limit) and sum(held.size for held in list(self._bodies)) < _READ_FREELY_BYTES:
                await body.read(body.size)
            slots = self._reading.setdefault((asyncio.get_running_loop(), route), asyncio.Semaphore(_READ_AT_ONCE))
            async with slots if body.needs_reading(limit) else nullcontext():
                await body.read(limit)
                yield
        finally:
            self._bodies.discard(body)

    @asynccontextmanager
    async def slot_for_large(self, route: str) -> AsyncIterator[None]:
        """Wait until few large requests are in progress on the route, so that its queue has room for small ones."""
        slots = self._large_slots.setdefault((asyncio.get_running_loop(), route), asyncio.Semaphore(_LARGE_AT_ONCE))
        async with slots:
            await self._wait_to_parse()
            yield

    async def _wait_to_parse(self) -> None:
        """Parsing a large body blocks the event loop. The next waits as long again, so others get half its time."""
        loop = asyncio.get_running_loop()
        parsing = self._parsing.setdefault(loop, asyncio.Lock())
        await parsing.acquire()
        started = time.perf_counter()
        # This runs when the caller next waits, and by then it has parsed its body.
        loop.call_soon(lambda: loop.call_later(time.perf_counter() - started, parsing.release))

    async def delay_refusal(self) -> None:
        """Wait before a 429. The wait grows with the number of refusals that are waiting.

        However cheap a refusal is, clients that try again at once would spend the whole processor on refusals.
        """
        self._delayed_refusals += 1
        try:
            await asyncio.sleep(min(self._delayed_refusals / _REFUSALS_PER_SECOND, LONGEST_DELAY))
        finally:
            self._delayed_refusals -= 1
