"""One write transaction, which is one new revision. The writers of all tenants share it."""

from collections.abc import Callable, Sequence

from ...engine import Engine
from .database import Transaction, find_model, settings
from .documents import Documents
from .journal import Journal
from .vectors import missing_vectors

Progress = Callable[[int, int], None]  # done, total
CHUNK = 1000


class Work:
    def __init__(self, db: Transaction, engine: Engine, progress: Progress, command: str) -> None:
        self.db, self.engine, self.progress = db, engine, progress
        stored = settings(db)
        self.revision, self._next_key = stored["revision"] + 1, stored["next_key"]
        self.documents = Documents(db, self.new_key)
        self.journal = Journal(db, self.revision, command)
        self.touched: set[str] = set()  # stored names of replies whose count, tags or documents may have changed
        self.tenants: set[str] = set()  # that a writer was made for
        self.must_scrub = False  # whether deleted text is to be taken out of the files after the commit
        self._model = find_model(db, engine.manifest.fingerprint) or self._add_model()

    def new_key(self) -> int:
        self._next_key += 1
        return self._next_key - 1

    def note_model(self) -> None:
        """Make this the model that commands use by default."""
        sql = "UPDATE models SET path = ?, indexed = ? WHERE key = ?"
        self.db.run(sql, self.engine.folder.location, self.revision, self._model)

    def embed(self, keys: Sequence[int]) -> None:
        """Store the vectors that these replies' documents lack."""
        vectors, pack = missing_vectors(self.db, self.engine, self._model, keys), self.db.pack
        self.db.insert("vectors", [(v.reply, self._model, v.role, pack(v.vector), v.document) for v in vectors])

    def reindex(self) -> None:
        """Give every document its vectors under this model."""
        keys = [key for (key,) in self.db.run("SELECT key FROM replies ORDER BY key")]
        for start in range(0, len(keys), CHUNK):
            self.embed(keys[start : start + CHUNK])
            self.progress(min(start + CHUNK, len(keys)), len(keys))

    def drop_other_models(self) -> None:
        self.db.run("DELETE FROM vectors WHERE model <> ?", self._model)
        self.db.run("DELETE FROM models WHERE key <> ?", self._model)

    def discard(self, keys: Sequence[int]) -> None:
        """Delete replies with their documents and feedback. Their uses stay."""
        if not keys:
            return
        db = self.db
        judged = {id for (id,) in db.run("SELECT id FROM feedback WHERE reply IN ?", keys)}
        self.documents.drop("reply IN ?", keys)
        for table, column in (("feedback", "reply"), ("tags", "reply"), ("vectors", "reply"), ("replies", "key")):
            db.run(f"DELETE FROM {table} WHERE {column} IN ?", keys)
        judged -= {id for (id,) in db.run("SELECT id FROM feedback WHERE id IN ?", list(judged))}
        db.run("DELETE FROM chat_tags WHERE chat IN ?", list(judged))
        db.insert("removed", [(key, self.revision) for key in keys])

    def discard_rare(self, names: Sequence[str]) -> list[str]:
        """Delete those of the replies that are mined, and that too few chats are left to use. Returns their names."""
        uses = "SELECT count(*) FROM uses WHERE uses.id = replies.id"
        rare = dict(self.db.run(f"SELECT id, key FROM replies WHERE id IN ? AND min_chats > ({uses})", names))
        self.discard(list(rare.values()))
        return list(rare)

    def discard_all(self) -> None:
        """Empty the pool of replies, chats, feedback and calibrations."""
        self.discard([key for (key,) in self.db.run("SELECT key FROM replies")])
        for table in ("uses", "chats", "chat_tags", "calibrations"):
            self.db.run(f"DELETE FROM {table}")

    def finish(self) -> None:
        """Bring counts, tags, the history and the settings in line with the changes."""
        db, touched = self.db, list(self.touched)
        self.discard_rare(touched)
        count = "SELECT coalesce(sum(times), 0) FROM uses WHERE uses.id = replies.id"
        db.run(f"UPDATE replies SET revision = ?, count = ({count}) WHERE id IN ?", self.revision, touched)
        self._inherit_tags(touched)
        self.documents.finish()
        self.journal.finish()
        db.run("UPDATE settings SET value = value + ? WHERE name = 'documents'", self.documents.added)
        changed = [(self.revision, "revision"), (self._next_key, "next_key")]
        db.run_many("UPDATE settings SET value = ? WHERE name = ?", changed)
        if self.engine.manifest.vector_size:
            db.index_vectors(self._model, self.engine.manifest.vector_size)

    def _add_model(self) -> int:
        """A model that format 1 knew keeps its row."""
        db, fingerprint = self.db, self.engine.manifest.fingerprint
        for (key,) in db.run("SELECT key FROM models WHERE name IS NULL AND fingerprint = ?", fingerprint):
            db.run("UPDATE models SET name = ? WHERE key = ?", fingerprint, key)
            return key
        key = self.new_key()
        db.insert("models", [(key, fingerprint, self.engine.folder.location, self.revision, None, fingerprint)])
        return key

    def _inherit_tags(self, names: Sequence[str]) -> None:
        """A reply without metadata has the tags of the chats that used it."""
        chosen = "replies.id IN ? AND replies.metadata = '{}'"
        self.db.run(f"DELETE FROM tags WHERE reply IN (SELECT key FROM replies WHERE {chosen})", names)
        self.db.run(
            "INSERT INTO tags SELECT DISTINCT replies.key, chat_tags.tag FROM replies "
            f"JOIN uses ON uses.id = replies.id JOIN chat_tags ON chat_tags.chat = uses.chat WHERE {chosen}",
            names,
        )
