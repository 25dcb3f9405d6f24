"""Looking things up in a whole pool. It needs no model, and reads a pool of an older format without changing it."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from ...results import PoolEntry
from ...text.messages import Turn
from ...text.terms import terms
from ..entries import ChatRecord, Judgement, Use, storable
from .database import Store, Transaction, settings
from .schema import ANSWERED, COUNTEREXAMPLE, OWN, QUESTION

_PAGE = 1000
_MOST_SEARCH_TERMS = 16
_USING_CHATS = "(SELECT count(*) FROM uses WHERE uses.id = replies.id AND times > 0)"


@contextmanager
def reading(store: Store) -> Iterator["Lookup"]:
    """One consistent state of the pool."""
    with store.transaction() as db:
        yield Lookup(db)


def all_entries(store: Store) -> Iterator[PoolEntry]:
    """Each page has a transaction of its own, so that a slow caller holds none open."""
    after = 0
    while True:
        with reading(store) as lookup:
            found = lookup.page(after, _PAGE)
        if not found:
            return
        yield from found.values()
        after = max(found)


class Lookup:
    def __init__(self, db: Transaction) -> None:
        self._db = db

    @cached_property
    def format_version(self) -> int:
        return settings(self._db)["format_version"]

    # Replies

    def count(self) -> int:
        return self._db.run("SELECT count(*) FROM replies")[0][0]

    def entry(self, id: str) -> PoolEntry | None:
        return next(iter(self._entries("id = ?", id).values()), None)

    def entries(self, ids: Sequence[str]) -> list[PoolEntry]:
        """Those that are stored, oldest first."""
        return list(self._entries("id IN ? ORDER BY key", ids).values())

    def page(self, after: int, limit: int, search: str = "") -> dict[int, PoolEntry]:
        """Replies by key, in the order that they were first added, starting after the key `after`.

        With `search`, only those whose id starts with it, or whose text or one question has a word that starts with
        each of its words.
        """
        search = storable(search).strip()
        if not search:
            return self._entries("key > ? ORDER BY key LIMIT ?", after, limit)
        rows = self._db.run(
            "SELECT key FROM replies WHERE id >= ? AND id < ? AND substr(id, 1, ?) = ? AND key > ? "
            "ORDER BY key LIMIT ?",
            *(search, search + "\U0010ffff", len(search), search, after, limit),
        )
        if wanted := terms(search)[:_MOST_SEARCH_TERMS]:
            holding, values = self._db.holding(wanted)
            rows += self._db.run(
                f"SELECT DISTINCT reply FROM documents WHERE {holding} AND kind IN ? AND reply > ? "
                "ORDER BY reply LIMIT ?",
                *(*values, [OWN, QUESTION], after, limit),
            )
        return self._entries("key IN ? ORDER BY key LIMIT ?", [key for (key,) in rows], limit)

    def canned_entries(self, also: Sequence[str]) -> list[PoolEntry]:
        """The canned replies, and any mined one with an id of `also`."""
        return list(self._entries("(min_chats = 0 OR id IN ?) ORDER BY key", also).values())

    def entries_with_histories(self) -> Iterator[tuple[PoolEntry, int, list[Use]]]:
        """Every reply, with its `min_chats` and the chats that used it."""
        min_chats = dict(self._db.run("SELECT key, min_chats FROM replies ORDER BY key"))
        keys = list(min_chats)
        for start in range(0, len(keys), _PAGE):
            found = self._entries("key IN ? ORDER BY key", keys[start : start + _PAGE])
            histories = self._histories({key: entry.id for key, entry in found.items()})
            for key, entry in found.items():
                yield entry, min_chats[key], histories[entry.id]

    def keys(self, ids: Sequence[str]) -> dict[str, int]:
        """This and the next two give a value for each of the replies that is stored, by its id."""
        return self._column("key", ids)

    def texts(self, ids: Sequence[str]) -> dict[str, str]:
        return self._column("text", ids)

    def min_chats(self, ids: Sequence[str]) -> dict[str, int]:
        return self._column("min_chats", ids)

    def with_digests(self, digests: Sequence[str], column: str = "digest") -> list[tuple[str, str, dict[str, Any]]]:
        """(digest, id, metadata) of the replies whose text has one of the digests, oldest first.

        With the column "id", of those that were named by one of them, and may have been reworded since.
        """
        sql = f"SELECT {column}, id, metadata FROM replies WHERE {column} IN ? ORDER BY key"
        return [(digest, id, json.loads(metadata)) for digest, id, metadata in self._db.run(sql, digests)]

    def texts_with_terms(self, wanted: Sequence[str], min_uses: int | None) -> list[str]:
        """Some replies that hold all the terms: canned ones, and those that `min_uses` chats have used."""
        holding, values = self._db.holding(wanted)
        well_used = "" if min_uses is None else f"OR {_USING_CHATS} >= {min_uses:d}"
        rows = self._db.run(
            f"SELECT text FROM replies WHERE key IN (SELECT reply FROM documents WHERE {holding} AND kind = ?) "
            f"AND (min_chats = 0 {well_used}) LIMIT 100",
            *(*values, OWN),
        )
        return [text for (text,) in rows]

    def unused_canned(self, ids: Sequence[str]) -> list[str]:
        """Those of the replies that are canned, and that no chat has used."""
        unused = "NOT EXISTS (SELECT 1 FROM uses WHERE uses.id = replies.id)"
        return [
            id for (id,) in self._db.run(f"SELECT id FROM replies WHERE id IN ? AND min_chats = 0 AND {unused}", ids)
        ]

    # Questions

    def questions(self) -> list[tuple[int, str, str, str]]:
        """Each example question's key and text, with its reply's id and text."""
        return self._db.run(
            "SELECT documents.key, documents.text, id, replies.text FROM documents JOIN replies ON reply = replies.key "
            "WHERE kind = ? ORDER BY documents.key",
            QUESTION,
        )

    def stored_questions(self, texts: Sequence[str]) -> set[str]:
        """Those of the texts that are example questions."""
        sql = "SELECT text FROM documents WHERE kind = ? AND text IN ?"
        return {text for (text,) in self._db.run(sql, QUESTION, texts)}

    def question_counts(self, fewer_uses_than: int) -> list[tuple[str, int]]:
        """The ids of canned replies that chats have seldom used, each with its number of questions."""
        return self._db.run(
            "SELECT id, (SELECT count(*) FROM documents WHERE reply = replies.key AND kind = ?) FROM replies "
            "WHERE min_chats = 0 AND count < ? ORDER BY key",
            *(QUESTION, fewer_uses_than),
        )

    # Chats and their uses of replies

    def chats(self) -> list[ChatRecord]:
        rows = self._db.run("SELECT id, digest, metadata FROM chats") if self.format_version > 1 else []
        return [ChatRecord(id, digest, json.loads(metadata)) for id, digest, metadata in sorted(rows)]

    def chat_metadata(self, id: str | None) -> dict[str, Any]:
        """Empty if the chat has none, or is not stored."""
        rows = self._db.run("SELECT metadata FROM chats WHERE id = ?", id)
        return json.loads(rows[0][0]) if rows else {}

    def known_chats(self, ids: Sequence[str]) -> set[str]:
        """Those of the ids that name a stored chat, or one that used a reply."""
        sql = "SELECT id FROM chats WHERE id IN ? UNION SELECT chat FROM uses WHERE chat IN ?"
        return {id for (id,) in self._db.run(sql, ids, ids)}

    def known_chat_digests(self, digests: Sequence[str]) -> set[str]:
        return {digest for (digest,) in self._db.run("SELECT digest FROM chats WHERE digest IN ?", digests)}

    def replies_used_by(self, chats: Sequence[str]) -> list[str]:
        return [id for (id,) in self._db.run("SELECT DISTINCT id FROM uses WHERE chat IN ?", chats)]

    def chat_counts(self, ids: Sequence[str]) -> dict[str, int]:
        """How many chats have used each of these replies, whether it is stored or not."""
        return dict(self._db.run("SELECT id, count(*) FROM uses WHERE id IN ? GROUP BY id", ids))

    def uses_of_unstored(self) -> list[tuple[str, str, int]]:
        """(digest, chat, times) for the replies that too few chats have used for them to be stored."""
        sql = "SELECT id, chat, times FROM uses WHERE NOT EXISTS (SELECT 1 FROM replies WHERE replies.id = uses.id)"
        return sorted(self._db.run(sql))

    def metadata_of_uses(self, id: str) -> list[dict[str, Any]]:
        """The different metadata of the chats, and of the feedback, that used a reply."""
        used_in = "SELECT metadata FROM {} WHERE id IN (SELECT chat FROM uses WHERE uses.id = ?)"
        rows = self._db.run(f"{used_in.format('chats')} UNION {used_in.format('feedback')}", id, id)
        return [json.loads(metadata) for (metadata,) in rows]

    # Feedback

    def judgements(self) -> Iterator[Judgement]:
        """All feedback, oldest first."""
        if self.format_version == 1:
            return
        for id, chat, reply, verdict, turns, metadata in self._db.run(
            "SELECT feedback.id, chat, replies.id, verdict, messages, feedback.metadata "
            "FROM feedback JOIN replies ON replies.key = reply ORDER BY feedback.key"
        ):
            kept = tuple(Turn(*turn) for turn in json.loads(turns))
            yield Judgement(id, chat, reply, verdict, kept, json.loads(metadata))

    def feedback_named(self, names: Sequence[str]) -> list[tuple[str, str | None]]:
        """(id, chat) of the feedback whose own id, or whose chat's, is one of the names."""
        return self._db.run("SELECT id, chat FROM feedback WHERE id IN ? OR chat IN ?", names, names)

    # Models

    def last_model(self) -> str | None:
        """The folder of the model that the pool was last indexed with; None for the starter."""
        rows = self._db.run("SELECT path FROM models ORDER BY indexed DESC LIMIT 1")
        return (rows[0][0] or None) if rows else None

    def calibrations(self) -> dict[str, Any]:
        """By the model's fingerprint, which a pool of format 2 may hold after some words."""
        rows = self._db.run("SELECT fingerprint, calibration FROM models WHERE calibration IS NOT NULL")
        return {fingerprint.split()[-1]: json.loads(calibration) for fingerprint, calibration in rows}

    def _column(self, column: str, ids: Sequence[str]) -> dict[str, Any]:
        return dict(self._db.run(f"SELECT id, {column} FROM replies WHERE id IN ? ORDER BY key", ids))

    def _entries(self, condition: str, *values: Any) -> dict[int, PoolEntry]:
        blanks_column = "blanks" if self.format_version > 1 else "''"
        sql = f"SELECT key, id, text, metadata, count, {blanks_column} FROM replies WHERE {condition}"
        rows = self._db.run(sql, *values)
        examples = defaultdict(list)
        sql = "SELECT reply, kind, text FROM documents WHERE reply IN ? AND kind IN ? ORDER BY key"
        for key, kind, text in self._db.run(sql, [key for key, *_ in rows], [QUESTION, COUNTEREXAMPLE]):
            examples[key, kind].append(text)
        return {
            key: PoolEntry(
                id=id,
                text=text,
                questions=tuple(examples[key, QUESTION]),
                metadata=json.loads(metadata),
                count=uses,
                counterexamples=tuple(examples[key, COUNTEREXAMPLE]),
                blanks=tuple(blanks.split()),
            )
            for key, id, text, metadata, uses, blanks in rows
        }

    def _histories(self, ids: dict[int, str]) -> dict[str, list[Use]]:
        answered = defaultdict(list)
        sql = "SELECT reply, chat, text FROM documents WHERE reply IN ? AND kind = ? ORDER BY key"
        for key, chat, text in self._db.run(sql, list(ids), ANSWERED):
            answered[ids[key], chat].append(text)
        histories = defaultdict(list)
        for id, chat, times in sorted(
            self._db.run("SELECT id, chat, times FROM uses WHERE id IN ?", list(ids.values()))
        ):
            histories[id].append(Use(chat, times, tuple(answered[id, chat])))
        return histories
