"""The class that turns stored replies into answers."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from matcher.runtime.checks import as_list, check_count, describe
from matcher.runtime.errors import InputError, PoolError
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool import listing, mining
from matcher.runtime.pool.backend import PoolBackend
from matcher.runtime.pool.entries import NewReply, read_id, read_ids, read_reply
from matcher.runtime.pool.retrieval import Request
from matcher.runtime.pool.sqlite import SqliteStore
from matcher.runtime.pool.store import Store
from matcher.runtime.results import PoolEntry, Reply
from matcher.runtime.text.messages import Messages
from matcher.runtime.threads.batcher import Batcher, call_queue

Location = str | os.PathLike[str]


def open_store(location: Location, create: bool) -> Store:
    name = os.fspath(location)
    if "://" not in name:
        return SqliteStore(Path(name), create)
    if not name.startswith(("postgresql://", "postgres://")):
        raise PoolError("a pool is a file, or an address that starts with postgresql://")
    try:
        from matcher.runtime.pool.postgres import PostgresStore
    except ImportError as error:
        raise PoolError(
            f"a PostgreSQL pool needs {error.name}; install the `postgres` extra of reply-matcher"
        ) from None
    return PostgresStore(name, create)


def model_for(location: Location | None, model: Location | None) -> Location | None:
    """The model that was named, or else the one that the pool was last indexed with."""
    if model is not None or location is None or not ("://" in os.fspath(location) or Path(location).exists()):
        return model
    with closing(open_store(location, create=True)) as store:
        path = listing.last_model(store)
    if path and not Path(path).exists():
        raise PoolError(f"{store.name} was indexed with the model in {path}, which is gone; name it with --model")
    return path


class Pool:
    """Replies to choose from. Make one with `Pool.open`, and share it between threads."""

    def __init__(self, store: Store, matcher: Matcher) -> None:
        self._backend = PoolBackend(store, matcher)
        # Its own queue, so that a database that hangs does not hold up ranking.
        self._queue: Batcher[Callable[[], list[Reply]], list[Reply]] = call_queue(engine_of(matcher).batcher.max_queue)

    @classmethod
    def open(cls, location: Location, matcher: Matcher, *, create: bool = True) -> Self:
        """Open a SQLite file, or a `postgresql://` address."""
        if not isinstance(matcher, Matcher):
            raise InputError(f"a pool needs a loaded Matcher, not {describe(matcher)}")
        pool = cls(open_store(location, create), matcher)
        try:
            backend = backend_of(pool)
            with backend.store.transaction() as db:
                backend.retriever.view(db)
        except BaseException:
            pool.close()
            raise
        return pool

    def add(self, replies: Iterable[str | Mapping[str, Any] | PoolEntry]) -> list[str]:
        """Add replies, all or none, replacing those with the same ids. Returns the ids."""
        checked: list[NewReply] = []
        for position, reply in enumerate(as_list(replies, "replies", "strings or objects")):
            try:
                checked.append(read_reply(reply))
            except InputError as error:
                raise InputError(f"replies[{position}]: {error}") from None
        with self._backend.writing() as (_, writer):
            writer.put(list({reply.id: reply for reply in checked}.values()))
        return [reply.id for reply in checked]

    def add_chats(self, chats: Iterable[Any], *, min_count: int = 1) -> None:
        """Add every assistant turn that at least `min_count` chats have used, with what it answered."""
        check_count(min_count, "min_count")
        named = mining.read_chats(as_list(chats, "chats", "chats"))
        with self._backend.writing() as (db, writer):
            mining.add_chats(db, writer, named, min_count)

    def remove(self, ids: Iterable[str]) -> int:
        """Returns how many of the replies were there."""
        checked = read_ids(ids, "ids")
        with self._backend.writing() as (_, writer):
            return writer.remove(checked)

    def remove_chats(self, ids: Iterable[str]) -> int:
        """Erase all that these chats brought. Returns how many of them were there."""
        checked = read_ids(ids, "ids")
        with self._backend.writing() as (_, writer):
            found = writer.forget_chats(checked)
        self._backend.store.scrub()
        return found

    def get(self, id: str) -> PoolEntry | None:
        with self._backend.store.transaction() as db:
            return next(iter(listing.entries(db, "id = ?", read_id(id)).values()), None)

    def reply(
        self,
        messages: Messages,
        *,
        top_k: int = 3,
        min_probability: float = 0.0,
        where: Mapping[str, Any] | None = None,
        exclude_ids: Sequence[str] = (),
        exclude_sent: bool = False,
        strategy: str = "combined",
    ) -> list[Reply]:
        """The best replies, best first; none if none fits."""
        turns = self._backend.engine.read_turns(messages)
        return self._answer(Request.read(turns, top_k, min_probability, where, exclude_ids, exclude_sent, strategy))

    async def areply(
        self,
        messages: Messages,
        *,
        top_k: int = 3,
        min_probability: float = 0.0,
        where: Mapping[str, Any] | None = None,
        exclude_ids: Sequence[str] = (),
        exclude_sent: bool = False,
        strategy: str = "combined",
    ) -> list[Reply]:
        """`reply` off the event loop. A full queue raises `OverloadedError`."""
        turns = self._backend.engine.read_turns(messages)
        request = Request.read(turns, top_k, min_probability, where, exclude_ids, exclude_sent, strategy)
        return (await self._queue.ask([lambda: self._answer(request)]))[0]

    def close(self) -> None:
        """The Matcher stays open."""
        self._queue.close()
        self._backend.store.close()

    def __len__(self) -> int:
        return listing.count(self._backend.store)

    def __iter__(self) -> Iterator[PoolEntry]:
        return listing.all_entries(self._backend.store)

    def __contains__(self, id: str) -> bool:
        return self.get(id) is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Pool {self._backend.store.name}>"

    def _answer(self, request: Request) -> list[Reply]:
        return self._backend.retriever.shortlist(request).replies(request.top_k, request.min_probability)


def backend_of(pool: Pool) -> PoolBackend:
    """For this package's own modules. It is a function so that `Pool` shows only what is released."""
    return pool._backend  # noqa: SLF001
