"""The vectors of stored replies, and an exact index of them in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from matcher.runtime.engine import Engine
from matcher.runtime.pool.store import ANSWERED, OWN, Filter, Transaction, View

_MOST_FILTERS = 64


def compute_vectors(db: Transaction, engine: Engine, keys: Sequence[int]) -> list[tuple[int, bool, np.ndarray]]:
    """(reply, whether it is a question's, vector): one for each reply, and the topic of each example question."""
    if not engine.manifest.vector_size:
        return []
    rows = db.run("SELECT reply, kind, text FROM documents WHERE reply IN ? AND kind <> ?", keys, ANSWERED)
    found = []
    for asks, side in ((False, "reply"), (True, "turn")):
        if own := [(reply, text) for reply, kind, text in rows if (kind != OWN) == asks]:
            vectors = engine.vectors([text for _, text in own], side)
            found += [(reply, asks, vector) for (reply, _), vector in zip(own, vectors, strict=True)]
    return found


@dataclass(frozen=True)
class _Table:
    """Never changed, only replaced, so searches need no lock."""

    keys: np.ndarray
    vectors: np.ndarray
    uses: np.ndarray  # [rows, 2]: count and min_chats
    priors: np.ndarray
    masks: dict[object, np.ndarray] = field(default_factory=dict)

    def best(self, db: Transaction, scores: np.ndarray, allowed: Filter, limit: int) -> np.ndarray:
        if allowed.tags:
            scores[~self._mask(db, allowed.tags)] = -np.inf
        reach = limit + len(allowed.excluded)
        rows = np.argpartition(scores, -reach)[-reach:] if len(scores) > reach else np.arange(len(scores))
        rows = rows[np.isfinite(scores[rows]) & ~np.isin(self.keys[rows], allowed.excluded)]
        return rows[np.argsort(-scores[rows], kind="stable")][:limit]

    def _mask(self, db: Transaction, tags: tuple[tuple[str, ...], ...]) -> np.ndarray:
        if (mask := self.masks.get(tags)) is None:
            groups = ([key for (key,) in db.run("SELECT reply FROM tags WHERE tag IN ?", group)] for group in tags)
            if len(self.masks) >= _MOST_FILTERS:
                self.masks.clear()
            mask = self.masks[tags] = np.logical_and.reduce([np.isin(self.keys, group) for group in groups])
        return mask


class MemoryIndex:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._revision = engine, 0
        empty = np.zeros((0, engine.manifest.vector_size), np.float32)
        self._replies = self._questions = _Table(np.zeros(0, np.int64), empty, np.zeros((0, 2)), np.zeros(0))

    def refresh(self, db: Transaction, view: View) -> None:
        """Read only what has changed since the last time."""
        changed = db.run("SELECT key, count, min_chats FROM replies WHERE revision > ?", self._revision)
        uses = {key: own for key, *own in changed}
        gone = [*uses, *(key for (key,) in db.run("SELECT key FROM removed WHERE revision > ?", self._revision))]
        rows = db.run(
            "SELECT reply, question, vector FROM vectors WHERE reply IN ? AND model = ?", list(uses), view.model
        )
        # A writer with another model has added these, and a reader stores nothing.
        lacking = list(uses.keys() - {reply for reply, _, _ in rows})
        rows += [(key, asks, v.astype("<f2").tobytes()) for key, asks, v in compute_vectors(db, self._engine, lacking)]
        tables = []
        for asks, table in enumerate((self._replies, self._questions)):
            own, kept = [row for row in rows if row[1] == asks], ~np.isin(table.keys, gone)
            vectors = np.frombuffer(b"".join(row[2] for row in own), "<f2").reshape(-1, table.vectors.shape[1])
            all_uses = np.concatenate([table.uses[kept], np.array([uses[row[0]] for row in own]).reshape(-1, 2)])
            keys = np.concatenate([table.keys[kept], np.array([row[0] for row in own], np.int64)])
            priors = view.priors.log_share(all_uses[:, 0], all_uses[:, 1])
            tables.append(_Table(keys, np.concatenate([table.vectors[kept], vectors]), all_uses, priors))
        (self._replies, self._questions), self._revision = tables, view.revision

    def nearest(self, db: Transaction, view: View, vector: np.ndarray, allowed: Filter, limit: int) -> list[int]:
        table = self._replies
        return table.keys[table.best(db, table.vectors @ vector + table.priors, allowed, limit)].tolist()

    def similar_questions(
        self, db: Transaction, view: View, topic: np.ndarray, allowed: Filter, limit: int
    ) -> dict[int, float]:
        table = self._questions
        if not len(table.keys):
            return {}
        scores = table.vectors @ topic
        if allowed.excluded:  # a reply has many rows here
            scores[np.isin(table.keys, allowed.excluded)] = -np.inf
        worst_first = table.best(db, scores, allowed, limit)[::-1]
        return dict(zip(table.keys[worst_first].tolist(), scores[worst_first].tolist(), strict=True))
