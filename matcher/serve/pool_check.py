"""Whether the pool can reply, for `/health`."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future

from matcher.runtime.errors import MatcherError
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.threads.batcher import Batcher, call_queue

logger = logging.getLogger(__name__)

_WAIT_SECONDS = 0.5  # well within a probe's timeout
_STUCK_SECONDS = 5
# `/health` needs no key, so it names no file and no database. The log has the whole error.
_UNREADABLE = "the pool's database cannot be read; see the server's log"
_NOT_INDEXED = "the pool is not indexed for the served model; run `matcher pool reindex`, or serve the pool's model"


class PoolCheck:
    """Finds out whether the pool can reply, with one check at a time, and without hanging when its database does."""

    def __init__(self, pool: Pool) -> None:
        self._backend = backend_of(pool)
        self._queue: Batcher[Callable[[], None], None] = call_queue(16)
        self._running: Future[list[None]] | None = None
        self._started = 0.0
        self._fault: str | None = None

    async def fault(self) -> str | None:
        """What keeps the pool from replying, if anything. While a check is slow, this is the previous one's result."""
        if self._running is None or self._running.done():
            self._started, self._running = time.monotonic(), self._queue.submit([self._check])
        if time.monotonic() - self._started > _STUCK_SECONDS:
            return _UNREADABLE
        await asyncio.wait([asyncio.wrap_future(self._running)], timeout=_WAIT_SECONDS)
        return self._fault

    def _check(self) -> None:
        fault = _UNREADABLE
        try:
            with self._backend.reading() as lookup:
                lookup.last_model()
            fault = _NOT_INDEXED
            self._backend.check()
        except MatcherError as error:
            if fault != self._fault:
                logger.warning("the pool cannot reply: %s", error)
            self._fault = fault
        else:
            self._fault = None
