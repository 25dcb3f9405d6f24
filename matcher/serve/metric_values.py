"""The numbers behind the metrics. Workers of one server keep theirs in files, so that any of them can report all."""

import itertools
import logging
import os
import stat
import tempfile
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from prometheus_client.mmap_dict import MmapedDict

from matcher.runtime.threads.forks import reset_after_fork

logger = logging.getLogger(__name__)

_COUNTER, _GAUGE = "total ", "level "
_apps = itertools.count()  # each worker makes its apps in the same order


class MetricValues:
    """Counters, which outlast their worker, and gauges, which do not. Threads can share it."""

    def __init__(self) -> None:
        self._app = next(_apps)
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._own: dict[str, float] = {}
        self._file: MmapedDict | None = None
        self._folder: Path | None = None
        self._held: IO[bytes] | None = None  # locked for as long as this worker lives
        self._has_started = False

    @property
    def is_shared(self) -> bool:
        return self._folder is not None

    def update(self, counters: Mapping[str, float], gauges: Mapping[str, float] | None = None) -> None:
        """Add to these counters, and set these gauges."""
        with self._lock:
            if not self._has_started:  # not before, since an app may be made ahead of the fork
                self._has_started = True
                self._join_workers()
            for name, amount in counters.items():
                self._set(_COUNTER + name, self._own.get(_COUNTER + name, 0) + amount)
            for name, value in (gauges or {}).items():
                self._set(_GAUGE + name, value)

    def sums(self) -> Counter[str]:
        """Each value, summed over all workers."""
        with self._lock:
            entries = list(self._own.items())
        for path in self._folder.glob("*.db") if self._folder else ():
            if path != self._path and path.stat().st_size:
                is_live = _is_locked(path)
                stored = MmapedDict.read_all_values_from_file(str(path))
                entries += [(key, value) for key, value, *_ in stored if is_live or key.startswith(_COUNTER)]
        sums: Counter[str] = Counter()
        for key, value in entries:
            sums[key.partition(" ")[2]] += value  # type: ignore[assignment]
        return sums

    def _set(self, key: str, value: float) -> None:
        self._own[key] = value
        if self._file:
            self._file.write_value(key, value, 0.0)

    def _join_workers(self) -> None:
        """Take the first file that no live worker holds, and go on from its counters."""
        try:
            folder = _workers_folder(self._app)
            if folder is None:
                return
            for number in itertools.count():
                self._path = folder / f"{number}.db"
                self._held = self._path.open("ab")
                if _try_lock(self._held):
                    break
                self._held.close()
            self._file, self._folder = MmapedDict(str(self._path)), folder
        except OSError as error:
            logger.warning("/metrics counts only its own worker (%s); set PROMETHEUS_MULTIPROC_DIR to a folder", error)
            return
        for key, value, _ in list(self._file.read_all_values()):
            self._set(key, value if key.startswith(_COUNTER) else 0)


def _workers_folder(app: int) -> Path | None:
    """None for a server that has no workers."""
    named = os.environ.get("PROMETHEUS_MULTIPROC_DIR")
    if os.name != "posix" or not (named or os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn")):
        return None
    folder = Path(named or tempfile.gettempdir(), f"matcher-metrics-{os.getuid()}-{os.getppid()}-{app}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise PermissionError(f"{folder} is not this user's")
    return folder


def _try_lock(file: IO[bytes]) -> bool:
    """Lock a file until it is closed, if no other process has."""
    import fcntl

    with suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _is_locked(path: Path) -> bool:
    with path.open("rb") as file:
        return not _try_lock(file)
