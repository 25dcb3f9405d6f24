"""What the pool needs of an index of vectors. `memory_index` has one for SQLite, and `hnsw` one for PostgreSQL."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from matcher.runtime.pool.scope import Narrowing, Scope
from matcher.runtime.pool.store import Transaction

# Roles of vectors (see `embedding`) that are searched together.
Roles = tuple[int, ...]
REPLY_VECTORS: Roles = (0,)
QUESTIONS: Roles = (1,)
CORRECTIONS: Roles = (2, 3, 4)  # counterexamples and feedback
MEANINGS: Roles = (5,)  # of the replies' own texts; they are only looked up by reply

_NEGLIGIBLE_GAP = 6.0  # a reply that scores this far below the best is 400 times less likely


class Reach(NamedTuple):
    """How many replies to find. A few hold all the probability if agents keep to a script, or else hundreds."""

    least: int
    most: int

    def count(self, scores: np.ndarray) -> int:
        return max(self.least, int((scores > scores.max(initial=-np.inf) - _NEGLIGIBLE_GAP).sum()))


class Neighbours(NamedTuple):
    """Stored vectors, each with the keys of its reply and of its document."""

    replies: np.ndarray
    documents: np.ndarray
    vectors: np.ndarray


class VectorIndex(Protocol):
    """The pool's vectors at one revision or later. Threads can share one."""

    def refreshed(self, db: Transaction, revision: int, model: int | None) -> "VectorIndex":
        """The index of this later revision."""

    def likely_replies(
        self, db: Transaction, scope: Scope, vector: np.ndarray, narrowing: Narrowing, reach: Reach
    ) -> dict[int, float]:
        """The replies with the highest vector score plus log share, best first, each with its vector score."""

    def nearest(
        self, db: Transaction, scope: Scope, roles: Roles, vector: np.ndarray, narrowing: Narrowing, limit: int
    ) -> Neighbours:
        """The vectors with the highest cosine, best first. Among very many, it may miss a few."""

    def of_replies(self, db: Transaction, scope: Scope, roles: Roles, keys: Sequence[int]) -> Neighbours:
        """All vectors of these replies, in no order."""
