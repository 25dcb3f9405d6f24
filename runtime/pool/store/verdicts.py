"""Feedback as a writer stores it: one verdict on one reply at a time, within bounds."""

import json
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...text.wording import read_wording
from ..entries import WRITTEN, Judgement, digest, without_quotes
from . import filters
from .documents import Document
from .history import verdict_thing
from .schema import ACCEPTED, REJECTED

if TYPE_CHECKING:
    from .writer import Writer

# Of each verdict, the newest are kept: for a reply and one metadata, and for a tenant.
MOST_FOR_A_REPLY = 50
MOST_IN_ALL = 10_000
_AGE_AMONG_ITS_OWN = "row_number() OVER (PARTITION BY metadata ORDER BY key DESC)"


class Verdicts:
    def __init__(self, writer: "Writer") -> None:
        self._writer, self._scope, self._lookup = writer, writer.scope, writer.lookup
        self._db, self._work = writer.work.db, writer.work

    def record(self, judgements: Sequence[Judgement], is_logged: bool = True) -> None:
        """Store judgements of stored replies, oldest first, unless they are there. The oldest over a bound go."""
        scope, keys = self._scope, self._lookup.keys([one.reply for one in judgements])
        known = {(one.id, one.reply) for one in self._lookup.judgements([one.id for one in judgements])}
        new = [one for one in judgements if one.reply in keys and (one.id, one.reply) not in known]
        if not new:
            return
        texts = {digest(turn.text): turn.text.strip() for one in new for turn in one.turns}
        quotes = {texts[quote] for quote in self._lookup.erased.among("quote", texts)}
        new = [
            one._replace(key=one.key or self._work.new_key(), turns=without_quotes(one.turns, quotes)) for one in new
        ]
        documents, rows = {}, []
        for one in new:
            documents[one.key] = self._document(one, keys[one.reply])
            chat = None if one.chat is None else scope.name(one.chat)
            content = json.dumps(one.turns), json.dumps(one.metadata, sort_keys=True)
            rows.append((one.key, scope.name(one.id), chat, keys[one.reply], one.verdict, *content))
        self._work.documents.insert(documents)
        self._db.insert("feedback", rows)
        self._writer.tag_chats({one.id: one.metadata for one in new})
        self._work.touched.update(scope.names(keys))
        self._note(new if is_logged else [], are_new=True)
        self._drop_oldest({(keys[one.reply], one.verdict) for one in new})
        self._work.embed(list(keys.values()))

    def adopt(self, chats: Mapping[str, Mapping[str, Any]]) -> None:
        """Feedback mostly comes while its chat is still open, and learns here whose it is."""
        scope = self._scope
        rows = self._db.run("SELECT id, chat, metadata FROM feedback WHERE chat IN ?", scope.names(chats))
        adopted = {}
        for name, chat, stored in rows:
            own, of_chat = json.loads(stored), chats[scope.id(chat)]
            if all(of_chat[key] == own[key] for key in own.keys() & of_chat.keys()):  # or it is another's chat
                adopted[name] = {**of_chat, **own}
        changed = [(json.dumps(metadata, sort_keys=True), name) for name, metadata in adopted.items()]
        self._db.run_many("UPDATE feedback SET metadata = ? WHERE id = ?", changed)
        self._writer.tag_chats({scope.id(name): metadata for name, metadata in adopted.items()})

    def overrule(self, new_questions: Sequence[Document]) -> None:
        """A message that becomes a reply's question is no longer rejected for it."""
        sql = "SELECT key, reply, text FROM documents WHERE reply IN ? AND kind = ?"
        rejections = self._db.run(sql, list({one.reply for one in new_questions}), REJECTED)
        if rejections:
            asked = {(one.reply, read_wording(one.text).plain) for one in new_questions}
            keys = [key for key, reply, text in rejections if (reply, read_wording(text).plain) in asked]
            self.withdraw(self._lookup.judgements_with("key", keys))

    def forget_quotes(self, quotes: Container[str]) -> None:
        """A verdict that is about such a text goes. Any other only loses those turns."""
        quoting = [one for one in self._lookup.judgements() if any(turn.text.strip() in quotes for turn in one.turns)]
        self._drop([one.key for one in quoting if one.turns[-1].text.strip() in quotes])
        changed = [(json.dumps(without_quotes(one.turns, quotes)), one.key) for one in quoting]
        self._db.run_many("UPDATE feedback SET messages = ? WHERE key = ?", changed)

    def reword(self, judgements: Sequence[Judgement]) -> None:
        """Give stored verdicts these turns. Each keeps its key, and so its place among the others."""
        keys = self._lookup.keys([one.reply for one in judgements])
        self._work.documents.drop("key IN ?", [one.key for one in judgements])
        self._work.documents.insert({one.key: self._document(one, keys[one.reply]) for one in judgements})
        changed = [(json.dumps(one.turns), one.key) for one in judgements]
        self._db.run_many("UPDATE feedback SET messages = ? WHERE key = ?", changed)
        self._work.touched.update(self._scope.names(keys))
        self._work.embed(list(keys.values()))

    def withdraw(self, judgements: Sequence[Judgement]) -> None:
        """Delete verdicts so that a restore can bring them back."""
        self._note(judgements, are_new=False)
        self._delete(judgements)

    def _document(self, judgement: Judgement, reply_key: int) -> Document:
        kind = REJECTED if judgement.verdict == REJECTED else ACCEPTED
        return Document(reply_key, kind, self._scope.name(judgement.id), judgement.message)

    def _note(self, judgements: Sequence[Judgement], are_new: bool) -> None:
        """That of a mined reply has no history, unless the reply was a canned one at some revision."""
        replies = self._lookup.bookkeeping([one.reply for one in judgements])
        for one in judgements:
            if not replies[one.reply].min_chats or replies[one.reply].was_mined:
                before, after = (None, one._asdict()) if are_new else (one._asdict(), None)
                self._work.journal.note(verdict_thing(self._scope.tenant, one), before, after)

    def _drop_oldest(self, judged: set[tuple[int, str]]) -> None:
        """Where all of a tenant's are too many, the metadata that has most gives way, and not the quietest."""
        db, keys = self._db, []
        aged = f"SELECT key, {_AGE_AMONG_ITS_OWN} AS age FROM feedback WHERE verdict = ?"
        for reply, verdict in judged:
            keys += db.run(
                f"SELECT key FROM ({aged} AND reply = ?) own WHERE age > ?", verdict, reply, MOST_FOR_A_REPLY
            )
        self._drop([key for (key,) in keys])
        own, values = filters.found_by_tags(self._scope.tags, "id", "chat_tags")
        for verdict in {verdict for _, verdict in judged}:
            ((count,),) = db.run(f"SELECT count(*) FROM feedback WHERE verdict = ? AND {own}", verdict, *values)
            if count > MOST_IN_ALL:
                excess = count - MOST_IN_ALL + MOST_IN_ALL // 100  # or each later verdict would sort them all again
                rows = db.run(f"{aged} AND {own} ORDER BY age DESC, key LIMIT ?", verdict, *values, excess)
                self._drop([key for key, _ in rows])

    def _drop(self, keys: Sequence[int]) -> None:
        """From the history too, which would otherwise hold customers' messages without a bound."""
        if keys:
            dropped = self._lookup.judgements_with("key", keys)
            self._work.journal.forget_verdicts(self._scope.tenant, [(one.id, one.reply) for one in dropped])
            self._delete(dropped)

    def _delete(self, judgements: Sequence[Judgement]) -> None:
        """A rewrite is two verdicts under one id, and either can go alone."""
        if not judgements:
            return
        db, scope, keys = self._db, self._scope, [one.key for one in judgements]
        db.run("DELETE FROM feedback WHERE key IN ?", keys)
        self._work.documents.drop("key IN ?", keys)
        self._work.touched.update(scope.names(one.reply for one in judgements))
        db.run("DELETE FROM uses WHERE chat IN ?", scope.names(one.id for one in judgements if one.verdict == WRITTEN))
        left = {one.id for one in self._lookup.judgements([one.id for one in judgements])}
        self._writer.tag_chats({one.id: {} for one in judgements if one.id not in left})
