"""Ctrl-C and SIGTERM while temporary files exist. Python handles signals in the main thread only."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_TERMINATING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Finish a short block before Ctrl-C or SIGTERM takes effect."""
    with _intercepted([signal.SIGINT, *_TERMINATING], lambda number: None):
        yield


@contextmanager
def cleanup_on_termination() -> Iterator[None]:
    """Let a long block run its `finally` clauses before SIGTERM ends the process. A program's own handler stays."""

    def unwind(number: int) -> None:
        raise SystemExit(128 + number)

    fatal = [number for number in _TERMINATING if signal.getsignal(number) == signal.SIG_DFL]
    with _intercepted(fatal, unwind):
        yield


@contextmanager
def _intercepted(numbers: Sequence[int], react: Callable[[int], None]) -> Iterator[None]:
    """Call `react` for these signals, and deliver them again after the block."""
    received = []

    def handle(number: int, frame: object) -> None:
        received.append(number)
        react(number)

    is_main = threading.current_thread() is threading.main_thread()
    # A handler that Python did not install reads as None, and could not be put back.
    handlers = {
        number: signal.signal(number, handle) for number in numbers if is_main and signal.getsignal(number) is not None
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in received:
            signal.raise_signal(number)
