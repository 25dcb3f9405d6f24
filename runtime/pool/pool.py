"""The class that turns stored replies into answers."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

from matcher.runtime.checks import as_list, check_count, check_range, describe
from matcher.runtime.errors import InputError, PoolError
from matcher.runtime.folder import STARTER_LARGE
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool import erasing, feedback, listing, mining
from matcher.runtime.pool.backend import PoolBackend
from matcher.runtime.pool.blanks import Filling, names_in
from matcher.runtime.pool.entries import FIELDS, NewReply, read_id, read_ids, read_reply
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.sqlite import SqliteStore
from matcher.runtime.pool.store import MissingPoolError, Store
from matcher.runtime.results import PoolEntry, Reply
from matcher.runtime.text.messages import Messages
from matcher.runtime.threads.batcher import Batcher, call_queue

Location = str | os.PathLike[str]
_MOST_MIN_COUNT = 1_000_000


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
    if model is not None or location is None:
        return model
    try:
        store = open_store(location, create=False)
    except MissingPoolError:
        return None
    with closing(store):
        path = listing.last_model(store)
    if path and path != STARTER_LARGE.name and not Path(path).exists():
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
        """Open a SQLite file, or a `postgresql://` address, and migrate it if an older release wrote it.

        With `create`, a pool that is not there is made. Raises `PoolError` if the pool is missing, unreachable, or
        not indexed for the matcher's model.
        """
        if not isinstance(matcher, Matcher):
            raise InputError(f"a pool needs a loaded Matcher, not {describe(matcher)}")
        with ExitStack() as on_failure:
            store = on_failure.enter_context(closing(open_store(location, create)))
            pool = cls(store, matcher)
            backend_of(pool).migrate()
            backend_of(pool).check()
            on_failure.pop_all()
        return pool

    def add(self, replies: Iterable[str | Mapping[str, Any] | PoolEntry]) -> list[str]:
        """Add replies, all or none, replacing those with the same ids. Returns the ids.

        A reply is a text, or an object with a `text` and any of `id`, `questions`, `counterexamples`, `metadata` and
        `blanks`. Raises `InputError`, which names the reply, if one is malformed.
        """
        checked: list[NewReply] = []
        for position, reply in enumerate(as_list(replies, "replies", "strings or objects")):
            try:
                checked.append(read_reply(reply))
            except InputError as error:
                raise InputError(f"replies[{position}]: {error}") from None
        with self._backend.writing() as (_, writer):
            writer.put(list({reply.id: reply for reply in checked}.values()))
        return [reply.id for reply in checked]

    def update(
        self,
        id: str,
        *,
        text: str | None = None,
        questions: Sequence[str] | None = None,
        counterexamples: Sequence[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        blanks: Sequence[str] | None = None,
    ) -> PoolEntry:
        """Replace the given fields of a reply, and return the reply as it then is. A mined reply stays mined.

        Raises `InputError` if there is no reply with this id, or a field is malformed.
        """
        id = read_id(id)
        given = zip(FIELDS, (text, questions, counterexamples, metadata, blanks), strict=True)
        changes = {name: value for name, value in given if value is not None}
        with self._backend.writing() as (db, writer):
            entry = listing.entry(db, id)
            if entry is None:
                raise InputError(f"the pool has no reply with the id {id!r}; add it first")
            if isinstance(text, str):
                entry = replace(entry, blanks=tuple(name for name in entry.blanks if name in names_in(text)))
            reply = read_reply(asdict(entry) | changes)
            ((min_chats,),) = db.run("SELECT min_chats FROM replies WHERE id = ?", id)
            writer.put([replace(reply, min_chats=min_chats)])
        return replace(entry, **{name: getattr(reply, name) for name in FIELDS})

    def add_chats(self, chats: Iterable[Any], *, min_count: int = 1, keep_details: bool = False) -> None:
        """Add every assistant turn that at least `min_count` chats have used, with what it answered.

        A chat is its messages, or an object with `messages` and perhaps an `id` and `metadata`, which `where` can
        filter on. Customers' details become placeholders before anything is stored, unless `keep_details` is set.
        Raises `InputError`, which names the chat, if one is malformed.
        """
        check_count(min_count, "min_count")
        check_range(min_count, "min_count", 1, _MOST_MIN_COUNT)
        if not isinstance(keep_details, bool):
            raise InputError(f"keep_details must be true or false, not {describe(keep_details)}")
        named = mining.read_chats(as_list(chats, "chats", "chats"))
        with self._backend.writing() as (db, writer):
            mining.add_chats(db, writer, named, min_count, keep_details)

    def feedback(
        self,
        messages: Messages,
        *,
        reply_id: str | None = None,
        accepted: bool | None = None,
        text: str | None = None,
        chat_id: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> str:
        """Record what an agent did with a suggestion for these messages. It bears on the next reply.

        Give `reply_id` and `accepted`, or the `text` that was sent instead, which becomes a reply. `metadata` keeps
        the feedback to one tenant. Returns an id; `remove_chats` erases the feedback by that id, or by `chat_id`.
        Raises `InputError` if there is no reply with this id.
        """
        turns = self._backend.engine.read_turns(messages)
        given = feedback.Feedback.read(turns, reply_id, accepted, text, chat_id, metadata)
        with self._backend.writing() as (db, writer):
            return feedback.add(db, writer, given)

    def remove(self, ids: Iterable[str]) -> int:
        """Remove replies, with their histories and feedback. Returns how many of them were there."""
        checked = read_ids(ids, "ids")
        with self._backend.writing() as (_, writer):
            return writer.remove(checked)

    def remove_chats(self, ids: Iterable[str]) -> int:
        """Erase all that these chats, or pieces of feedback, brought. Returns how many of them were there.

        A canned reply that they used stays, and is named in a logged warning. Raises `PoolError` if a reader keeps
        the erased text in the files; the chats are then out of the pool, and calling again finishes the job.
        """
        return erasing.erase_chats(self._backend, read_ids(ids, "ids")).found

    def get(self, id: str) -> PoolEntry | None:
        """The reply with this id, or None."""
        with self._backend.store.transaction() as db:
            return listing.entry(db, read_id(id))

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
        prefix: str | None = None,
        values: Mapping[str, Any] | None = None,
        allow_blanks: bool = False,
    ) -> list[Reply]:
        """The best `top_k` replies that reach `min_probability`, best first; none if none fits.

        `where` filters by metadata. `exclude_ids` and `exclude_sent` leave out some replies, and `prefix` all that do
        not begin with it. `values` fills placeholders, and `allow_blanks` also offers replies with one still open.
        Raises `InputError` for a malformed argument, and `PoolError` if the pool cannot be read.
        """
        request = Request.read(
            self._backend.engine.read_turns(messages),
            top_k=top_k,
            min_probability=min_probability,
            where=where,
            exclude_ids=exclude_ids,
            exclude_sent=exclude_sent,
            strategy=strategy,
            prefix=prefix,
            filling=Filling.read(values, allow_blanks),
        )
        return self._backend.retriever.reply(request)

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
        prefix: str | None = None,
        values: Mapping[str, Any] | None = None,
        allow_blanks: bool = False,
    ) -> list[Reply]:
        """`reply` off the event loop. A full queue raises `OverloadedError`."""
        request = Request.read(
            self._backend.engine.read_turns(messages),
            top_k=top_k,
            min_probability=min_probability,
            where=where,
            exclude_ids=exclude_ids,
            exclude_sent=exclude_sent,
            strategy=strategy,
            prefix=prefix,
            filling=Filling.read(values, allow_blanks),
        )
        return (await self._queue.ask([lambda: self._backend.retriever.reply(request)]))[0]

    def close(self) -> None:
        """The Matcher stays open."""
        self._queue.close()
        self._backend.close()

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
        return f"<Pool {self._backend.name}>"


def backend_of(pool: Pool) -> PoolBackend:
    """For this package's own modules. It is a function so that `Pool` shows only what is released."""
    return pool._backend  # noqa: SLF001
