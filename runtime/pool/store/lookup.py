"""Looking things up in a pool. It needs no model, and reads a pool of an older format without changing it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

from ...errors import PoolError
from ...masking import TeamRules
from ...results import PoolEntry
from ...text.messages import Turn
from ..entries import Calibration, ChatRecord, Judgement, Source, Tags, Use, tags_of
from ..scope import Scope
from . import filters, search
from .database import Condition, Store, Transaction, option, settings, tenant_key
from .erased import Erased
from .schema import ANSWERED, COUNTEREXAMPLE, FOR_REVIEW, FORMAT_VERSION, OWN, QUESTION

_PAGE = 1000
_USING_CHATS = "(SELECT count(*) FROM uses WHERE uses.id = replies.id AND times > 0)"
# What stands for the columns that an older format lacks, by the format that added them.
_NEWER_COLUMNS = {
    2: {"blanks": "''"},
    3: dict.fromkeys(("held", "was_mined", "by_export", "by_file"), "0")
    | {"edited": "revision", "by_program": "revision"},
}


class Bookkeeping(NamedTuple):
    """What the store knows of a reply beside its fields. `schema.py` explains each."""

    key: int
    min_chats: int
    held: int
    was_mined: int
    edited: int
    by_program: int
    by_export: int
    by_file: int

    @property
    def is_for_review(self) -> bool:
        return self.held == FOR_REVIEW

    def given_at(self, source: Source) -> int:
        return (self.by_program, self.by_export, self.by_file)[source]


@contextmanager
def reading(store: Store, where: Mapping[str, Any] | None = None) -> Iterator["Lookup"]:
    """One consistent state of the pool, or of what `where` lets through. Raises `InputError` for a bad filter."""
    with store.transaction() as db:
        yield Lookup(db).where(where) if where else Lookup(db)


def all_entries(store: Store, where: Mapping[str, Any] | None = None, for_review: bool = False) -> Iterator[PoolEntry]:
    """Each page has a transaction of its own, so that a slow caller holds none open."""
    after = 0
    while True:
        with reading(store, where) as lookup:
            found = lookup.page(after, _PAGE, for_review=for_review)
        if not found:
            return
        yield from found.values()
        after = max(found)


class Lookup:
    """Ids are those of the scope's tenant, and lists hold only what its filter lets through."""

    def __init__(self, db: Transaction, scope: Scope | None = None) -> None:
        self.db, self.scope = db, scope or Scope(tenant_key(db))

    @cached_property
    def format_version(self) -> int:
        return settings(self.db)["format_version"]

    @property
    def revision(self) -> int:
        return settings(self.db)["revision"]

    @property
    def erased(self) -> Erased:
        return Erased(self.db, self.scope.tenant, has_table=self.format_version == FORMAT_VERSION)

    def masking_rules(self) -> TeamRules:
        """Those of the whole pool hold for each tenant that has none of its own."""
        stored = json.loads(option(self.db, f"masking {self.scope.tenant}") or option(self.db, "masking ") or "{}")
        return TeamRules(tuple(stored.get("keep", ())), stored.get("mask", {}))

    def where(self, where: Mapping[str, Any], may_be_new: bool = False) -> "Lookup":
        """Raises `InputError` if the filter lacks the tenant or, unless it `may_be_new`, has an unknown key."""
        if where and self.format_version == 1:
            raise PoolError("this pool is too old to be filtered as it is; run `matcher pool reindex` on it first")
        narrowed = Lookup(self.db, self.scope.narrowed(where))
        if not may_be_new:
            filters.check_keys(self.db, narrowed.scope)
        return narrowed

    def of_tenant(self, tenant: str) -> "Lookup":
        return Lookup(self.db, self.scope.of_tenant(tenant))

    def parts(self) -> list["Lookup"]:
        """One for each tenant that the scope covers."""
        if self.scope.tenant_key is None or self.scope.tenant:
            return [self]
        return [self.of_tenant(name) for name in self.tenants()]

    def tenants(self) -> list[str]:
        """The names of all the pool's."""
        return sorted(name for (name,) in self.db.run("SELECT name FROM tenants")) if self.scope.tenant_key else []

    # Replies. Text from feedback that waits for review is left out, unless `for_review` is true or None.

    def count(self, for_review: bool = False) -> int:
        chosen, values = self._listed(for_review)
        return self.db.run(f"SELECT count(*) FROM replies WHERE {chosen}", *values)[0][0]

    def has_replies(self, canned_only: bool = False) -> bool:
        chosen, values = self._listed(False)
        canned = "AND min_chats = 0" if canned_only else ""
        return bool(self.db.run(f"SELECT 1 FROM replies WHERE {chosen} {canned} LIMIT 1", *values))

    def entry(self, id: str) -> PoolEntry | None:
        return next(iter(self.entries([id])), None)

    def entries(self, ids: Sequence[str], for_review: bool | None = False) -> list[PoolEntry]:
        """Those that are stored, oldest first."""
        chosen = self._chosen(tags_of(self.scope.filter), for_review)
        return list(self._entries(chosen, "id IN ? ORDER BY key", self.scope.names(ids)).values())

    def page(self, after: int, limit: int, for_review: bool = False) -> dict[int, PoolEntry]:
        """Replies by key, in the order that they were first added, starting after the key `after`."""
        return self._entries(self._listed(for_review), "key > ? ORDER BY key LIMIT ?", after, limit)

    def search(self, text: str, for_review: bool = False) -> list[int]:
        """The keys of the replies that a text which is not blank finds, in order."""
        listed = self._listed(for_review)
        found, values = filters.both(listed, search.found_by(self.db, listed, text))
        return [key for (key,) in self.db.run(f"SELECT key FROM replies WHERE {found} ORDER BY key", *values)]

    def with_keys(self, keys: Sequence[int]) -> dict[int, PoolEntry]:
        return self._entries(self._chosen((), None), "key IN ? ORDER BY key", keys)

    def metadata_values(self) -> dict[str, list[str]]:
        return search.metadata_values(self.db, self._listed(False))

    def canned_entries(self, ids: Sequence[str] | None = None) -> list[PoolEntry]:
        """All canned replies, or those of them with these ids."""
        if ids is None:
            return list(self._entries(self._listed(None), "min_chats = 0 ORDER BY key").values())
        return list(self._entries(self._chosen((), None), "min_chats = 0 AND id IN ?", self.scope.names(ids)).values())

    def entries_with_histories(self) -> Iterator[tuple[PoolEntry, Bookkeeping, list[Use]]]:
        """Every reply, with the chats that used it."""
        tags = self.scope.tags
        rows = filters.use_counts(self.db, tags) if tags else dict(self.db.run("SELECT key, count FROM replies"))
        keys = sorted(rows)
        for start in range(0, len(keys), _PAGE):
            found = self.with_keys(keys[start : start + _PAGE])
            ids = {key: entry.id for key, entry in found.items()}
            histories, bookkeeping = self.histories(ids), self.bookkeeping(list(ids.values()))
            for entry in found.values():
                yield entry, bookkeeping[entry.id], histories[entry.id]

    def bookkeeping(self, ids: Sequence[str]) -> dict[str, Bookkeeping]:
        """This and the next three give a value for each of the replies that is stored, by its id."""
        columns = ", ".join(map(self._column, Bookkeeping._fields))
        return {id: Bookkeeping(*row) for id, *row in self._rows(columns, ids)}

    def keys(self, ids: Sequence[str]) -> dict[str, int]:
        return dict(self._rows("key", ids))

    def texts(self, ids: Sequence[str]) -> dict[str, str]:
        return dict(self._rows("text", ids))

    def min_chats(self, ids: Sequence[str]) -> dict[str, int]:
        return dict(self._rows("min_chats", ids))

    def with_digests(self, digests: Sequence[str]) -> list[tuple[str, str, dict[str, Any]]]:
        """(digest, id, metadata) of the replies whose text has one of the digests, oldest first."""
        own, values = filters.is_tenants(self.scope, "id")
        sql = f"SELECT digest, id, metadata FROM replies WHERE digest IN ? AND {own} ORDER BY key"
        rows = self.db.run(sql, digests, *values)
        return [(digest, self.scope.id(name), json.loads(metadata)) for digest, name, metadata in rows]

    def visible_with_digests(self, digests: Sequence[str]) -> list[tuple[str, str]]:
        """(digest, id) of those among them that the filter lets through, and that do not wait for review."""
        same_text = self.with_digests(digests)
        visible = {entry.id for entry in self.entries([id for _, id, _ in same_text])}
        return [(digest, id) for digest, id, _ in same_text if id in visible]

    def named_by_digests(self, digests: Sequence[str]) -> list[tuple[str, str, dict[str, Any]]]:
        """(digest, id, metadata) of the replies that one of the digests names. They may have been reworded since."""
        return [(id, id, json.loads(metadata)) for id, metadata in self._rows("metadata", digests)]

    def texts_with_terms(self, wanted: Sequence[str], min_uses: int | None) -> list[str]:
        """Some replies that hold all the terms: canned ones, and those that `min_uses` chats have used."""
        (holding, values), (chosen, tags) = self.db.holding(wanted), self._chosen(self.scope.tags, None)
        well_used = "" if min_uses is None else f"OR {_USING_CHATS} >= {min_uses:d}"
        rows = self.db.run(
            f"SELECT text FROM replies WHERE key IN (SELECT reply FROM documents WHERE {holding} AND kind = ?) "
            f"AND (min_chats = 0 {well_used}) AND {chosen} LIMIT 100",
            *(*values, OWN, *tags),
        )
        return [text for (text,) in rows]

    def is_shared(self, entry: PoolEntry) -> bool:
        """Whether a reply that the filter lets through is also one of others, by its metadata or by their chats."""
        if entry.metadata or not self.scope.filter:
            return Scope(None, self.scope.filter).placed(entry.metadata) != entry.metadata
        own = self.histories({key: id for id, key in self.keys([entry.id]).items()})[entry.id]
        return len(own) < len(self.chats_using([entry.id])[entry.id])

    def unused_canned(self, ids: Sequence[str]) -> list[str]:
        """Those of the replies that are canned, and that no chat has used."""
        is_unused = "min_chats = 0 AND NOT EXISTS (SELECT 1 FROM uses WHERE uses.id = replies.id)"
        return [id for id, unused in self._rows(is_unused, ids) if unused]

    # Questions

    def questions(self) -> list[tuple[int, str, str, str]]:
        """Each example question's key and text, with its reply's id and text."""
        chosen, values = self._listed(None)
        rows = self.db.run(
            "SELECT documents.key, documents.text, id, replies.text FROM documents JOIN replies ON reply = replies.key "
            f"WHERE kind = ? AND held = 0 AND {chosen} ORDER BY documents.key",
            *(QUESTION, *values),
        )
        return [(key, question, self.scope.id(name), text) for key, question, name, text in rows]

    def stored_questions(self, texts: Sequence[str]) -> set[str]:
        """Those of the texts that are example questions."""
        tagged, values = filters.has_tags(self.scope.tags, "documents.reply")
        sql = f"SELECT text FROM documents WHERE kind = ? AND text IN ? AND {tagged}"
        return {text for (text,) in self.db.run(sql, QUESTION, texts, *values)}

    def question_counts(self, fewer_uses_than: int) -> list[tuple[str, int]]:
        """The ids of canned replies that chats have seldom used, each with its number of questions."""
        chosen, values = self._listed(None)
        rows = self.db.run(
            "SELECT id, (SELECT count(*) FROM documents WHERE reply = replies.key AND kind = ?) FROM replies "
            f"WHERE min_chats = 0 AND count < ? AND {chosen} ORDER BY key",
            *(QUESTION, fewer_uses_than, *values),
        )
        return [(self.scope.id(name), count) for name, count in rows]

    # Chats and their uses of replies

    def chats(self, ids: Sequence[str] | None = None) -> list[ChatRecord]:
        """All, or those with these ids."""
        if self.format_version == 1:
            return []
        chosen, values = self._listed_chats("chats.id") if ids is None else ("id IN ?", [self.scope.names(ids)])
        rows = sorted(self.db.run(f"SELECT id, digest, metadata FROM chats WHERE {chosen}", *values))
        return [ChatRecord(self.scope.id(name), digest, json.loads(metadata)) for name, digest, metadata in rows]

    def has_chats(self) -> bool:
        chosen, values = self._listed_chats("chats.id")
        return bool(self.db.run(f"SELECT 1 FROM chats WHERE {chosen} LIMIT 1", *values))

    def holds_key(self, key: str) -> bool:
        """Whether the metadata of any of the tenant's replies or chats has this key."""
        return filters.is_held(self.db, self.scope, key, ("replies", "chats"))

    def known_chats(self, ids: Sequence[str]) -> set[str]:
        """Those of the ids that name a stored chat, or one that used a reply."""
        chosen, values = filters.chat_matches(tags_of(self.scope.filter), "known.id")
        known = "SELECT id FROM chats WHERE id IN ? UNION SELECT chat FROM uses WHERE chat IN ?"
        names = self.scope.names(ids)
        rows = self.db.run(f"SELECT id FROM ({known}) known WHERE {chosen}", names, names, *values)
        return {self.scope.id(name) for (name,) in rows}

    def known_chat_digests(self, digests: Sequence[str]) -> set[str]:
        chosen, values = filters.chat_matches(self.scope.tags, "chats.id")
        sql = f"SELECT digest FROM chats WHERE digest IN ? AND {chosen}"
        return {digest for (digest,) in self.db.run(sql, digests, *values)}

    def replies_used_by(self, chats: Sequence[str]) -> list[str]:
        rows = self.db.run("SELECT DISTINCT id FROM uses WHERE chat IN ?", self.scope.names(chats))
        return [self.scope.id(name) for (name,) in rows]

    def chats_using(self, ids: Sequence[str]) -> dict[str, set[str]]:
        """The chats that have used each of these replies, whether it is stored or not."""
        chats = defaultdict(set)
        for name, chat in self.db.run("SELECT id, chat FROM uses WHERE id IN ?", self.scope.names(ids)):
            chats[self.scope.id(name)].add(self.scope.id(chat))
        return chats

    def uses_of_unstored(self) -> list[tuple[str, str, int]]:
        """(digest, chat, times) for the replies that too few chats have used for them to be stored."""
        chosen, values = self._listed_chats("uses.chat")
        sql = "SELECT id, chat, times FROM uses WHERE NOT EXISTS (SELECT 1 FROM replies WHERE replies.id = uses.id)"
        rows = sorted(self.db.run(f"{sql} AND {chosen}", *values))
        return [(self.scope.id(name), self.scope.id(chat), times) for name, chat, times in rows]

    def histories(self, ids: Mapping[int, str]) -> dict[str, list[Use]]:
        """The uses of some replies, whose ids are given by their keys."""
        answered, id_of = defaultdict(list), self.scope.id
        sql = "SELECT reply, chat, text FROM documents WHERE reply IN ? AND kind = ? ORDER BY key"
        for key, chat, text in self.db.run(sql, list(ids), ANSWERED):
            answered[ids[key], chat].append(text)
        histories = defaultdict(list)
        chosen, values = filters.chat_matches(self.scope.tags, "uses.chat")
        sql = f"SELECT id, chat, times FROM uses WHERE id IN ? AND {chosen}"
        for name, chat, times in sorted(self.db.run(sql, self.scope.names(ids.values()), *values)):
            histories[id_of(name)].append(Use(id_of(chat), times, tuple(answered[id_of(name), chat])))
        return histories

    # Feedback

    def judgements(self, ids: Sequence[str] | None = None) -> list[Judgement]:
        """All feedback, or that with these ids, oldest first."""
        if ids is None:
            return self._judgements(*self._listed_chats("feedback.id"))
        return self.judgements_with("id", self.scope.names(ids))

    def judgements_on(self, reply_ids: Sequence[str]) -> list[Judgement]:
        """The feedback on these replies, oldest first."""
        return self.judgements_with("reply", list(self.keys(reply_ids).values()))

    def judgements_with(self, column: str, values: Sequence[str | int]) -> list[Judgement]:
        """For the store's own modules: the feedback with one of these values in a column."""
        return self._judgements(f"feedback.{column} IN ?", [values])

    def feedback_named(self, ids: Sequence[str]) -> list[tuple[str, str | None]]:
        """(id, chat) of the feedback whose own id, or whose chat's, is one of these."""
        chosen, values = filters.chat_matches(tags_of(self.scope.filter), "feedback.id")
        names = self.scope.names(ids)
        found = self._judgements(f"(feedback.id IN ? OR chat IN ?) AND {chosen}", [names, names, *values])
        return [(one.id, one.chat) for one in found]

    # Models

    def last_model(self) -> str | None:
        """The folder of the model that the pool was last indexed with; None for the starter."""
        rows = self.db.run("SELECT path FROM models ORDER BY indexed DESC LIMIT 1")
        return (rows[0][0] or None) if rows else None

    def calibrations(self) -> list[Calibration]:
        """The tenant's, for any model and filter."""
        if self.format_version == FORMAT_VERSION:
            rows = self.db.run("SELECT model, scope, weights FROM calibrations WHERE tenant = ?", self.scope.tenant)
        else:  # format 2 may hold a fingerprint after some words
            rows = self.db.run("SELECT fingerprint, '{}', calibration FROM models WHERE calibration IS NOT NULL")
        return [Calibration(model.split()[-1], *map(json.loads, rest)) for model, *rest in sorted(rows)]

    def calibration_for(self, model: str) -> Calibration | None:
        """Of the calibrations whose filters let the scope's through, the narrowest."""
        fitting = [one for one in self.calibrations() if one.model == model and self.scope.is_within(one.where)]
        return max(fitting, key=lambda calibration: len(calibration.where), default=None)

    def _column(self, name: str) -> str:
        lacking = (columns for version, columns in _NEWER_COLUMNS.items() if version > self.format_version)
        return next((columns[name] for columns in lacking if name in columns), name)

    def _chosen(self, tags: Tags, for_review: bool | None) -> Condition:
        tagged, values = filters.has_tags(tags, "replies.key")
        waits = f"({self._column('held')} = {FOR_REVIEW})"
        return tagged + {True: f" AND {waits}", False: f" AND NOT {waits}", None: ""}[for_review], values

    def _listed(self, for_review: bool | None) -> Condition:
        """All of the scope's replies."""
        tags = self.scope.tags
        return filters.both(filters.found_by_tags(tags, "replies.key", "tags"), self._chosen(tags, for_review))

    def _listed_chats(self, column: str) -> Condition:
        tags = self.scope.tags
        return filters.both(filters.found_by_tags(tags, column, "chat_tags"), filters.chat_matches(tags, column))

    def _rows(self, columns: str, ids: Sequence[str]) -> list[Any]:
        rows = self.db.run(f"SELECT id, {columns} FROM replies WHERE id IN ? ORDER BY key", self.scope.names(ids))
        return [(self.scope.id(name), *rest) for name, *rest in rows]

    def _entries(self, chosen: Condition, condition: str, *values: Any) -> dict[int, PoolEntry]:
        columns = f"key, id, text, metadata, count, {self._column('blanks')}, {self._column('edited')}"
        rows = self.db.run(f"SELECT {columns} FROM replies WHERE {chosen[0]} AND {condition}", *chosen[1], *values)
        examples = defaultdict(list)
        sql = "SELECT reply, kind, text FROM documents WHERE reply IN ? AND kind IN ? ORDER BY key"
        for key, kind, text in self.db.run(sql, [key for key, *_ in rows], [QUESTION, COUNTEREXAMPLE]):
            examples[key, kind].append(text)
        entries = {}
        for key, name, text, metadata, count, blanks, edited in rows:
            tenant, id = self.scope.split(name)
            entries[key] = PoolEntry(
                id=id,
                text=text,
                questions=tuple(examples[key, QUESTION]),
                metadata=json.loads(metadata) or ({self.scope.tenant_key: tenant} if self.scope.tenant_key else {}),
                count=count,
                counterexamples=tuple(examples[key, COUNTEREXAMPLE]),
                blanks=tuple(blanks.split()),
                revision=edited,
            )
        return entries

    def _judgements(self, condition: str, values: Sequence[Any]) -> list[Judgement]:
        if self.format_version == 1:
            return []
        rows = self.db.run(
            "SELECT feedback.id, chat, replies.id, verdict, messages, feedback.metadata, feedback.key "
            f"FROM feedback JOIN replies ON replies.key = reply WHERE {condition} ORDER BY feedback.key",
            *values,
        )
        found, id_of = [], self.scope.id
        for name, chat, reply, verdict, messages, metadata, key in rows:
            turns = tuple(Turn(*turn) for turn in json.loads(messages))
            ids = id_of(name), chat and id_of(chat), id_of(reply)
            found.append(Judgement(*ids, verdict, turns, json.loads(metadata), key))
        return found
