"""The one thread pool. Sessions are single-threaded, so they neither spin against each other nor hang after a fork."""

import math
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from matcher.runtime.forks import reset_after_fork


class Workers:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._helpers = ThreadPoolExecutor(max(1, self.threads - 1), thread_name_prefix="matcher")

    def run(self, tasks: Sequence[Callable[[], None]], share: bool) -> None:
        """Run every task. The caller works too, so it never waits for a helper that is busy elsewhere."""
        queue = deque(tasks)

        def drain() -> None:
            while True:
                try:
                    task = queue.popleft()
                except IndexError:
                    return
                task()

        helpers = []
        with suppress(RuntimeError):  # closed, or the interpreter is exiting: the caller does it all
            for _ in range(min(self.threads, len(tasks)) - 1 if share else 0):
                helpers.append(self._helpers.submit(drain))
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def close(self) -> None:
        self._helpers.shutdown()


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The CPUs that this process may use: its affinity, capped by a container's quota."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    groups = [cgroup]
    with suppress(OSError):
        own = Path(membership.read_text().rpartition("::/")[2].strip())
        groups += [cgroup / group for group in (own, *own.parents)]
    quotas = [[group / "cpu.max"] for group in groups]
    quotas.append([cgroup / "cpu/cpu.cfs_quota_us", cgroup / "cpu/cpu.cfs_period_us"])
    for files in quotas:
        with suppress(OSError, ValueError):  # absent, or "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)
