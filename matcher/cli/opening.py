"""Opening a pool for a command."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from matcher.data.layout import Layout
from matcher.evaluation.progress import progress_bar
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool.pool import Pool, backend_of, model_for
from matcher.runtime.pool.store import MissingPoolError, open_store, reading


@contextmanager
def open_pool(
    location: str, model: Path | None, device: str, create: bool = False, tenant_key: str | None = None
) -> Iterator[Pool]:
    with (
        Matcher.load(model_for(location, model), device=device) as matcher,
        Pool.open(location, matcher, create=create, tenant_key=tenant_key) as pool,
    ):
        yield pool


def for_tenants(layout: Layout, location: str, *keys: str | None) -> Layout:
    """The layout, knowing the pool's tenant key and any other keys that name a tenant."""
    with suppress(MissingPoolError), closing(open_store(location, create=False)) as store, reading(store) as lookup:
        keys += (lookup.scope.tenant_key,)
    return layout.with_tenant_keys(*keys)


@contextmanager
def showing_progress(pool: Pool, title: str) -> Iterator[None]:
    with progress_bar(title) as bar:
        backend_of(pool).progress = lambda done, total: bar(done / total, f"{done:,} of {total:,}")
        yield
