"""A pool's vectors in this process's memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from ...engine import Engine
from ...graphs.products import products
from .database import Transaction
from .priors import Depth
from .vectors import CORRECTIONS, MEANINGS, QUESTIONS, REPLY_VECTORS, Neighbours, Roles, missing_vectors
from .view import Subset, View

_PAGE = 2000  # replies read at once
_GONE = -1  # the reply of a row whose vector has been removed
# Among more rows than this, sign bits find the few that are then compared exactly.
_MOST_EXACT = 8000
_RECHECKED = 600
_SIGN_WORDS = 4  # of 64 bits


@dataclass(frozen=True)
class _Table:
    """Never changed, only replaced, so searches need no lock.

    A table shares its vectors with the next one, which writes only past this one's rows. So an edit copies no vector.
    """

    replies: np.ndarray  # [rows]
    documents: np.ndarray  # [rows]
    uses: np.ndarray  # [rows, 2]: count, and whether the reply is canned
    spare_vectors: np.ndarray  # [rows and room to grow, size]
    earlier_signs: np.ndarray  # [words, some of the first rows]

    @classmethod
    def empty(cls, size: int) -> "_Table":
        keys, signs = np.zeros(0, np.int64), np.zeros((_SIGN_WORDS, 0), np.uint64)
        return cls(keys, keys, np.zeros((0, 2), np.float32), np.zeros((0, size), np.float32), signs)

    @property
    def vectors(self) -> np.ndarray:
        return self.spare_vectors[: len(self.replies)]

    @cached_property
    def signs(self) -> np.ndarray:
        return np.hstack([self.earlier_signs, _signs(self.vectors[self.earlier_signs.shape[1] :])])

    @cached_property
    def gone(self) -> np.ndarray:
        return np.flatnonzero(self.replies == _GONE)

    def changed(self, gone: Sequence[int], new: Neighbours, uses: np.ndarray) -> "_Table":
        """Without the rows of the replies that are gone, and with new rows."""
        table = replace(
            self,
            replies=np.where(np.isin(self.replies, gone), _GONE, self.replies),
            earlier_signs=vars(self).get("signs", self.earlier_signs),
        )
        if len(table.replies) + len(new.replies) > len(table.spare_vectors):
            table = table._moved(len(new.replies))  # noqa: SLF001
        rows = len(table.replies)
        table.spare_vectors[rows : rows + len(new.replies)] = new.vectors
        return replace(
            table,
            replies=np.concatenate([table.replies, new.replies]),
            documents=np.concatenate([table.documents, new.documents]),
            uses=np.concatenate([table.uses, uses]),
        )

    def rows_of(self, keys: Sequence[int]) -> np.ndarray:
        order, replies = self._by_reply
        starts, ends = np.searchsorted(replies, keys), np.searchsorted(replies, keys, side="right")
        sizes = ends - starts
        return order[np.arange(sizes.sum()) + (starts - sizes.cumsum() + sizes).repeat(sizes)]

    def neighbours(self, rows: np.ndarray) -> Neighbours:
        return Neighbours(self.replies[rows], self.documents[rows], self.vectors[rows])

    @cached_property
    def _by_reply(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.replies, kind="stable")
        return order, self.replies[order]

    def _moved(self, more: int) -> "_Table":
        """The rows that are not gone, in new memory with room for more."""
        kept = np.flatnonzero(self.replies != _GONE)
        vectors = np.empty(((len(kept) + more) * 5 // 4 + 64, self.spare_vectors.shape[1]), np.float32)
        np.take(self.spare_vectors, kept, axis=0, out=vectors[: len(kept)], mode="clip")
        signs = self.earlier_signs[:, kept[kept < self.earlier_signs.shape[1]]]
        return _Table(self.replies[kept], self.documents[kept], self.uses[kept], vectors, signs)


class MemoryIndex:
    def __init__(self, engine: Engine, revision: int = 0, tables: dict[Roles, _Table] | None = None) -> None:
        self._engine, self._revision = engine, revision
        empty = _Table.empty(engine.manifest.vector_size)
        self._tables = tables or dict.fromkeys((REPLY_VECTORS, QUESTIONS, CORRECTIONS, MEANINGS), empty)

    def refreshed(self, db: Transaction, revision: int, model: int | None) -> "MemoryIndex":
        """Reads only what has changed."""
        sql = "SELECT key, count, min_chats = 0 FROM replies WHERE revision > ?"
        uses = {key: (count, canned) for key, count, canned in db.run(sql, self._revision)}
        gone = [*uses, *(key for (key,) in db.run("SELECT key FROM removed WHERE revision > ?", self._revision))]
        keys = sorted(uses)
        rows = [row for at in range(0, len(keys), _PAGE) for row in self._read(db, model, keys[at : at + _PAGE])]
        tables = {}
        for roles, table in self._tables.items():
            new = [(reply, document, vector) for reply, role, document, vector in rows if role in roles]
            replies, documents = np.array([row[:2] for row in new], np.int64).reshape(-1, 2).T
            vectors = np.frombuffer(b"".join(vector for _, _, vector in new), "<f2")
            tables[roles] = table.changed(
                gone,
                Neighbours(replies, documents, vectors.reshape(-1, self._engine.manifest.vector_size)),
                np.array([uses[reply] for reply, _, _ in new], np.float32).reshape(-1, 2),
            )
        return MemoryIndex(self._engine, revision, tables)

    def likely_replies(self, view: View, vector: np.ndarray, subset: Subset, depth: Depth) -> dict[int, float]:
        table = self._tables[REPLY_VECTORS]
        priors = view.cached("log shares", lambda: self._log_shares(view))
        if (rows := self._rows(view, REPLY_VECTORS, subset)) is None:
            scores = products(vector, table.vectors)
            keys, barred = table.replies, self._barred(table, subset)
        else:
            scores = _products_at(table.vectors, rows, vector)
            keys, priors, barred = table.replies[rows], priors[rows], None
        likely = scores + priors
        best = _best(likely, depth.most, barred)
        best = best[: depth.for_scores(likely[best])]
        return dict(zip(keys[best].tolist(), scores[best].tolist(), strict=True))

    def nearest(self, view: View, roles: Roles, vector: np.ndarray, subset: Subset, limit: int) -> Neighbours:
        table, rows = self._tables[roles], self._rows(view, roles, subset)
        if rows is None and len(table.replies) <= _MOST_EXACT:
            return table.neighbours(_best(products(vector, table.vectors), limit, barred=self._barred(table, subset)))
        if rows is None or len(rows) > _MOST_EXACT:
            agreement = np.zeros(len(table.replies), np.int16)
            for stored, asked in zip(table.signs, _signs(vector[None]), strict=True):
                agreement -= np.bitwise_count(stored ^ asked)
            if rows is None:
                rows = _best(agreement, _RECHECKED + limit, barred=self._barred(table, subset))
            else:
                rows = rows[_best(agreement[rows], _RECHECKED + limit)]
        return table.neighbours(rows[_best(_products_at(table.vectors, rows, vector), limit)])

    def of_replies(self, view: View, roles: Roles, keys: Sequence[int]) -> Neighbours:
        return self._tables[roles].neighbours(self._tables[roles].rows_of(keys))

    def _read(self, db: Transaction, model: int | None, keys: list[int]) -> list[tuple[int, int, int, bytes]]:
        sql = "SELECT reply, question, document, vector FROM vectors WHERE reply IN ? AND model = ?"
        # A writer with another model has added the missing ones, and a reader stores nothing.
        missing = missing_vectors(db, self._engine, model, keys)
        computed = [(one.reply, one.role, one.document, one.vector.astype("<f2").tobytes()) for one in missing]
        return db.run(sql, keys, model) + computed

    def _rows(self, view: View, roles: Roles, subset: Subset) -> np.ndarray | None:
        """The rows that may be found, or None for all but those that `_barred` gives."""
        table = self._tables[roles]
        if subset.among is not None:
            keys = subset.among
            rows = table.rows_of([key for key in keys if key in view.counts()] if view.tags else keys)
        elif view.tags:
            rows = view.cached(("rows", roles), lambda: table.rows_of(sorted(view.counts())))
        else:
            return None
        return rows[~np.isin(table.replies[rows], subset.excluded)] if subset.excluded else rows

    def _barred(self, table: _Table, subset: Subset) -> np.ndarray:
        return np.concatenate([table.gone, table.rows_of(subset.excluded)]) if subset.excluded else table.gone

    def _log_shares(self, view: View) -> np.ndarray:
        table = self._tables[REPLY_VECTORS]
        counts, canned = table.uses.T
        if view.tags:
            counts, rows = np.zeros(len(counts)), table.rows_of(list(view.counts()))
            counts[rows] = [view.counts()[key] for key in table.replies[rows].tolist()]
        return view.priors().log_share(counts, canned)


def _best(scores: np.ndarray, limit: int, barred: np.ndarray | None = None) -> np.ndarray:
    """The places of the highest scores, best first, and the earlier of two that tie. `scores` is overwritten."""
    lowest = np.iinfo(np.int16).min if scores.dtype == np.int16 else -np.inf
    if barred is not None:
        scores[barred] = lowest
    least = np.partition(scores, -limit)[-limit] if len(scores) > limit else lowest
    places = np.flatnonzero(scores >= least if least > lowest else scores > lowest)
    return places[np.argsort(-scores[places], kind="stable")[:limit]]


def _products_at(vectors: np.ndarray, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Copying a row costs about three times as much as multiplying it."""
    return products(vector, vectors[rows]) if 3 * len(rows) < len(vectors) else products(vector, vectors)[rows]


def _signs(vectors: np.ndarray) -> np.ndarray:
    """[words, vectors]: the side of each random plane that a vector is on. Near vectors agree on most."""
    planes, signs = _planes(vectors.shape[1]), np.empty((_SIGN_WORDS, len(vectors)), np.uint64)
    for start in range(0, len(vectors), _PAGE):
        bits = np.packbits(vectors[start : start + _PAGE] @ planes > 0, axis=1)
        signs[:, start : start + _PAGE] = bits.view(np.uint64).T
    return signs


@cache
def _planes(size: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((size, 64 * _SIGN_WORDS), np.float32)
