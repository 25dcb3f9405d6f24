"""SIGHUP: load the model and the lists again, and switch to them once they are warm."""

import ctypes
import logging
import platform
import signal
import threading
from collections.abc import Callable
from queue import SimpleQueue

from matcher.runtime.errors import MatcherError
from matcher.runtime.matcher import engine_of
from matcher.serve.served import Served
from matcher.serve.service import Service

logger = logging.getLogger(__name__)


class Reloader:
    """Create it before the first load: a signal that comes early then waits, and does not end the process."""

    def __init__(self, load: Callable[[], Served]) -> None:
        self._load = load
        self._wanted: SimpleQueue[bool] = SimpleQueue()  # the one queue that a signal's handler may use
        self._thread: threading.Thread | None = None
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, lambda *_: self._wanted.put(True))

    def start(self, service: Service) -> None:
        self._thread = threading.Thread(target=self._work, args=[service], name="matcher-reload", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Waits for a reload that has begun."""
        self._wanted.put(False)
        if self._thread:
            self._thread.join()

    def _work(self, service: Service) -> None:
        while self._wait_for_signal():
            try:
                reload(service, self._load)
            except Exception:  # the next signal must still be handled
                logger.exception("the old model was not closed cleanly")

    def _wait_for_signal(self) -> bool:
        """False once `stop` was called. All signals that came during a reload count as one."""
        first = self._wanted.get()
        queued = [self._wanted.get() for _ in range(self._wanted.qsize())]
        return first and all(queued)


def reload(service: Service, load: Callable[[], Served]) -> None:
    """Whatever goes wrong in `load`, the old model goes on serving."""
    old = service.current
    try:
        new = load()
    except Exception as error:
        is_unexpected = not isinstance(error, MatcherError)
        logger.error("the reload failed, so %s goes on serving: %s", old.fingerprint, error, exc_info=is_unexpected)
        service.metrics.count_reload("failed")
        return
    service.switch(new)
    engine_of(old.matcher).cache.clear()  # at once, so that two full caches are never held
    _return_freed_memory()
    service.wait_until_unused(old)
    old.close()
    _return_freed_memory()
    service.metrics.count_reload("ok")
    fields = {"fingerprint": new.fingerprint, "previous": old.fingerprint, "device": new.matcher.device}
    logger.info("reloaded", extra={"fields": fields})


def _return_freed_memory() -> None:
    """glibc keeps what a thread has freed for that thread's arena, where the new model's threads do not find it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
