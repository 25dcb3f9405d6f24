"""Changes to a pool. One `Writer` is one transaction, and one new revision."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from matcher.runtime.engine import Engine
from matcher.runtime.pool.entries import NewReply, Use, digest, tags_of
from matcher.runtime.pool.keywords import terms
from matcher.runtime.pool.store import ANSWERED, OWN, QUESTION, Store, Transaction, settings
from matcher.runtime.pool.vectors import compute_vectors

Progress = Callable[[int, int], None]  # done, total
_CHUNK = 1000
_Document = tuple[int, str, str | None, str]  # reply, kind, chat, text


class Writer:
    def __init__(self, store: Store, db: Transaction, engine: Engine, progress: Progress) -> None:
        self._store, self._db, self._engine, self._progress = store, db, engine, progress
        self._settings = settings(db)
        self._revision = self._settings["revision"] = self._settings["revision"] + 1
        self._terms: Counter[str] = Counter()
        self._touched: set[str] = set()  # ids whose uses have changed
        known = db.run("SELECT key FROM models WHERE fingerprint = ?", engine.manifest.fingerprint)
        self._model = known[0][0] if known else self._new_key()
        if not known:
            db.insert("models", [(self._model, engine.manifest.fingerprint, "", 0, None)])
            self.note_model()

    def note_model(self) -> None:
        """Make this the model that commands use by default."""
        sql = "UPDATE models SET path = ?, indexed = ? WHERE key = ?"
        self._db.run(sql, self._engine.folder.location, self._revision, self._model)

    def put(self, replies: Sequence[NewReply]) -> None:
        """Add replies, or replace those with the same ids. What chats have added to a reply stays."""
        db = self._db
        for start in range(0, len(replies), _CHUNK):
            chunk = replies[start : start + _CHUNK]
            old = self._keys([reply.id for reply in chunk])
            self._clear(list(old.values()), kinds=[OWN, QUESTION])
            keyed = [(old.get(reply.id) or self._new_key(), reply) for reply in chunk]
            db.insert(
                "replies",
                [
                    (key, r.id, r.text, digest(r.text), json.dumps(r.metadata), r.min_chats, 0, self._revision)
                    for key, r in keyed
                ],
            )
            db.insert("tags", [(key, tag) for key, r in keyed for group in tags_of(r.metadata) for tag in group])
            own: list[_Document] = [(key, OWN, None, reply.text) for key, reply in keyed]
            self._add_documents(own + [(key, QUESTION, None, text) for key, r in keyed for text in r.questions])
            self._embed([key for key, _ in keyed])
            self._touched.update(reply.id for reply in chunk)
            self.record_uses({reply.id: reply.history for reply in chunk if reply.history})
            self._progress(start + len(chunk), len(replies))

    def record_uses(self, histories: Mapping[str, Sequence[Use]]) -> None:
        """What a reply answered is kept only if the reply is."""
        db, keys = self._db, self._keys(list(histories))
        rows = [(reply, use.chat, use.times) for reply, uses in histories.items() for use in uses]
        db.run_many(
            "INSERT INTO uses VALUES (?, ?, ?) ON CONFLICT (id, chat) DO UPDATE SET times = excluded.times", rows
        )
        sql = "SELECT reply, kind, chat, text FROM documents WHERE reply IN ? AND chat IN ?"
        known = set(db.run(sql, list(keys.values()), list({chat for _, chat, _ in rows})))
        answered = (
            (key, ANSWERED, use.chat, text)
            for id, key in keys.items()
            for use in histories[id]
            for text in use.answered
        )
        self._add_documents([document for document in answered if document not in known])
        self._touched.update(histories)

    def forget_chats(self, chats: Sequence[str]) -> int:
        uses = self._db.run("SELECT id, chat FROM uses WHERE chat IN ?", chats)
        self._touched.update(reply for reply, _ in uses)
        self._db.run("DELETE FROM uses WHERE chat IN ?", chats)
        self._drop_documents("chat IN ?", chats)
        return len({chat for _, chat in uses})

    def remove(self, ids: Sequence[str]) -> int:
        keys = self._keys(ids)
        self._db.run("DELETE FROM uses WHERE id IN ?", list(keys))
        self._discard(list(keys.values()))
        return len(keys)

    def reindex(self) -> None:
        """Give every reply its vectors under this model."""
        sql = "SELECT key FROM replies WHERE NOT EXISTS (SELECT 1 FROM vectors WHERE reply = key AND model = ?)"
        keys = [key for (key,) in self._db.run(sql, self._model)]
        for start in range(0, len(keys), _CHUNK):
            self._embed(keys[start : start + _CHUNK])
            self._progress(min(start + _CHUNK, len(keys)), len(keys))
        self.note_model()

    def drop_other_models(self) -> None:
        self._db.run("DELETE FROM vectors WHERE model <> ?", self._model)
        self._db.run("DELETE FROM models WHERE key <> ?", self._model)

    def set_calibration(self, weights: Sequence[float]) -> None:
        self._db.run("UPDATE models SET calibration = ? WHERE key = ?", json.dumps(list(weights)), self._model)

    def finish(self) -> None:
        db, touched = self._db, list(self._touched)
        uses = "FROM uses WHERE uses.id = replies.id"
        rare = db.run(f"SELECT key FROM replies WHERE id IN ? AND min_chats > (SELECT count(*) {uses})", touched)
        self._discard([key for (key,) in rare])
        sql = f"UPDATE replies SET revision = ?, count = (SELECT coalesce(sum(times), 0) {uses}) WHERE id IN ?"
        db.run(sql, self._revision, touched)
        changes = sorted((term, change) for term, change in self._terms.items() if change)
        db.run_many(
            "INSERT INTO terms VALUES (?, ?) "
            "ON CONFLICT (term) DO UPDATE SET documents = terms.documents + excluded.documents",
            changes,
        )
        db.run("DELETE FROM terms WHERE term IN ? AND documents <= 0", [term for term, n in changes if n < 0])
        db.run_many("UPDATE settings SET value = ? WHERE name = ?", [(v, name) for name, v in self._settings.items()])
        if self._engine.manifest.vector_size:
            self._store.index_vectors(db, self._model, self._engine.manifest.vector_size)

    def _keys(self, ids: Sequence[str]) -> dict[str, int]:
        return dict(self._db.run("SELECT id, key FROM replies WHERE id IN ? ORDER BY key", ids))

    def _new_key(self) -> int:
        self._settings["next_key"] += 1
        return self._settings["next_key"] - 1

    def _embed(self, keys: list[int]) -> None:
        vectors = compute_vectors(self._db, self._engine, keys)
        self._db.insert("vectors", [(key, self._model, int(asks), self._store.pack(v)) for key, asks, v in vectors])

    def _discard(self, keys: list[int]) -> None:
        self._clear(keys, kinds=[OWN, QUESTION, ANSWERED])
        self._db.insert("removed", [(key, self._revision) for key in keys])

    def _clear(self, keys: list[int], kinds: list[str]) -> None:
        if keys:
            self._drop_documents("reply IN ? AND kind IN ?", keys, kinds)
            for table, column in (("tags", "reply"), ("vectors", "reply"), ("replies", "key")):
                self._db.run(f"DELETE FROM {table} WHERE {column} IN ?", keys)

    def _add_documents(self, documents: Iterable[_Document]) -> None:
        rows = []
        for document in documents:
            own = terms(document[3])
            self._terms.update(set(own))
            rows.append((self._new_key(), *document, " ".join(own)))
        self._db.insert("documents", rows)
        self._settings["documents"] += len(rows)

    def _drop_documents(self, condition: str, *values: object) -> None:
        for (own,) in self._db.run(f"SELECT terms FROM documents WHERE {condition}", *values):
            self._terms.subtract(set(own.split()))
            self._settings["documents"] -= 1
        self._db.run(f"DELETE FROM documents WHERE {condition}", *values)
