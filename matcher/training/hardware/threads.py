"""Using no more threads than a busy machine has cores for.

PyTorch's threads wait for each other, spinning, after each of a step's thousands of operations. When one of them loses
its core to another program, each such wait lasts a time slice, and a step takes ten times as long.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

logger = logging.getLogger(__name__)

_WINDOW_SECONDS, _RETRY_SECONDS = 1.0, 30.0


class ThreadGovernor:
    def __init__(self) -> None:
        self._most, self._told = torch.get_num_threads(), False
        self._wall = self._cpu = self._since_change = 0.0

    @contextmanager
    def watching(self) -> Iterator[None]:
        wall, cpu = time.monotonic(), time.process_time()
        yield
        self.record(time.monotonic() - wall, time.process_time() - cpu)

    def record(self, wall_seconds: float, cpu_seconds: float) -> None:
        """Drop to the cores that the steps really get, and try all of them again now and then."""
        self._wall, self._cpu = self._wall + wall_seconds, self._cpu + cpu_seconds
        if self._wall < _WINDOW_SECONDS:
            return
        threads, cores = torch.get_num_threads(), self._cpu / self._wall
        self._wall, self._cpu, self._since_change = 0.0, 0.0, self._since_change + self._wall
        if threads > 1 and cores < 0.8 * threads:
            torch.set_num_threads(max(1, int(cores)))
            self._since_change = 0.0
            if not self._told:
                logger.info("the steps get %.1f of %d cores, so training uses fewer threads for now", cores, threads)
            self._told = True
        elif threads < self._most and self._since_change > _RETRY_SECONDS:
            self.restore()

    def restore(self) -> None:
        torch.set_num_threads(self._most)
