"""`serve --record`: requests wait here, and a thread masks and stores them in batches."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Sequence

from matcher.runtime.errors import MatcherError
from matcher.runtime.pool.traffic.recording import Decision
from matcher.runtime.threads.forks import reset_after_fork

logger = logging.getLogger(__name__)

_WAIT_SECONDS = 1.0  # so that one transaction, and one pass of the tagger, serve many
_MOST_WAITING, _MOST_CHARACTERS = 5000, 8 * 2**20


class Recorder:
    """A reply never waits for it. What does not fit in its queue, or cannot be stored, is dropped and counted."""

    def __init__(self, store: Callable[[Sequence[Decision]], int], count: Callable[[str, int], None]) -> None:
        self._store, self._count = store, count
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._lock, self._flushing = threading.Lock(), threading.Lock()
        self._waiting: list[Decision] = []
        self._characters, self._is_working = 0, False

    def add(self, decision: Decision) -> None:
        with self._lock:
            if len(self._waiting) >= _MOST_WAITING or self._characters >= _MOST_CHARACTERS:
                return self._count("dropped", 1)
            self._waiting.append(decision)
            self._characters += sum(len(turn.text) for turn in decision.turns)
            if not self._is_working:
                self._is_working = True
                atexit.register(self.flush)  # a mounted app is not told of the end
                threading.Thread(target=self._work, name="matcher-recorder", daemon=True).start()

    def flush(self) -> None:
        """Store what waits, before returning."""
        with self._flushing:
            with self._lock:
                batch, self._waiting, self._characters = self._waiting, [], 0
            try:
                stored = self._store(batch) if batch else 0
            except Exception as error:  # the next batch must still be tried
                is_unexpected = not isinstance(error, MatcherError)
                logger.warning("%d conversations were not recorded: %s", len(batch), error, exc_info=is_unexpected)
                stored = 0
            self._count("stored", stored)
            self._count("dropped", len(batch) - stored)

    def _work(self) -> None:
        """It ends when nothing waits, so that an app which is never closed keeps nothing alive."""
        while True:
            time.sleep(_WAIT_SECONDS)
            self.flush()
            with self._lock:
                if not self._waiting:
                    self._is_working = False
                    return atexit.unregister(self.flush)
