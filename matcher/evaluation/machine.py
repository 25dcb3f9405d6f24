"""Whether this machine is quiet enough for a time to mean anything."""

import hashlib
import platform
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from matcher.runtime.threads.workers import cpu_share, usable_cpus

_SECONDS = 0.1
_IDLE_CONTENTION = 0.1  # an idle machine shows up to this much
_BLOCK = bytes(2**20)  # hashing this much releases the GIL


def contention() -> float:
    """How much longer work on every usable CPU takes because others want them too: 0.5 means half as long again.

    It runs none of this package's code, so a slow build cannot be mistaken for a busy machine.
    """
    threads = usable_cpus()
    start, used = time.perf_counter(), time.process_time()

    def spin(_: int) -> None:
        while time.perf_counter() < start + _SECONDS:
            hashlib.sha256(_BLOCK)

    with ThreadPoolExecutor(threads) as workers:
        list(workers.map(spin, range(threads)))
    return max(0.0, cpu_share() * (time.perf_counter() - start) / max(time.process_time() - used, 1e-3) - 1)


def is_busy(tolerance: float) -> bool:
    """Whether others' work alone could slow a request by that share."""
    # New threads may start on one core, so one high figure is not enough.
    return all(contention() > max(tolerance, _IDLE_CONTENTION) for _ in range(2))


def processor() -> str:
    with suppress(OSError, StopIteration):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        return next(line for line in lines if line.startswith("model name")).partition(":")[2].strip()
    return platform.processor() or platform.machine()
