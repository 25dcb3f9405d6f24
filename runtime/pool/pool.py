"""The class that turns stored replies into answers."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

from ..checks import as_list, check_count, check_range, describe
from ..errors import InputError, PoolError
from ..folder import STARTER_LARGE
from ..matcher import Matcher, engine_of
from ..results import PoolEntry, Reply
from ..text.messages import Messages
from ..threads.batcher import Batcher, call_queue
from . import pipeline
from .backend import PoolBackend
from .edit import erasure, feedback, mining
from .edit import replies as reply_edits
from .entries import FIELDS, read_id, read_ids
from .placeholders import Filling
from .request import Request
from .store import Location, MissingPoolError, Store, migrations, open_store, reading
from .store.lookup import all_entries

_MOST_MIN_COUNT = 1_000_000


def model_for(location: Location | None, model: Location | None) -> Location | None:
    """The model that was named, or else the one that the pool was last indexed with."""
    if model is not None or location is None:
        return model
    try:
        store = open_store(location, create=False)
    except MissingPoolError:
        return None
    with closing(store), reading(store) as lookup:
        path = lookup.last_model()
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
        """Open a pool, and migrate it if an earlier release wrote it.

        Args:
            location: A SQLite file, or a `postgresql://` address.
            matcher: The model that indexes and ranks the replies.
            create: Make the pool if it is not there.

        Returns:
            The pool. Close it, or use it in a `with` block.

        Raises:
            InputError: `matcher` is no loaded model.
            PoolError: The pool is missing, unreachable, not indexed for the model, or old and not writable.
        """
        if not isinstance(matcher, Matcher):
            raise InputError(f"a pool needs a loaded Matcher, not {describe(matcher)}")
        with ExitStack() as on_failure:
            store = on_failure.enter_context(closing(open_store(location, create)))
            migrations.migrate(store, engine_of(matcher))
            pool = cls(store, matcher)
            backend_of(pool).check()
            on_failure.pop_all()
        return pool

    def add(self, replies: Iterable[str | Mapping[str, Any] | PoolEntry]) -> list[str]:
        """Add replies, all or none, replacing those with the same ids.

        Args:
            replies: Each is a text, or an object with a `text` and any of `id`, `questions`, `counterexamples`,
                `metadata` and `blanks`.

        Returns:
            Their ids. A reply without one is named by a digest of its text.

        Raises:
            InputError: A reply is malformed. The message names it.
            PoolError: The pool cannot be written.
        """
        checked = reply_edits.read_replies(replies)
        with self._backend.writing() as writer:
            reply_edits.add(writer, checked)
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
        """Replace the given fields of a reply, and keep the others. A mined reply stays mined.

        Args:
            id: The reply's id.
            text: What the reply says.
            questions: Messages that it answers.
            counterexamples: Messages that must not get it.
            metadata: What `where` filters by.
            blanks: The names of the placeholders in its text.

        Returns:
            The reply as it now is.

        Raises:
            InputError: There is no reply with this id, or a field is malformed.
            PoolError: The pool cannot be written.
        """
        id = read_id(id)
        given = zip(FIELDS, (text, questions, counterexamples, metadata, blanks), strict=True)
        changes = {name: value for name, value in given if value is not None}
        with self._backend.writing() as writer:
            return reply_edits.update(writer, id, changes)

    def add_chats(self, chats: Iterable[Any], *, min_count: int = 1, keep_details: bool = False) -> None:
        """Add the assistant's turns as replies, with the messages that they answered.

        Args:
            chats: Each is its messages, or an object with `messages` and perhaps an `id` and `metadata`. A chat that
                is added again replaces itself.
            min_count: Keep out replies that fewer chats have used.
            keep_details: Store customers' details as they are, and not as placeholders.

        Raises:
            InputError: A chat or an option is malformed. The message names it.
            PoolError: The pool cannot be written.
        """
        check_count(min_count, "min_count")
        check_range(min_count, "min_count", 1, _MOST_MIN_COUNT)
        if not isinstance(keep_details, bool):
            raise InputError(f"keep_details must be true or false, not {describe(keep_details)}")
        named = mining.read_chats(as_list(chats, "chats", "chats"))
        with self._backend.writing() as writer:
            mining.add_chats(writer, named, min_count, keep_details)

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

        Args:
            messages: The conversation that the suggestion was for.
            reply_id: The reply that was suggested. It needs `accepted` or `text`.
            accepted: Whether the agent sent it.
            text: What the agent sent instead, which becomes a reply.
            chat_id: The chat that this belongs to. Erasing the chat erases the feedback.
            metadata: Keeps the feedback to one tenant.

        Returns:
            An id, by which `remove_chats` erases it.

        Raises:
            InputError: There is no reply with this id, or an argument is missing or malformed.
            PoolError: The pool cannot be written.
        """
        turns = self._backend.engine.read_turns(messages)
        given = feedback.Feedback.read(turns, reply_id, accepted, text, chat_id, metadata)
        with self._backend.writing() as writer:
            return feedback.add(writer, given)

    def remove(self, ids: Iterable[str]) -> int:
        """Remove replies, with their histories and feedback.

        Args:
            ids: The replies' ids. One that the pool lacks is passed over.

        Returns:
            How many of them were there.

        Raises:
            InputError: An id is malformed.
            PoolError: The pool cannot be written.
        """
        checked = read_ids(ids, "ids")
        with self._backend.writing() as writer:
            return writer.remove(checked)

    def remove_chats(self, ids: Iterable[str]) -> int:
        """Erase all that some chats brought. A canned reply that they used stays, and a logged warning names it.

        Args:
            ids: The ids of chats, or of feedback.

        Returns:
            How many of them were there.

        Raises:
            InputError: An id is malformed.
            PoolError: The pool cannot be written; or a reader keeps the erased text in the files. The chats are then
                out of the pool, and calling again finishes the job.
        """
        return erasure.erase_chats(self._backend, read_ids(ids, "ids")).found

    def get(self, id: str) -> PoolEntry | None:
        """Look a reply up.

        Args:
            id: The reply's id.

        Returns:
            The stored reply, or None if there is none with this id.

        Raises:
            InputError: The id is malformed.
            PoolError: The pool cannot be read.
        """
        with self._backend.reading() as lookup:
            return lookup.entry(read_id(id))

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
        """Find the best replies to a conversation.

        Args:
            messages: The conversation, in any form that `Matcher.rank` takes.
            top_k: The most replies to return.
            min_probability: Leave out replies that are less likely.
            where: Keep to replies whose metadata has these values.
            exclude_ids: Leave out these replies.
            exclude_sent: Leave out replies that the assistant has sent in this conversation.
            strategy: "combined", or "keywords" for the SMN paper's retrieval.
            prefix: Keep to replies that begin with this.
            values: Texts for placeholders, by name.
            allow_blanks: Also offer replies with a placeholder still open.

        Returns:
            The replies, best first. The list is empty if none reaches `min_probability`.

        Raises:
            InputError: An argument is malformed, or past a limit.
            PoolError: The pool cannot be read.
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
        return self._reply(request)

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
        """`reply`, off the event loop. It takes the same arguments, and returns the same.

        Raises:
            InputError: An argument is malformed, or past a limit.
            OverloadedError: Too many requests are waiting.
            PoolError: The pool cannot be read.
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
        return (await self._queue.ask([lambda: self._reply(request)]))[0]

    def close(self) -> None:
        """Close the pool's connections. The Matcher stays open."""
        self._queue.close()
        self._backend.close()

    def _reply(self, request: Request) -> list[Reply]:
        with self._backend.viewing(request.tags) as view:
            return pipeline.reply(view, request)

    def __len__(self) -> int:
        with self._backend.reading() as lookup:
            return lookup.count()

    def __iter__(self) -> Iterator[PoolEntry]:
        return all_entries(self._backend.store)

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
