"""A pool against chats that it has not seen: retrieval, ranking, and when to stay silent."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from matcher.evaluation.metrics import calibration_error
from matcher.runtime.errors import InputError
from matcher.runtime.pool import maintenance
from matcher.runtime.pool.choice import choose
from matcher.runtime.pool.entries import digest
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.text.chats import Chat

logger = logging.getLogger(__name__)

_FEWEST_ANSWERS = 10  # a precision over fewer says nothing


@dataclass(frozen=True)
class Threshold:
    """What one `min_probability` does, over all turns."""

    min_probability: float
    answered: float
    precision: float | None


@dataclass(frozen=True)
class PoolEvaluation:
    """`retrieval` and `ranking` are over the `in_pool` turns, whose true reply the pool holds; the rest over all."""

    turns: int
    in_pool: int
    retrieval: dict[str, float]
    ranking: dict[str, float]
    calibration_error: float
    thresholds: list[Threshold]
    wanted_precision: float
    suggested: Threshold | None


def first_replies(pool: Pool, chats: Sequence[Chat], strategy: str = "combined") -> np.ndarray:
    """For each assistant turn: whether its reply is in the pool, the reply's place after retrieval and after ranking
    (infinite if it was not found), and the first reply's probability."""
    rows = []
    examples = [example for chat in chats for example in chat.examples()]
    for shortlist, reply in maintenance.shortlists(pool, examples, strategy=strategy):
        scores, probabilities = choose(shortlist.features, shortlist.weights)
        if (place := shortlist.place_of(reply)) is not None:
            places = place, np.argsort(-scores, kind="stable").tolist().index(place)
        with backend_of(pool).store.transaction() as db:
            stored = bool(db.run("SELECT 1 FROM replies WHERE digest = ? LIMIT 1", digest(reply)))
        rows.append((stored, *((np.inf, np.inf) if place is None else places), probabilities.max(initial=0)))
    return np.array(rows, float).reshape(-1, 4)


def measure_pool(pool: Pool, chats: Sequence[Chat], strategy: str, wanted_precision: float) -> PoolEvaluation:
    if known := maintenance.known_chats(pool, chats):
        logger.warning("the pool holds %d chats with these ids, so its figures here may be too good", known)
    stored, retrieved, ranked, probabilities = first_replies(pool, chats, strategy).T
    if not stored.any():
        raise InputError(
            f"the pool holds the reply of none of these {len(stored):,} assistant turns, so none can be right"
        )
    right, in_pool = ranked == 0, stored > 0

    def at(threshold: float) -> Threshold:
        answered = (probabilities >= threshold) & (probabilities > 0)
        return Threshold(threshold, float(answered.mean()), float(right[answered].mean()) if answered.any() else None)

    fine = (at(step / 100) for step in range(100))
    enough = (t for t in fine if t.answered * len(right) >= _FEWEST_ANSWERS and (t.precision or 0) >= wanted_precision)
    return PoolEvaluation(
        turns=len(right),
        in_pool=int(in_pool.sum()),
        retrieval={f"recall@{k}": float((retrieved[in_pool] < k).mean()) for k in (1, 3, 20)}
        | {"found": float(np.isfinite(retrieved[in_pool]).mean())},
        ranking={f"recall@{k}": float((ranked[in_pool] < k).mean()) for k in (1, 3)},
        calibration_error=calibration_error(probabilities, right.astype(float)),
        thresholds=[at(step / 10) for step in range(10)],
        wanted_precision=wanted_precision,
        suggested=next(enough, None),
    )
