"""A pool's vectors in PostgreSQL, searched through pgvector's HNSW indexes. A replica holds none in memory."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from .database import Transaction
from .priors import Depth
from .vectors import CORRECTIONS, QUESTIONS, REPLY_VECTORS, Neighbours, Roles
from .view import Subset, View

_BY_VECTOR, _BY_COUNT = 100, 200  # replies taken in each way, at least, before the two are joined
_HEADER_NUMBERS = 2  # of 16 bits, before a vector in pgvector's binary form


def vector_literal(vector: np.ndarray) -> str:
    """As text, which needs no type to be registered with each connection."""
    return json.dumps(vector.astype(np.float16).tolist())


def create_indexes(db: Transaction, model: int, size: int) -> None:
    """Built after the first load, which is far quicker than growing them row by row."""
    for roles in (REPLY_VECTORS, QUESTIONS, CORRECTIONS):
        name = f"nearest_{model}_{roles[0]}"
        if not db.run("SELECT to_regclass(?)", name)[0][0]:
            indexed = f"(vector::halfvec({size})) halfvec_ip_ops"
            db.run(f"CREATE INDEX {name} ON vectors USING hnsw ({indexed}) WHERE {_having(model, roles)}")
            db.run("ANALYZE replies, documents, vectors, uses, terms, tags")


class HnswIndex:
    def __init__(self, size: int) -> None:
        self._size = size

    def refreshed(self, db: Transaction, revision: int, model: int | None) -> "HnswIndex":
        """It is always current."""
        return self

    def likely_replies(self, view: View, vector: np.ndarray, subset: Subset, depth: Depth) -> dict[int, float]:
        keys = subset.among
        if keys is None:
            # HNSW orders by the vector score alone, so the most used replies are scored beside what it finds.
            near = self._search(view, REPLY_VECTORS, vector, subset, max(_BY_VECTOR, depth.most), "reply")
            condition, values = view.condition("replies.key", subset)
            sql = f"SELECT key FROM replies WHERE {condition} ORDER BY count DESC LIMIT ?"
            keys = [key for (key,) in (*near, *view.db.run(sql, *values, _BY_COUNT))]
        condition, values = view.condition("replies.key", Subset(keys, subset.excluded))
        rows = view.db.run(
            "SELECT key, count, min_chats = 0, -(vector <#> ?) FROM replies JOIN vectors ON reply = key "
            f"WHERE {_having(view.revision.model, REPLY_VECTORS)} AND {condition} ORDER BY key",
            *(vector_literal(vector), *values),
        )
        if view.tags:
            visible = view.counts()
            rows = [(key, visible[key], canned, score) for key, _, canned, score in rows if key in visible]
        found, counts, canned, scores = np.array(rows, float).reshape(-1, 4).T
        likely = scores + view.priors().log_share(counts, canned)
        best = np.argsort(-likely, kind="stable")[: depth.most]
        best = best[: depth.for_scores(likely[best])]
        return dict(zip(found[best].astype(int).tolist(), scores[best].tolist(), strict=True))

    def nearest(self, view: View, roles: Roles, vector: np.ndarray, subset: Subset, limit: int) -> Neighbours:
        columns = "reply, document, halfvec_send(vector)"
        found = self._unpack(self._search(view, roles, vector, subset, limit, columns))
        order = np.lexsort((found.documents, -found.vectors @ vector))  # the index's own order is only rough
        return Neighbours(*(column[order] for column in found))

    def of_replies(self, view: View, roles: Roles, keys: Sequence[int]) -> Neighbours:
        sql = f"SELECT reply, document, halfvec_send(vector) FROM vectors WHERE {_having(view.revision.model, roles)}"
        return self._unpack(view.db.run(f"{sql} AND reply IN ?", keys))

    def _search(
        self, view: View, roles: Roles, vector: np.ndarray, subset: Subset, limit: int, columns: str
    ) -> list[Any]:
        condition, values = view.condition("vectors.reply", subset)
        # Without the cast, the HNSW index does not apply, and the few named replies are compared exactly.
        stored = f"vector::halfvec({self._size})" if subset.among is None else "vector"
        return view.db.run(
            f"SELECT {columns} FROM vectors WHERE {_having(view.revision.model, roles)} AND {condition} "
            f"ORDER BY {stored} <#> ? LIMIT ?",
            *(*values, vector_literal(vector), limit),
        )

    def _unpack(self, rows: Sequence[tuple[int, int, bytes]]) -> Neighbours:
        replies, documents = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
        packed = np.frombuffer(b"".join(vector for _, _, vector in rows), ">f2")
        vectors = packed.reshape(-1, _HEADER_NUMBERS + self._size)[:, _HEADER_NUMBERS:]
        return Neighbours(replies, documents, vectors.astype(np.float32))


def _having(model: int | None, roles: Roles) -> str:
    """Spelled out, because the planner uses a partial index only for constants."""
    return f"model = {model or 0} AND question IN ({', '.join(map(str, roles))})"
