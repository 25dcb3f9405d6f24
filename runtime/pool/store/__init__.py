"""Where a pool is kept. Every SQL statement is in this package.

The rest of the pool never sees a database. It has a `View` to reply from, a `Lookup` and a `History` to look things up,
and a `Writer`.
"""

import os
from pathlib import Path

from ...errors import PoolError
from .database import MissingPoolError, Store
from .history import History
from .lookup import Lookup, reading
from .sqlite import SqliteStore
from .view import EVERY_REPLY, Example, StoredReply, Subset, View
from .writer import Writer

__all__ = [
    "EVERY_REPLY",
    "Example",
    "History",
    "Location",
    "Lookup",
    "MissingPoolError",
    "Store",
    "StoredReply",
    "Subset",
    "View",
    "Writer",
    "open_store",
    "reading",
]

Location = str | os.PathLike[str]


def open_store(location: Location, create: bool) -> Store:
    """The store that a path or an address names. Raises `MissingPoolError` if it has no pool and `create` is false."""
    name = os.fspath(location)
    if "://" not in name:
        return SqliteStore(Path(name), create)
    if not name.startswith(("postgresql://", "postgres://")):
        raise PoolError("a pool is a file, or an address that starts with postgresql://")
    try:
        from .postgres import PostgresStore
    except ImportError as error:
        raise PoolError(
            f"a PostgreSQL pool needs {error.name}; install the `postgres` extra of reply-matcher"
        ) from None
    return PostgresStore(name, create)
