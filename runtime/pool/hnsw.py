"""A pool's vectors in PostgreSQL, searched through pgvector's HNSW indexes. A replica holds none in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pgvector import HalfVector

from matcher.runtime.pool.scope import Narrowing, Scope
from matcher.runtime.pool.store import Transaction
from matcher.runtime.pool.vectors import CORRECTIONS, QUESTIONS, REPLY_VECTORS, Neighbours, Reach, Roles

_BY_VECTOR, _BY_COUNT = 100, 200  # replies taken in each way, at least, before the two are joined
_HEADER_NUMBERS = 2  # of 16 bits, before a vector in pgvector's binary form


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

    def likely_replies(
        self, db: Transaction, scope: Scope, vector: np.ndarray, narrowing: Narrowing, reach: Reach
    ) -> dict[int, float]:
        keys = narrowing.among
        if keys is None:
            # HNSW orders by the vector score alone, so the most used replies are scored beside what it finds.
            near = self._search(db, scope, REPLY_VECTORS, vector, narrowing, max(_BY_VECTOR, reach.most), "reply")
            condition, values = scope.sql("replies.key", narrowing)
            sql = f"SELECT key FROM replies WHERE {condition} ORDER BY count DESC LIMIT ?"
            keys = [key for (key,) in (*near, *db.run(sql, *values, _BY_COUNT))]
        condition, values = scope.sql("replies.key", Narrowing(keys, narrowing.excluded))
        rows = db.run(
            "SELECT key, count, min_chats = 0, -(vector <#> ?) FROM replies JOIN vectors ON reply = key "
            f"WHERE {_having(scope.model, REPLY_VECTORS)} AND {condition} ORDER BY key",
            *(HalfVector(vector), *values),
        )
        if scope.tags:
            visible = scope.counts(db)
            rows = [(key, visible[key], canned, score) for key, _, canned, score in rows if key in visible]
        found, counts, canned, scores = np.array(rows, float).reshape(-1, 4).T
        likely = scores + scope.priors(db).log_share(counts, canned)
        best = np.argsort(-likely, kind="stable")[: reach.most]
        best = best[: reach.count(likely[best])]
        return dict(zip(found[best].astype(int).tolist(), scores[best].tolist(), strict=True))

    def nearest(
        self, db: Transaction, scope: Scope, roles: Roles, vector: np.ndarray, narrowing: Narrowing, limit: int
    ) -> Neighbours:
        columns = "reply, document, halfvec_send(vector)"
        found = self._unpack(self._search(db, scope, roles, vector, narrowing, limit, columns))
        order = np.lexsort((found.documents, -found.vectors @ vector))  # the index's own order is only rough
        return Neighbours(*(column[order] for column in found))

    def of_replies(self, db: Transaction, scope: Scope, roles: Roles, keys: Sequence[int]) -> Neighbours:
        sql = f"SELECT reply, document, halfvec_send(vector) FROM vectors WHERE {_having(scope.model, roles)}"
        return self._unpack(db.run(f"{sql} AND reply IN ?", keys))

    def _search(
        self,
        db: Transaction,
        scope: Scope,
        roles: Roles,
        vector: np.ndarray,
        narrowing: Narrowing,
        limit: int,
        columns: str,
    ) -> list[Any]:
        condition, values = scope.sql("vectors.reply", narrowing)
        # Without the cast, the HNSW index does not apply, and the few named replies are compared exactly.
        stored = f"vector::halfvec({self._size})" if narrowing.among is None else "vector"
        return db.run(
            f"SELECT {columns} FROM vectors WHERE {_having(scope.model, roles)} AND {condition} "
            f"ORDER BY {stored} <#> ? LIMIT ?",
            *(*values, HalfVector(vector), limit),
        )

    def _unpack(self, rows: Sequence[tuple[int, int, bytes]]) -> Neighbours:
        replies, documents = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
        packed = np.frombuffer(b"".join(vector for _, _, vector in rows), ">f2")
        vectors = packed.reshape(-1, _HEADER_NUMBERS + self._size)[:, _HEADER_NUMBERS:]
        return Neighbours(replies, documents, vectors.astype(np.float32))


def _having(model: int | None, roles: Roles) -> str:
    """Spelled out, because the planner uses a partial index only for constants."""
    return f"model = {model or 0} AND question IN ({', '.join(map(str, roles))})"
