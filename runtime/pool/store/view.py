"""All that a reply may read: the pool as one tenant sees it, at one revision."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ...engine import Engine
from ..entries import Tags
from ..scope import Scope
from . import filters
from .database import Condition, Transaction
from .lasting_cache import LastingCache
from .lookup import Lookup
from .priors import Depth, Priors
from .schema import ACCEPTED, ANSWERED, COUNTEREXAMPLE, OWN, QUESTION, REJECTED
from .vectors import CORRECTIONS, MEANINGS, QUESTIONS, Neighbours, Roles

T = TypeVar("T")

_CACHED_CHARACTERS = 4_000_000  # of what was read, for each tenant
_ROW_CHARACTERS = 300  # what a row costs beside its text
_TERM_CHARACTERS = 100
_IS_GIVEN = "kind <> 'own' AND kind <> 'answered'"  # spelled as the partial index is, so that it is used
_IS_APPROVED = "reply NOT IN (SELECT key FROM replies WHERE held > 0)"
_LAST_CHARACTER = "\U0010ffff"


class StoredReply(NamedTuple):
    key: int
    id: str
    text: str
    digest: str
    metadata: str  # as JSON
    blanks: str
    canned: bool
    count: int  # type: ignore[assignment]  # uses in the chats that the tenant may see


class Message(NamedTuple):
    """One that a reply is for."""

    text: str
    terms: str


class Example(NamedTuple):
    """A stored text that speaks for a reply, or against it."""

    key: int
    reply: int
    kind: str
    text: str
    vector: np.ndarray | None = None


@dataclass(frozen=True)
class Subset:
    """The keys of the replies that one search may find. It is false if it leaves none out."""

    among: Sequence[int] | None = None
    excluded: Sequence[int] = ()

    def __bool__(self) -> bool:
        return self.among is not None or bool(self.excluded)


EVERY_REPLY = Subset()


class VectorIndex(Protocol):
    """The pool's vectors at one revision or later. Threads can share one."""

    def refreshed(self, db: Transaction, revision: int, model: int | None) -> "VectorIndex":
        """The index of this later revision."""

    def likely_replies(self, view: "View", vector: np.ndarray, subset: Subset, depth: Depth) -> dict[int, float]:
        """The replies with the highest vector score plus log share, best first, each with its vector score."""

    def nearest(self, view: "View", roles: Roles, vector: np.ndarray, subset: Subset, limit: int) -> Neighbours:
        """The vectors with the highest cosine, best first. Among very many, it may miss a few."""

    def of_replies(self, view: "View", roles: Roles, keys: Sequence[int]) -> Neighbours:
        """All vectors of these replies, in no order."""


@dataclass(frozen=True)
class Revision:
    """What holds for all tenants until the next change."""

    number: int
    model: int | None  # the key of the engine's model; None in an empty pool
    documents: int
    whole: Scope  # which knows the pool's tenant key
    index: VectorIndex | None  # None for a model without vectors


@dataclass
class TenantCache:
    """What one tenant's requests have read or worked out at one revision. Threads can share it."""

    values: dict[Hashable, Any] = field(default_factory=dict)
    replies: dict[int, StoredReply] = field(default_factory=dict)
    postings: dict[str, int] = field(default_factory=dict)  # how many documents hold a term
    messages: dict[tuple[int, int], list[Message]] = field(default_factory=dict)  # a reply's newest
    characters: int = 0  # of the last three

    def make_room(self) -> None:
        if self.characters > _CACHED_CHARACTERS:
            self.replies, self.postings, self.messages, self.characters = {}, {}, {}, 0


@dataclass(frozen=True)
class View:
    """A read transaction and the filter of one request. Only the store's own modules use `db`."""

    db: Transaction
    engine: Engine
    revision: Revision
    seen_revision: int  # that of the transaction, which another request may have passed since
    scope: Scope
    cache: TenantCache
    lasting_cache: LastingCache
    held_out: frozenset[int] = frozenset()  # the keys of stored questions to leave out, when evaluation asks them

    @property
    def index(self) -> VectorIndex | None:
        return self.revision.index

    @property
    def tags(self) -> Tags:
        return self.scope.tags

    def calibration(self) -> Any:
        """The weights for the model and this filter, as they are stored. Empty if there are none."""

        def look() -> Any:
            found = Lookup(self.db, self.scope).calibration_for(self.engine.manifest.fingerprint)
            return found.weights if found else {}

        return self.cached("calibration", look)

    def calibrated(self, weights: Any) -> "View":
        """The view as it would be with another calibration."""
        cache = self.cached(("calibrated", repr(weights)), lambda: TenantCache({"calibration": weights}))
        return replace(self, cache=cache)

    def cached(self, name: Hashable, compute: Callable[[], T]) -> T:
        """A value that is computed once for this tenant and revision."""
        values = self.cache.values
        if name not in values:
            values[name] = compute()
        return values[name]

    def condition(self, column: str, subset: Subset = EVERY_REPLY) -> Condition:
        """For the store's modules: whether the reply in this column is the tenant's, and in the subset."""
        condition, values = filters.has_tags(self.tags, column, subset.excluded)
        if subset.among is None:
            return condition, values
        return f"{condition} AND {column} IN ?", [*values, subset.among]

    # Replies

    def replies(self, keys: Sequence[int]) -> list[StoredReply]:
        """Those of the replies that exist, are approved and that the tenant may see, in the order given.

        Every reply that a request returns comes through here, so an index that is newer or older leaks nothing.
        """
        cache = self.cache
        cache.make_room()
        known = cache.replies
        missing = [key for key in keys if key not in known]
        if missing:
            sql = "SELECT key, id, text, digest, metadata, blanks, min_chats, count FROM replies WHERE held = 0"
            counts = filters.use_counts(self.db, self.tags, missing) if self.tags else None
            for key, name, text, digest, metadata, blanks, min_chats, count in self.db.run(
                f"{sql} AND key IN ?", missing
            ):
                if counts is None or key in counts:
                    id, uses = self.scope.id(name), count if counts is None else counts[key]
                    known[key] = StoredReply(key, id, text, digest, metadata, blanks, not min_chats, uses)
                    cache.characters += len(text) + len(metadata) + _ROW_CHARACTERS
        return [known[key] for key in keys if key in known]

    def keys_of(self, ids: Sequence[str], digests: Sequence[str]) -> list[int]:
        """The replies that have one of the ids, or a text with one of the digests."""
        sql = "SELECT key FROM replies WHERE id IN ? UNION SELECT key FROM replies WHERE digest IN ?"
        return [key for (key,) in self.db.run(sql, self.scope.names(ids), digests)]

    def keys_opening_with(self, prefixes: Iterable[str]) -> list[int]:
        """The replies whose `opening` begins with one of the prefixes."""
        condition, values = self.condition("replies.key")
        sql = f"SELECT key FROM replies WHERE opening >= ? AND opening < ? AND {condition}"
        keys: set[int] = set()
        for prefix in prefixes:
            keys.update(key for (key,) in self.db.run(sql, prefix.rstrip(), prefix + _LAST_CHARACTER, *values))
        return sorted(keys)

    # How often chats have used them

    def has_uses(self) -> bool:
        """Whether any chat has used any of the replies."""

        def look() -> bool:
            is_any_used = bool(self.db.run("SELECT 1 FROM replies WHERE count > 0 LIMIT 1"))
            return is_any_used and (not self.tags or any(self.counts().values()))

        return self.cached("has uses", look)

    def counts(self) -> dict[int, int]:
        """Every reply of the tenant, with its count. A view without tags does not need it."""
        return self.cached("counts", lambda: filters.use_counts(self.db, self.tags))

    def priors(self) -> Priors:
        def read() -> Priors:
            if not self.tags:
                rows = self.db.run("SELECT count, min_chats, count(*) FROM replies WHERE held = 0 GROUP BY 1, 2")
                return Priors.of([(count, not min_chats, replies) for count, min_chats, replies in rows])
            counts = self.counts()
            rows = self.db.run("SELECT key, min_chats FROM replies WHERE key IN ? AND held = 0", list(counts))
            return Priors.of([(counts[key], not min_chats, 1) for key, min_chats in rows])

        return self.cached("priors", read)

    def most_used(self, subset: Subset, limit: int) -> list[int]:
        if self.tags:
            counts, excluded = self.counts(), set(subset.excluded)
            keys = counts if subset.among is None else subset.among
            allowed = (key for key in keys if key in counts and key not in excluded)
            return sorted(allowed, key=counts.__getitem__, reverse=True)[:limit]
        condition, values = self.condition("replies.key", subset)
        sql = f"SELECT key FROM replies WHERE {condition} ORDER BY count DESC LIMIT ?"
        return [key for (key,) in self.db.run(sql, *values, limit)]

    # Keywords

    def document_counts(self, terms: Sequence[str]) -> dict[str, int]:
        """For each term that the whole pool has, how many documents hold it."""
        self.cache.make_room()
        known = self.cache.postings
        if missing := [term for term in terms if term not in known]:
            found = dict(self.db.run("SELECT term, documents FROM terms WHERE term IN ?", missing))
            known |= {term: found.get(term, 0) for term in missing}
            self.cache.characters += _TERM_CHARACTERS * len(missing)
        return {term: known[term] for term in terms if known[term]}

    def own_document_counts(self) -> tuple[int, Counter[str]]:
        """How many documents a filtered view has, and how many of them hold each term."""

        def count() -> tuple[int, Counter[str]]:
            visible, tags = filters.is_visible(self.tags)
            rows = self.db.run(f"SELECT terms FROM documents WHERE reply IN ? AND {visible}", [*self.counts()], *tags)
            return len(rows), Counter(term for (terms,) in rows for term in set(terms.split()))

        return self.cached("document counts", count)

    def search_terms(self, terms: Sequence[str], subset: Subset, limit: int) -> list[tuple[int, str, int, str]]:
        """(reply, terms, key, kind) of the documents that best match any of the terms, best first."""
        if not self.tags and not subset:
            return self.db.search(terms, "", [], limit)
        allowed, values = self.condition("documents.reply", subset)
        visible, tags = filters.is_visible(self.tags)
        return self.db.search(terms, f"{allowed} AND {visible}", [*values, *tags], limit)

    def messages_of(self, reply: int, newest: int, also: Sequence[int]) -> list[Message]:
        """The newest messages that a reply is for, and the documents with the keys `also`."""

        def read(condition: str, *values: Any) -> list[Message]:
            visible, tags = filters.is_visible(self.tags)
            sql = f"SELECT text, terms FROM documents WHERE kind IN ? AND {visible} AND {condition}"
            return [Message(*row) for row in self.db.run(sql, (QUESTION, ANSWERED, ACCEPTED), *tags, *values)]

        known = self.cache.messages
        if (found := known.get((reply, newest))) is None:
            found = known[reply, newest] = read("reply = ? ORDER BY key DESC LIMIT ?", reply, newest)
            self.cache.characters += sum(len(one.text) + len(one.terms) + _ROW_CHARACTERS for one in found)
        return found + read("key IN ?", also) if len(found) == newest and also else found

    # Questions, counterexamples and feedback

    def has_examples(self, *kinds: str) -> bool:
        """Whether the replies have any questions, counterexamples or feedback of these kinds."""

        def look() -> bool:
            condition, values = self.condition("documents.reply")
            visible, tags = filters.is_visible(self.tags)
            sql = f"SELECT 1 FROM documents WHERE kind IN ? AND {_IS_GIVEN} AND {_IS_APPROVED} AND {condition}"
            return bool(self.db.run(f"{sql} AND {visible} LIMIT 1", kinds, *values, *tags))

        return self.cached(kinds, look)

    def with_questions(self, keys: Sequence[int]) -> set[int]:
        """Those of the replies that have a question."""
        sql = "SELECT DISTINCT reply FROM documents WHERE reply IN ? AND kind = ?"
        return {key for (key,) in self.db.run(sql, keys, QUESTION)}

    def faq_documents(self, subset: Subset, limit: int) -> list[Example]:
        """The questions and own texts of the replies that are canned or have questions, without vectors."""
        condition, values = self.condition("documents.reply", subset)
        select = f"SELECT key, reply, kind, text FROM documents WHERE kind = ? AND {_IS_APPROVED} AND {condition}"
        rows = self.db.run(f"{select} AND {_IS_GIVEN} LIMIT ?", QUESTION, *values, limit)
        canned, canned_values = self.condition("replies.key", subset)
        sql = f"SELECT key FROM replies WHERE min_chats = 0 AND {canned} LIMIT ?"
        keys = {key for (key,) in self.db.run(sql, *canned_values, limit)} | {reply for _, reply, _, _ in rows}
        rows += self.db.run(f"{select} AND reply IN ?", OWN, *values, list(keys))
        return [Example(*row) for row in sorted(rows)]

    def questions_of(self, keys: Sequence[int], limit: int) -> list[Example]:
        """Some of these replies' questions, without vectors."""
        sql = "SELECT key, reply, kind, text FROM documents WHERE reply IN ? AND kind = ? LIMIT ?"
        return [Example(*row) for row in self.db.run(sql, keys, QUESTION, limit)]

    def examples_of(self, found: Sequence[Neighbours]) -> list[Example]:
        """The documents behind some vectors, in the order that they were stored."""
        return self._examples_of(found, ("1 = 1", []))

    def corrections_near(self, vector: np.ndarray, limit: int, least_cosine: float) -> list[Example]:
        """The nearest counterexamples and feedback that bear on the tenant, in the order that they were stored."""
        assert self.index is not None
        applies, wanted = filters.is_visible(self.tags), limit
        while True:  # other tenants' feedback on a shared reply must not crowd out this one's
            found = self.index.nearest(self, CORRECTIONS, vector, EVERY_REPLY, wanted)
            examples = self._examples_of([found], applies)
            if len(examples) >= limit or len(found.vectors) < wanted or found.vectors[-1] @ vector < least_cosine:
                return examples
            wanted *= 8

    def corrections_of(self, keys: Sequence[int], limit: int) -> list[Example]:
        """These replies' counterexamples and feedback that bear on the tenant, newest first, without vectors."""
        applies, tags = filters.is_visible(self.tags)
        sql = f"SELECT key, reply, kind, text FROM documents WHERE reply IN ? AND kind IN ? AND {applies}"
        rows = self.db.run(f"{sql} ORDER BY key DESC LIMIT ?", keys, (COUNTEREXAMPLE, ACCEPTED, REJECTED), *tags, limit)
        return [Example(*row) for row in rows]

    # Vectors

    def meanings(self, keys: Sequence[int]) -> np.ndarray | None:
        """What each reply means, as a unit vector; zeros for one that is not indexed. None if the model cannot tell."""
        if self.index is None or not self.engine.manifest.meanings:
            return None
        found = self.index.of_replies(self, MEANINGS, keys)
        if found.replies.tolist() == keys:
            return found.vectors
        places = {key: place for place, key in enumerate(keys)}
        vectors = np.zeros((len(keys), found.vectors.shape[1]), np.float32)
        vectors[[places[key] for key in found.replies.tolist()]] = found.vectors
        return vectors

    def vectors_of(self, keys: Sequence[int]) -> dict[int, np.ndarray]:
        """The stored vectors of these replies' questions and own texts, by the document's key."""
        found = [self.index.of_replies(self, roles, keys) for roles in (QUESTIONS, MEANINGS)] if self.index else []
        return _by_document(found)

    def _examples_of(self, found: Sequence[Neighbours], condition: Condition) -> list[Example]:
        vectors = _by_document(found)
        sql = f"SELECT key, reply, kind, text FROM documents WHERE key IN ? AND {condition[0]} ORDER BY key"
        rows = self.db.run(sql, list(vectors), *condition[1])
        return [
            Example(key, reply, kind, text, vectors[key]) for key, reply, kind, text in rows if key not in self.held_out
        ]


def _by_document(found: Sequence[Neighbours]) -> dict[int, np.ndarray]:
    return {key: vector for part in found for key, vector in zip(part.documents.tolist(), part.vectors, strict=True)}
