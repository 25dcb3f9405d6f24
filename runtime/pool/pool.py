"""The class that turns stored replies into answers."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, Self

from ..checks import check_count, checked_flag, describe
from ..errors import InputError, MatcherError, PoolError
from ..folder import PRETRAINED_STARTERS
from ..masking import TeamRules
from ..matcher import Matcher, engine_of
from ..results import PoolEntry, Reply
from ..text.messages import Messages
from ..threads.batcher import Batcher
from .backend import PoolBackend
from .batches import BATCH, Replied, reply_in, reply_to_batch
from .edit import erasure, feedback, imports, restoring
from .edit import replies as reply_edits
from .edit.admission import Skipped
from .edit.chats import read_chats
from .edit.contents import Contents
from .edit.imports import MIN_COUNT, Loading
from .edit.tenant_key import set_tenant_key
from .entries import FIELDS, read_id, read_ids
from .request import Request
from .scope import read_where
from .store import Location, MissingPoolError, Store, migrations, open_store, reading
from .store.lookup import all_entries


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
    if path and path not in PRETRAINED_STARTERS and not Path(path).exists():
        raise PoolError(f"{store.name} was indexed with the model in {path}, which is gone; name it with --model")
    return path


class Pool:
    """Replies to choose from. Make one with `Pool.open`, and share it between threads."""

    def __init__(self, store: Store, matcher: Matcher) -> None:
        self._backend = PoolBackend(store, matcher)
        # Its own queue, so that a database that hangs does not hold up ranking.
        self._queue: Batcher[Request, Replied | MatcherError] = Batcher(
            partial(reply_to_batch, self._backend), lambda request: 1, BATCH, engine_of(matcher).batcher.max_queue
        )

    @classmethod
    def open(cls, location: Location, matcher: Matcher, *, create: bool = True, tenant_key: str | None = None) -> Self:
        """Open a pool, and migrate it if an earlier release wrote it.

        Args:
            location: A SQLite file, or a `postgresql://` address.
            matcher: The model that indexes and ranks the replies.
            create: Make the pool if it is not there.
            tenant_key: The key of the metadata that names a tenant. The pool stores it. From then on, each request,
                chat, verdict and edit must name its tenant, and each tenant has its own ids.

        Returns:
            The pool. Close it, or use it in a `with` block.

        Raises:
            InputError: `matcher` is no loaded model; or the pool has another tenant key, or holds what is no tenant's.
            PoolError: The pool is missing, unreachable, not indexed for the model, or old and not writable.
        """
        if not isinstance(matcher, Matcher):
            raise InputError(f"a pool needs a loaded Matcher, not {describe(matcher)}")
        with ExitStack() as on_failure:
            store = on_failure.enter_context(closing(open_store(location, create)))
            migrations.migrate(store, engine_of(matcher))
            pool = cls(store, matcher)
            backend_of(pool).check()
            if tenant_key is not None:
                _keep_tenants_apart(backend_of(pool), tenant_key)
            on_failure.pop_all()
        return pool

    def add(self, replies: Iterable[str | Mapping[str, Any] | PoolEntry], *, force: bool = False) -> list[str]:
        """Add replies, all or none, replacing those with the same ids. Drafts are skipped, with a logged warning.

        Args:
            replies: Each is a text, or an object with a `text` and any of `id`, `questions`, `counterexamples`,
                `metadata` and `blanks`.
            force: Replace a reply even if that undoes an update, or changes its metadata.

        Returns:
            The ids of those that were not skipped. A reply without one is named by a digest of its text.

        Raises:
            InputError: A reply is malformed, names no tenant, or needs `force`. The message names it.
            PoolError: The pool cannot be written.
        """
        checked = reply_edits.read_replies(replies)
        skipped = add_contents(self, Contents(replies=checked), Loading(force=force, may_seed=True))
        return [reply.id for reply in checked if reply.id in skipped.taken]

    def update(
        self,
        id: str,
        *,
        text: str | None = None,
        questions: Sequence[str] | None = None,
        counterexamples: Sequence[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
        blanks: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        revision: int | None = None,
    ) -> PoolEntry:
        """Replace the given fields of a reply, and keep the others. A mined reply stays mined.

        Args:
            id: The reply's id.
            text: What the reply says.
            questions: Messages that it answers.
            counterexamples: Messages that must not get it.
            metadata: What `where` filters by.
            blanks: The names of the placeholders in its text.
            where: Names the tenant.
            revision: That of the entry which this edit is based on. The edit is refused if the reply has changed since.

        Returns:
            The reply as it now is.

        Raises:
            InputError: There is no reply with this id, a field is malformed, or the edit is stale.
            PoolError: The pool cannot be written.
        """
        id = read_id(id)
        given = zip(FIELDS, (text, questions, counterexamples, metadata, blanks), strict=True)
        changes = {name: value for name, value in given if value is not None}
        check_count(0 if revision is None else revision, "revision", minimum=0)
        with self._backend.writing("update") as writer:
            return reply_edits.update(writer, id, changes, read_where(where), revision)

    def add_chats(
        self,
        chats: Iterable[Any],
        *,
        min_count: int = MIN_COUNT,
        keep: Sequence[str] | None = None,
        mask: Mapping[str, str] | None = None,
        keep_details: bool = False,
        force: bool = False,
        dry_run: bool = False,
    ) -> list[dict[str, Any]] | None:
        """Add the assistant's turns as replies, with the messages that they answered.

        Args:
            chats: Each is its messages, or an object with `messages` and perhaps an `id` and `metadata`. A chat that
                comes again is counted once, other messages under its id join it, and one that was erased is skipped.
            min_count: Keep out replies that fewer chats have used.
            keep: Words and phrases that are no customer's details. The pool remembers them.
            mask: Regular expressions for more details, by the names of their placeholders. The pool remembers them.
            keep_details: Store customers' details as they are, and not as placeholders.
            force: Take a chat for the stored one with its id, even if their metadata differ.
            dry_run: Store nothing.

        Returns:
            In a dry run, each reply that would be stored or used again: its `id`, `text` and number of `chats`, and in
            `answered` the messages that would be stored with it. One that would go has `removed`.

        Raises:
            InputError: A chat or an option is malformed, or a chat names no tenant, or needs `force`.
            PoolError: The pool cannot be written.
        """
        options = Loading(force=force, min_count=min_count, keep_details=keep_details, rules=TeamRules.read(keep, mask))
        contents = Contents(chats=read_chats(chats))
        if checked_flag(dry_run, "dry_run"):
            return preview_contents(self, contents, options)
        add_contents(self, contents, options)
        return None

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
            text: What the agent sent instead, which becomes a reply. Among canned replies alone, it waits for review.
            chat_id: The chat that this belongs to. Erasing the chat erases the feedback.
            metadata: Names its tenant. Feedback without any has no bearing on a request with `where`.

        Returns:
            An id, by which `remove_chats` erases it.

        Raises:
            InputError: There is no reply with this id, or an argument is missing or malformed.
            PoolError: The pool cannot be written.
        """
        turns = self._backend.engine.read_turns(messages)
        given = feedback.Feedback.read(turns, reply_id, accepted, text, chat_id, metadata)
        with self._backend.writing("feedback") as writer:
            return feedback.add(writer, given)

    def remove(self, ids: Iterable[str], *, where: Mapping[str, Any] | None = None, erase: bool = False) -> int:
        """Remove replies, with their uses and feedback. A mined one is gone for good, and a canned one can be restored.

        Args:
            ids: The replies' ids. One that the pool lacks is passed over.
            where: Names the tenant.
            erase: Take canned replies out of the history and the files too, even if they were removed before.

        Returns:
            How many of them were there.

        Raises:
            InputError: An id is malformed.
            PoolError: The pool cannot be written.
        """
        checked = read_ids(ids, "ids")
        with self._backend.writing("remove") as writer:
            return erasure.remove_replies(writer, checked, read_where(where), checked_flag(erase, "erase"))

    def remove_chats(self, ids: Iterable[str], *, where: Mapping[str, Any] | None = None) -> int:
        """Erase all that some chats brought, for good. A logged warning names any canned reply that stays.

        Args:
            ids: The ids of chats, of feedback, or of recorded conversations.
            where: Names the tenant.

        Returns:
            How many of them were there.

        Raises:
            InputError: An id is malformed.
            PoolError: The pool cannot be written; or a reader keeps the erased text in the files. The chats are then
                out of the pool, and calling again finishes the job.
        """
        return erase_chats(self, read_ids(ids, "ids"), read_where(where)).found

    def history(self, *, where: Mapping[str, Any] | None = None, limit: int = 20) -> list[dict[str, Any]]:
        """List the changes of the canned replies, their corrections and the calibration.

        Args:
            where: Keep to one tenant.
            limit: The most revisions to list.

        Returns:
            The revisions, newest first, each with its `revision`, `time`, `command` and `changes`.

        Raises:
            InputError: An argument is malformed.
            PoolError: The pool cannot be read.
        """
        with self._backend.reading() as lookup:
            return restoring.revisions(lookup, read_where(where), limit)

    def restore(self, revision: int, *, where: Mapping[str, Any] | None = None, force: bool = False) -> int:
        """Undo all that `history` lists after a revision. That is a new revision, so it can be undone too.

        Args:
            revision: The one to go back to.
            where: Names the tenant.
            force: Restore all tenants, if `where` names none.

        Returns:
            How many replies, verdicts and calibrations changed.

        Raises:
            InputError: The pool does not have this revision, or the tenant is not named.
            PoolError: The pool cannot be written.
        """
        with self._backend.writing("restore") as writer:
            return restoring.restore(writer, revision, read_where(where), checked_flag(force, "force"))

    def get(self, id: str, *, where: Mapping[str, Any] | None = None) -> PoolEntry | None:
        """Look a reply up.

        Args:
            id: The reply's id.
            where: Names the tenant.

        Returns:
            The stored reply, or None if there is none with this id.

        Raises:
            InputError: The id is malformed.
            PoolError: The pool cannot be read.
        """
        with self._backend.reading(read_where(where)) as lookup:
            return lookup.entry(read_id(id))

    def reply(
        self,
        messages: Messages,
        *,
        top_k: int = 3,
        min_probability: float | None = None,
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
            min_probability: Leave out replies that are less likely. By default it is the pool's own threshold.
            where: Keep to replies whose metadata has these values. In a pool with a tenant key, it names the tenant.
            exclude_ids: Leave out these replies.
            exclude_sent: Leave out replies that the assistant has sent in this conversation.
            strategy: "combined", or "keywords" for the SMN paper's retrieval.
            prefix: Keep to replies that begin with this.
            values: Texts for placeholders, by name.
            allow_blanks: Also offer replies with a placeholder still open.

        Returns:
            The replies, best first. The list is empty if none fits.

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
            values=values,
            allow_blanks=allow_blanks,
        )
        with self._backend.viewing(request.where) as view:
            return reply_in(view, request).replies

    async def areply(
        self,
        messages: Messages,
        *,
        top_k: int = 3,
        min_probability: float | None = None,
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
            values=values,
            allow_blanks=allow_blanks,
        )
        return (await ask(self, request)).replies

    def close(self) -> None:
        """Close the pool's connections. The Matcher stays open."""
        self._queue.close()
        self._backend.close()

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


# The functions below are for this package's own modules. As methods, they would seem to be released.


def backend_of(pool: Pool) -> PoolBackend:
    return pool._backend  # noqa: SLF001


async def ask(pool: Pool, request: Request) -> Replied:
    (result,) = await pool._queue.ask([request])  # noqa: SLF001
    if isinstance(result, MatcherError):
        raise result
    return result


def add_contents(pool: Pool, contents: Contents, options: Loading) -> Skipped:
    with backend_of(pool).writing("import" if options.from_file else "add") as writer:
        return imports.load(writer, contents, options)


def preview_contents(pool: Pool, contents: Contents, options: Loading) -> list[dict[str, Any]]:
    with backend_of(pool).trying() as writer:
        return imports.preview(writer, contents, options)


def erase_chats(pool: Pool, ids: Sequence[str], where: Mapping[str, Any]) -> erasure.Erased:
    with backend_of(pool).writing("erase") as writer:
        return erasure.erase_chats(writer, ids, where)


def _keep_tenants_apart(backend: PoolBackend, key: str) -> None:
    """It writes only the first time, so a replica that only reads can name the key too."""
    with backend.reading() as lookup:
        if lookup.scope.tenant_key == key:
            return
    with backend.writing("tenant key") as writer:
        set_tenant_key(writer, key)
