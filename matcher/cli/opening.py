"""Opening a pool for a command."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matcher.evaluation.progress import progress_bar
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool.pool import Pool, backend_of, model_for


@contextmanager
def open_pool(location: str, model: Path | None, device: str, create: bool = False) -> Iterator[Pool]:
    with (
        Matcher.load(model_for(location, model), device=device) as matcher,
        Pool.open(location, matcher, create=create) as pool,
    ):
        yield pool


@contextmanager
def showing_progress(pool: Pool, title: str) -> Iterator[None]:
    with progress_bar(title) as bar:
        backend_of(pool).progress = lambda done, total: bar(done / total, f"{done:,} of {total:,}")
        yield
