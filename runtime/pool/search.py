"""One request's hold on the pool, which each step of replying is handed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from matcher.runtime.engine import Engine
from matcher.runtime.pool.scope import Narrowing, Scope
from matcher.runtime.pool.store import Transaction
from matcher.runtime.pool.tenants import Condition
from matcher.runtime.pool.vectors import MEANINGS, Neighbours, VectorIndex


class Example(NamedTuple):
    """A stored text that speaks for a reply, or against it."""

    reply: int
    kind: str
    text: str
    vector: np.ndarray | None = None


@dataclass(frozen=True)
class Search:
    db: Transaction
    scope: Scope
    engine: Engine
    index: VectorIndex | None  # None for a model without vectors
    # The replies that may be given. The others still compete, so that leaving out the right one makes no other likely.
    givable: Narrowing
    top_k: int
    keywords_only: bool
    held_out: int | None = None  # a stored question to be blind to, when evaluation asks it

    def examples(self, found: Sequence[Neighbours], condition: Condition = ("1 = 1", [])) -> list[Example]:
        """The documents behind some vectors, if they meet a condition, in the order that they were stored."""
        vectors = {
            document: vector
            for part in found
            for document, vector in zip(part.documents.tolist(), part.vectors, strict=True)
        }
        vectors.pop(self.held_out, None)
        sql = f"SELECT key, reply, kind, text FROM documents WHERE key IN ? AND {condition[0]} ORDER BY key"
        rows = self.db.run(sql, list(vectors), *condition[1])
        return [Example(reply, kind, text, vectors[key]) for key, reply, kind, text in rows]

    def meanings(self, keys: Sequence[int]) -> np.ndarray | None:
        """What each reply means, as a unit vector; zeros for one that is not indexed. None if the model cannot tell."""
        if self.index is None or not self.engine.manifest.meanings:
            return None
        found = self.index.of_replies(self.db, self.scope, MEANINGS, keys)
        if found.replies.tolist() == keys:
            return found.vectors
        vectors, places = np.zeros((len(keys), found.vectors.shape[1]), np.float32), {k: n for n, k in enumerate(keys)}
        vectors[[places[key] for key in found.replies.tolist()]] = found.vectors
        return vectors
