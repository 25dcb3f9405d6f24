"""Which stored texts get which vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from matcher.runtime.engine import Engine
from matcher.runtime.pool.store import ACCEPTED, COUNTEREXAMPLE, OWN, QUESTION, REJECTED, Transaction
from matcher.runtime.threads.deadlines import stop_if_abandoned

_CHUNK = 2048


class Role(NamedTuple):
    code: int  # stored in `vectors.question`
    kind: str  # of document
    side: str  # of the model


REPLY_VECTOR = Role(0, OWN, "reply")
ROLES = (
    REPLY_VECTOR,
    Role(1, QUESTION, "turn"),
    Role(2, COUNTEREXAMPLE, "turn"),
    Role(3, ACCEPTED, "turn"),
    Role(4, REJECTED, "turn"),
    Role(5, OWN, "turn"),  # the reply's topic
)


class Embedded(NamedTuple):
    reply: int
    role: int
    document: int
    vector: np.ndarray


def missing_vectors(db: Transaction, engine: Engine, model: int | None, keys: Sequence[int]) -> list[Embedded]:
    """The vectors that these replies' documents lack under a model, computed but not stored."""
    if not engine.manifest.vector_size:
        return []
    documents = db.run(
        "SELECT key, reply, kind, text FROM documents WHERE reply IN ? AND kind IN ? "
        "AND NOT EXISTS (SELECT 1 FROM vectors WHERE document = documents.key AND model = ?) ORDER BY key",
        *(keys, [role.kind for role in ROLES], model),
    )
    found = []
    for role in ROLES:
        of_role = [(key, reply, text) for key, reply, kind, text in documents if kind == role.kind]
        for start in range(0, len(of_role), _CHUNK):
            stop_if_abandoned()
            chosen = of_role[start : start + _CHUNK]
            vectors = engine.vectors([text for _, _, text in chosen], role.side)
            found += [
                Embedded(reply, role.code, key, vector) for (key, reply, _), vector in zip(chosen, vectors, strict=True)
            ]
    return found
