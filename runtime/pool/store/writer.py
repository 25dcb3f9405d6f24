"""Changes to a pool. One `Writer` is one transaction, and one new revision."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...engine import Engine
from ...text.wording import read_wording
from ...threads.deadlines import stop_if_abandoned
from ..entries import WRITTEN, ChatRecord, Judgement, NewReply, Use, as_edit, digest, opening, tags_of
from .database import Transaction, find_model, settings
from .documents import Document, Documents
from .lookup import Lookup
from .schema import ACCEPTED, ANSWERED, COUNTEREXAMPLE, OWN, QUESTION, REJECTED
from .vectors import missing_vectors

Progress = Callable[[int, int], None]  # done, total
_CHUNK = 1000
# Of each verdict of feedback, the newest are kept.
MOST_FOR_A_REPLY = 50
MOST_IN_ALL = 10_000


class Writer:
    def __init__(self, db: Transaction, engine: Engine, progress: Progress) -> None:
        self._db, self.engine, self._progress = db, engine, progress
        self.lookup = Lookup(db)  # it sees what has been written so far
        stored = settings(db)
        self._revision, self._next_key = stored["revision"] + 1, stored["next_key"]
        self.documents = Documents(db, self._new_key)
        self._touched: set[str] = set()  # ids of replies whose count, tags or documents may have changed
        known = find_model(db, engine.manifest.fingerprint)
        self._model = known[0] if known else self._add_model()

    def note_model(self) -> None:
        """Make this the model that commands use by default."""
        sql = "UPDATE models SET path = ?, indexed = ? WHERE key = ?"
        self._db.run(sql, self.engine.folder.location, self._revision, self._model)

    def put(self, replies: Sequence[NewReply]) -> None:
        """Add replies, or replace those with the same ids. What chats and feedback have added to a reply stays."""
        for start in range(0, len(replies), _CHUNK):
            stop_if_abandoned()
            chunk = replies[start : start + _CHUNK]
            keyed = self._put_rows(chunk)
            self._put_documents(keyed)
            self._embed(list(keyed))
            self._touched.update(reply.id for reply in chunk)
            self.record_uses({reply.id: reply.history for reply in chunk if reply.history})
            self._progress(start + len(chunk), len(replies))

    def record_chats(self, chats: Sequence[ChatRecord]) -> None:
        ids = [chat.id for chat in chats]
        self._db.run("DELETE FROM chats WHERE id IN ?", ids)
        self._db.insert("chats", [(chat.id, chat.digest, json.dumps(chat.metadata)) for chat in chats])
        metadata = {chat.id: chat.metadata for chat in chats}
        # Feedback mostly comes while its chat is still open, and learns here whose it is.
        rows = self._db.run("SELECT id, chat, metadata FROM feedback WHERE chat IN ?", ids)
        adopted = {id: {**metadata[chat], **json.loads(own)} for id, chat, own in rows}
        changed = [(json.dumps(given), id) for id, given in adopted.items()]
        self._db.run_many("UPDATE feedback SET metadata = ? WHERE id = ?", changed)
        self._tag_chats(metadata | adopted)

    def record_uses(self, histories: Mapping[str, Sequence[Use]]) -> None:
        """What a reply answered is kept only if the reply is."""
        if not histories:
            return
        db, keys = self._db, self.lookup.keys(list(histories))
        rows = [(reply, use.chat, use.times) for reply, uses in histories.items() for use in uses]
        db.run_many(
            "INSERT INTO uses VALUES (?, ?, ?) ON CONFLICT (id, chat) DO UPDATE SET times = excluded.times", rows
        )
        sql = "SELECT reply, kind, chat, text FROM documents WHERE chat IN ?"
        known = set(db.run(sql, list({chat for _, chat, _ in rows})))
        answered = (
            Document(key, ANSWERED, use.chat, text)
            for id, key in keys.items()
            for use in histories[id]
            for text in use.answered
        )
        self.documents.add(document for document in answered if document not in known)
        self._touched.update(histories)

    def record_feedback(self, judgements: Sequence[Judgement]) -> None:
        """Store judgements of stored replies, oldest first, unless they are there. The oldest over a bound go."""
        keys = self.lookup.keys([one.reply for one in judgements])
        known = set(self._db.run("SELECT id, reply FROM feedback WHERE id IN ?", [one.id for one in judgements]))
        new = [one for one in judgements if one.reply in keys and (one.id, keys[one.reply]) not in known]
        if not new:
            return
        document_keys = self.documents.add(
            Document(keys[one.reply], REJECTED if one.verdict == REJECTED else ACCEPTED, one.id, one.message)
            for one in new
        )
        rows = [
            (key, one.id, one.chat, keys[one.reply], one.verdict, json.dumps(one.turns), json.dumps(one.metadata))
            for key, one in zip(document_keys, new, strict=True)
        ]
        self._db.insert("feedback", rows)
        self._tag_chats({one.id: one.metadata for one in new})
        self._touched.update(keys)
        self._drop_old_feedback({(keys[one.reply], one.verdict) for one in new})
        self._embed(list(keys.values()))

    def forget_answered(self, ids: Sequence[str]) -> None:
        """Delete the messages that these replies answered in chats."""
        self.documents.drop("reply IN ? AND kind = ?", list(self.lookup.keys(ids).values()), ANSWERED)

    def forget_chats(self, ids: Sequence[str]) -> None:
        """Delete all that chats, or pieces of feedback, with these ids have brought."""
        self._tag_chats({id: {} for id in ids})
        self._delete_feedback("id", ids)
        for table, column in (("uses", "chat"), ("chats", "id")):
            self._db.run(f"DELETE FROM {table} WHERE {column} IN ?", ids)
        self.documents.drop("chat IN ?", ids)

    def remove(self, ids: Sequence[str]) -> int:
        """Returns how many of the replies were there."""
        keys = self.lookup.keys(ids)
        self._db.run("DELETE FROM uses WHERE id IN ?", list(keys))
        self._discard(list(keys.values()))
        return len(keys)

    def reindex(self) -> None:
        """Give every document its vectors under this model."""
        keys = [key for (key,) in self._db.run("SELECT key FROM replies ORDER BY key")]
        for start in range(0, len(keys), _CHUNK):
            self._embed(keys[start : start + _CHUNK])
            self._progress(min(start + _CHUNK, len(keys)), len(keys))

    def drop_other_models(self) -> None:
        self._db.run("DELETE FROM vectors WHERE model <> ?", self._model)
        self._db.run("DELETE FROM models WHERE key <> ?", self._model)

    def set_calibration(self, calibration: Any) -> None:
        """Store any JSON value as this model's calibration."""
        self._db.run("UPDATE models SET calibration = ? WHERE key = ?", json.dumps(calibration), self._model)

    def finish(self) -> None:
        """Bring counts, tags and settings in line with the changes."""
        db, touched = self._db, list(self._touched)
        uses = "FROM uses WHERE uses.id = replies.id"
        rare = db.run(f"SELECT key FROM replies WHERE id IN ? AND min_chats > (SELECT count(*) {uses})", touched)
        self._discard([key for (key,) in rare])
        sql = f"UPDATE replies SET revision = ?, count = (SELECT coalesce(sum(times), 0) {uses}) WHERE id IN ?"
        db.run(sql, self._revision, touched)
        self._inherit_tags(touched)
        self.documents.finish()
        db.run("UPDATE settings SET value = value + ? WHERE name = 'documents'", self.documents.added)
        changed = [(self._revision, "revision"), (self._next_key, "next_key")]
        db.run_many("UPDATE settings SET value = ? WHERE name = ?", changed)
        if self.engine.manifest.vector_size:
            db.index_vectors(self._model, self.engine.manifest.vector_size)

    def _tag_chats(self, metadata: Mapping[str, Mapping[str, Any]]) -> None:
        """Give chats, or feedback, the tags of this metadata."""
        self._touched.update(id for (id,) in self._db.run("SELECT id FROM uses WHERE chat IN ?", list(metadata)))
        self._db.run("DELETE FROM chat_tags WHERE chat IN ?", list(metadata))
        self._db.insert("chat_tags", [(chat, tag) for chat, given in metadata.items() for tag in _all_tags(given)])

    def _embed(self, keys: Sequence[int]) -> None:
        """Store the vectors that these replies' documents lack."""
        vectors, pack = missing_vectors(self._db, self.engine, self._model, keys), self._db.pack
        self._db.insert("vectors", [(v.reply, self._model, v.role, pack(v.vector), v.document) for v in vectors])

    def _drop_old_feedback(self, judged: set[tuple[int, str]]) -> None:
        db, rows = self._db, []
        newest_over = "SELECT key FROM feedback WHERE {0} ORDER BY key DESC LIMIT 1 OFFSET ?"
        older = "SELECT key, id, verdict FROM feedback WHERE {0} AND key <= (" + newest_over + ")"
        for pair in judged:
            rows += db.run(older.format("reply = ? AND verdict = ?"), *pair, *pair, MOST_FOR_A_REPLY)
        for verdict in {verdict for _, verdict in judged}:
            rows += db.run(older.format("verdict = ?"), verdict, verdict, MOST_IN_ALL)
        self._forget_verdicts(rows)

    def _forget_verdicts(self, rows: Sequence[tuple[int, str, str]]) -> None:
        """Each row is a key, an id and a verdict. A rewrite is two verdicts under one id, and either can go alone."""
        if not rows:
            return
        keys = [key for key, _, _ in rows]
        self._delete_feedback("key", keys)
        self.documents.drop("key IN ?", keys)
        left = set(self._db.run("SELECT id FROM feedback WHERE id IN ?", [id for _, id, _ in rows]))
        self.forget_chats([id for _, id, verdict in rows if verdict == WRITTEN or (id,) not in left])

    def _delete_feedback(self, column: str, values: Sequence[str | int]) -> None:
        sql = f"SELECT id FROM replies WHERE key IN (SELECT reply FROM feedback WHERE {column} IN ?)"
        self._touched.update(id for (id,) in self._db.run(sql, values))
        self._db.run(f"DELETE FROM feedback WHERE {column} IN ?", values)

    def _new_key(self) -> int:
        self._next_key += 1
        return self._next_key - 1

    def _add_model(self) -> int:
        """A model that format 1 knew keeps its row, and so its calibration."""
        db, fingerprint = self._db, self.engine.manifest.fingerprint
        for (key,) in db.run("SELECT key FROM models WHERE name IS NULL AND fingerprint = ?", fingerprint):
            db.run("UPDATE models SET name = ? WHERE key = ?", fingerprint, key)
            return key
        key = self._new_key()
        db.insert("models", [(key, fingerprint, self.engine.folder.location, self._revision, None, fingerprint)])
        return key

    def _put_rows(self, replies: Sequence[NewReply]) -> dict[int, NewReply]:
        db = self._db
        sql = "SELECT id, key, min_chats, blanks FROM replies WHERE id IN ?"
        stored = db.run(sql, [reply.id for reply in replies])
        old_keys = {id: key for id, key, _, _ in stored}
        old_fields = {id: (min_chats, blanks.split()) for id, _, min_chats, blanks in stored}
        if stored:
            db.run("DELETE FROM replies WHERE key IN ?", list(old_keys.values()))
            db.run("DELETE FROM tags WHERE reply IN ?", list(old_keys.values()))
        keyed = {old_keys.get(reply.id) or self._new_key(): reply for reply in replies}
        rows = []
        for key, reply in keyed.items():
            reply = as_edit(reply, *old_fields.get(reply.id, (0, ())))
            content = reply.id, reply.text, digest(reply.text), json.dumps(reply.metadata)
            blanks = " ".join(reply.blanks)
            rows.append((key, *content, reply.min_chats, 0, self._revision, blanks, opening(reply.text)))
        db.insert("replies", rows)
        db.insert("tags", [(key, tag) for key, reply in keyed.items() for tag in _all_tags(reply.metadata)])
        return keyed

    def _put_documents(self, replies: Mapping[int, NewReply]) -> None:
        """Stored documents stay, with their vectors, as far as they come in the wanted order."""
        stored = defaultdict(list)
        sql = "SELECT reply, kind, key, text FROM documents WHERE reply IN ? AND kind IN ? ORDER BY key"
        for reply_key, kind, key, text in self._db.run(sql, list(replies), [OWN, QUESTION, COUNTEREXAMPLE]):
            stored[reply_key, kind].append((key, text))
        stale, fresh = [], []
        for reply_key, reply in replies.items():
            wanted = {OWN: (reply.text,), QUESTION: reply.questions, COUNTEREXAMPLE: reply.counterexamples}
            for kind, texts in wanted.items():
                kept = 0
                for key, text in stored.get((reply_key, kind), ()):
                    if texts[kept : kept + 1] == (text,):
                        kept += 1
                    else:
                        stale.append(key)
                fresh += [Document(reply_key, kind, None, text) for text in texts[kept:]]
        self.documents.drop("key IN ?", stale)
        self.documents.add(fresh)
        had = {(reply, text) for (reply, kind), rows in stored.items() if kind == QUESTION for _, text in rows}
        self._overrule_rejections([one for one in fresh if one.kind == QUESTION and (one.reply, one.text) not in had])

    def _overrule_rejections(self, new_questions: Sequence[Document]) -> None:
        """A message that becomes a reply's question is no longer rejected for it."""
        sql = "SELECT key, reply, chat, text FROM documents WHERE reply IN ? AND kind = ?"
        rejections = self._db.run(sql, list({one.reply for one in new_questions}), REJECTED)
        if rejections:
            asked = {(one.reply, read_wording(one.text).plain) for one in new_questions}
            overruled = [row for row in rejections if (row[1], read_wording(row[3]).plain) in asked]
            self._forget_verdicts([(key, id, REJECTED) for key, _, id, _ in overruled])

    def _inherit_tags(self, ids: Sequence[str]) -> None:
        """A reply without metadata has the tags of the chats that used it."""
        chosen = "replies.id IN ? AND replies.metadata = '{}'"
        self._db.run(f"DELETE FROM tags WHERE reply IN (SELECT key FROM replies WHERE {chosen})", ids)
        self._db.run(
            "INSERT INTO tags SELECT DISTINCT replies.key, chat_tags.tag FROM replies "
            f"JOIN uses ON uses.id = replies.id JOIN chat_tags ON chat_tags.chat = uses.chat WHERE {chosen}",
            ids,
        )

    def _discard(self, keys: list[int]) -> None:
        if not keys:
            return
        db = self._db
        judged = {id for (id,) in db.run("SELECT id FROM feedback WHERE reply IN ?", keys)}
        self.documents.drop("reply IN ?", keys)
        for table, column in (("feedback", "reply"), ("tags", "reply"), ("vectors", "reply"), ("replies", "key")):
            db.run(f"DELETE FROM {table} WHERE {column} IN ?", keys)
        judged -= {id for (id,) in db.run("SELECT id FROM feedback WHERE id IN ?", list(judged))}
        db.run("DELETE FROM chat_tags WHERE chat IN ?", list(judged))
        db.insert("removed", [(key, self._revision) for key in keys])


def _all_tags(metadata: Mapping[str, Any]) -> list[str]:
    return [tag for group in tags_of(metadata) for tag in group]
