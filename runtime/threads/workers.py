"""The one thread pool. Sessions are single-threaded, so they neither spin against each other nor hang after a fork."""

import math
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from .forks import reset_after_fork

T = TypeVar("T")


class Workers:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._helpers = ThreadPoolExecutor(max(1, self.threads - 1), thread_name_prefix="matcher")

    def start(self, task: Callable[[], T]) -> Callable[[], T]:
        """Offer a task to a helper. The function returned gives its result, and runs it if no helper has begun to."""
        with suppress(RuntimeError):  # closed, or the interpreter is exiting
            if self.threads > 1:
                future = self._helpers.submit(task)
                return lambda: task() if future.cancel() else future.result()
        return task

    def run(self, tasks: Sequence[Callable[[], T]], share: bool) -> list[T]:
        """Every task's result. The caller works too, so it never waits for a helper that is busy elsewhere."""
        if not share or self.threads == 1 or len(tasks) == 1:
            return [task() for task in tasks]
        queue = deque(enumerate(tasks))
        results: dict[int, T] = {}

        def drain() -> None:
            while True:
                try:
                    number, task = queue.popleft()
                except IndexError:
                    return
                results[number] = task()

        helpers = [self.start(drain) for _ in range(min(self.threads, len(tasks)) - 1)]
        drain()
        for finish in helpers:
            finish()
        return [results[number] for number in range(len(tasks))]

    def close(self) -> None:
        self._helpers.shutdown()


def usable_cpus() -> int:
    return math.ceil(cpu_share())


def cpu_share(cgroup: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> float:
    """The CPUs that this process may use: its affinity, capped by a container's quota."""
    limits: list[float] = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    groups = [cgroup]
    with suppress(OSError):
        ours = Path(membership.read_text().rpartition("::/")[2].strip())
        groups += [cgroup / group for group in (ours, *ours.parents)]
    quotas = [[group / "cpu.max"] for group in groups]
    quotas.append([cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"])
    for files in quotas:
        with suppress(OSError, ValueError):  # absent, or "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                limits.append(quota / period)
    return min(limits)
