"""Which stored texts get which vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...engine import Engine
from ...threads.deadlines import stop_if_abandoned
from .database import Transaction
from .schema import ACCEPTED, COUNTEREXAMPLE, OWN, QUESTION, REJECTED

_CHUNK = 2048


class Role(NamedTuple):
    """What a vector stands for."""

    code: int  # stored in `vectors.question`
    kind: str  # of document
    side: str  # of the model


_ROLES = (
    Role(0, OWN, "reply"),
    Role(1, QUESTION, "turn"),
    Role(2, COUNTEREXAMPLE, "turn"),
    Role(3, ACCEPTED, "turn"),
    Role(4, REJECTED, "turn"),
    Role(5, OWN, "turn"),
)
# The codes of roles that are searched together.
Roles = tuple[int, ...]
REPLY_VECTORS: Roles = (0,)  # their product with a conversation's vector is the vector score
QUESTIONS: Roles = (1,)
CORRECTIONS: Roles = (2, 3, 4)  # counterexamples and feedback
MEANINGS: Roles = (5,)  # of the replies' own texts; they are only looked up by reply


class Neighbours(NamedTuple):
    """Stored vectors, each with the keys of its reply and of its document."""

    replies: np.ndarray
    documents: np.ndarray
    vectors: np.ndarray


class Embedded(NamedTuple):
    reply: int
    role: int
    document: int
    vector: np.ndarray


def missing_vectors(db: Transaction, engine: Engine, model: int | None, keys: Sequence[int]) -> list[Embedded]:
    """The vectors that these replies' documents lack under a model, computed but not stored."""
    documents = db.run(
        "SELECT key, reply, kind, text FROM documents WHERE reply IN ? AND kind IN ? "
        "AND NOT EXISTS (SELECT 1 FROM vectors WHERE document = documents.key AND model = ?) ORDER BY key",
        *(keys, [role.kind for role in _ROLES], model),
    )
    engine.language.look_at(engine.tokenizer, [text for *_, text in documents])
    found = []
    for role in _ROLES if engine.manifest.vector_size else ():
        of_role = [(key, reply, text) for key, reply, kind, text in documents if kind == role.kind]
        for start in range(0, len(of_role), _CHUNK):
            stop_if_abandoned()
            chosen = of_role[start : start + _CHUNK]
            vectors = engine.vectors([text for _, _, text in chosen], role.side)
            for (key, reply, _), vector in zip(chosen, vectors, strict=True):
                found.append(Embedded(reply, role.code, key, vector))
    return found
