"""A conversation's shortlist: retrieved in several ways, joined, and scored by the model."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from matcher.runtime.checks import check_count, check_range, describe
from matcher.runtime.engine import Engine
from matcher.runtime.errors import InputError, PoolError
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.pool.blanks import Filling
from matcher.runtime.pool.choice import CANNED_WEIGHTS, DEFAULT_WEIGHTS, Features, choose, none_features
from matcher.runtime.pool.entries import digest, folded, read_ids, read_metadata, tags_of
from matcher.runtime.pool.keywords import Query
from matcher.runtime.pool.store import (
    QUESTION,
    Filter,
    Priors,
    Store,
    Transaction,
    VectorIndex,
    View,
    find_model,
    settings,
)
from matcher.runtime.results import Reply
from matcher.runtime.text.messages import ASSISTANT, Turn
from matcher.runtime.threads.forks import reset_after_fork

STRATEGIES = ("combined", "keywords")
MAX_TOP_K = 1000
_MOST_FILTER_KEYS = 32
_BY_VECTOR, _BY_KEYWORDS, _BY_QUESTION = 20, 6, 20
_KEYWORDS_ALONE = 50
_POSTINGS, _POSTINGS_ALONE = 400, 20_000
_UNRELATED = 0.3  # the cosine of two questions that share no more than their form


@dataclass(frozen=True)
class Request:
    turns: tuple[Turn, ...]
    top_k: int = 3
    min_probability: float = 0.0
    tags: tuple[tuple[str, ...], ...] = ()
    exclude_ids: Sequence[str] = ()
    exclude_sent: bool = False
    strategy: str = "combined"
    prefix: str = ""
    filling: Filling = Filling()  # noqa: RUF009

    @classmethod
    def read(
        cls,
        turns: tuple[Turn, ...],
        *,
        top_k: int,
        min_probability: float,
        where: object,
        exclude_ids: object,
        exclude_sent: bool,
        strategy: str,
        prefix: object,
        filling: Filling,
    ) -> "Request":
        check_count(top_k, "top_k")
        check_range(top_k, "top_k", 1, MAX_TOP_K)
        check_range(min_probability, "min_probability", 0, 1)
        check_strategy(strategy)
        tags = tuple(tags_of(read_metadata({} if where is None else where, "where")))
        if len(tags) > _MOST_FILTER_KEYS:
            raise InputError(f"where has {len(tags):,} keys, over the limit of {_MOST_FILTER_KEYS}")
        if not isinstance(prefix, str | None):
            raise InputError(f"prefix must be a string, not {describe(prefix)}")
        excluded = read_ids(exclude_ids, "exclude_ids")
        return cls(turns, top_k, min_probability, tags, excluded, exclude_sent, strategy, prefix or "", filling)


@dataclass(frozen=True)
class Shortlist:
    """In the order of retrieval."""

    rows: list[Any]  # id, text, metadata, digest
    features: Features
    weights: Sequence[float]

    def replies(self, top_k: int, min_probability: float) -> list[Reply]:
        scores, probabilities = choose(self.features, self.weights)
        return [
            Reply(*self.rows[at][:2], float(scores[at]), float(probabilities[at]), json.loads(self.rows[at][2]))  # type: ignore[call-arg]
            for at in np.argsort(-scores, kind="stable")[:top_k]
            if probabilities[at] >= min_probability
        ]

    def place_of(self, text: str) -> int | None:
        wanted = digest(text)
        return next((at for at, row in enumerate(self.rows) if row[3] == wanted), None)


class Retriever:
    def __init__(self, store: Store, index: VectorIndex, engine: Engine) -> None:
        self._store, self._engine = store, engine
        self._index = index if engine.manifest.vector_size else None
        self._view: View | None = None
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._refreshing = threading.Lock()

    def view(self, db: Transaction) -> View:
        """The pool as it is now, whoever has changed it."""
        current = settings(db)
        with self._refreshing:
            if self._view is None or self._view.revision < current["revision"]:
                fingerprint = self._engine.manifest.fingerprint
                known = find_model(db, fingerprint)
                if not known and current["documents"]:
                    raise PoolError(
                        f"{self._store.name} is not indexed for the model {fingerprint}; "
                        f"run `matcher pool reindex` on it with --model {self._engine.folder.path}"
                    )
                model, calibration = known or (None, None)
                priors = Priors.read(db)
                weights = json.loads(calibration) if calibration else self._starting_weights(db, priors)
                view = View(current["revision"], model, current["documents"], priors, weights)
                if self._index:
                    self._index.refresh(db, view)
                self._view = view
            return self._view

    def reply(self, request: Request) -> list[Reply]:
        offered = self.shortlist(request).replies(MAX_TOP_K, request.min_probability)
        with self._store.transaction() as db:
            blanks = dict(db.run("SELECT id, blanks FROM replies WHERE id IN ?", [reply.id for reply in offered]))
        return [
            replace(reply, text=filled.text, blanks=filled.blanks)
            for reply in offered
            if (filled := request.filling.fill(reply.text, blanks.get(reply.id, "")))
            and folded(filled.text).startswith(folded(request.prefix))
        ][: request.top_k]

    def shortlist(self, request: Request) -> Shortlist:
        manifest = self._engine.manifest
        turns = request.turns[-manifest.max_turns :]
        with self._store.transaction() as db:
            view = self.view(db)
            query = Query.build(db, turns, view.documents)
            keys, by_keywords, by_question = self._retrieve(db, view, query, request)
            sql = "SELECT key, id, text, metadata, digest, count, min_chats FROM replies WHERE key IN ?"
            stored = {key: row for key, *row in db.run(sql, keys)}
        keys = [key for key in keys if key in stored]
        rows = [stored[key] for key in keys]
        slope, bias = manifest.calibration
        logits = self._engine.score([Job(turns, tuple(row[1] for row in rows))])[0].scores * slope + bias
        counts, min_chats = np.array([row[4:] for row in rows]).reshape(-1, 2).T
        sent = _sent(turns)
        columns = [
            logits,
            view.priors.log_share(counts, min_chats),
            [by_keywords.get(key, 0.0) for key in keys],
            [max(0.0, by_question.get(key, 0.0) - _UNRELATED) for key in keys],
            [row[3] in sent for row in rows],
            (counts == 1) & (min_chats > 0),
        ]
        features = Features(np.column_stack(columns), none_features(query.unknown_last, query.unknown_all))
        return Shortlist(rows, features, view.weights)

    def _starting_weights(self, db: Transaction, priors: Priors) -> Sequence[float]:
        if not priors.has_history and db.run("SELECT 1 FROM documents WHERE kind = ? LIMIT 1", QUESTION):
            return CANNED_WEIGHTS
        return self._engine.manifest.pool_calibration or DEFAULT_WEIGHTS

    def _retrieve(
        self, db: Transaction, view: View, query: Query, request: Request
    ) -> tuple[list[int], dict[int, float], dict[int, float]]:
        allowed, least = _filter(db, request), request.top_k
        if request.strategy == "keywords":
            found = query.search(db, allowed, max(_KEYWORDS_ALONE, least), _POSTINGS_ALONE)
            return list(found)[: max(_KEYWORDS_ALONE, least)], found, {}
        if self._index is None:  # without vectors, the most used replies stand in for the nearest
            found = query.search(db, allowed, _KEYWORDS_ALONE, _POSTINGS_ALONE)
            condition, values = allowed.sql("replies.key")
            sql = f"SELECT key FROM replies WHERE {condition} ORDER BY count DESC LIMIT ?"
            frequent = [key for (key,) in db.run(sql, *values, max(_BY_VECTOR, least))]
            return list(dict.fromkeys([*list(found)[:_KEYWORDS_ALONE], *frequent])), found, {}
        vector, topic = self._engine.conversation_vectors(request.turns)
        nearest = self._index.nearest(db, view, vector, allowed, max(_BY_VECTOR, least))
        by_question = self._index.similar_questions(db, view, topic, allowed, _BY_QUESTION)
        found = query.search(db, allowed, _BY_KEYWORDS, _POSTINGS)
        likest = sorted(found, key=found.__getitem__, reverse=True)[:_BY_KEYWORDS]
        return list(dict.fromkeys([*nearest, *likest, *by_question])), found, by_question


def check_strategy(strategy: str) -> None:
    if strategy not in STRATEGIES:
        raise InputError(f"strategy must be {' or '.join(STRATEGIES)}, not {describe(strategy)}")


def _sent(turns: Sequence[Turn]) -> list[str]:
    return [digest(turn.text) for turn in turns if turn.speaker == ASSISTANT]


def _filter(db: Transaction, request: Request) -> Filter:
    sent = _sent(request.turns) if request.exclude_sent else []
    if not sent and not request.exclude_ids:
        return Filter(request.tags)
    sql = "SELECT key FROM replies WHERE id IN ? UNION SELECT key FROM replies WHERE digest IN ?"
    return Filter(request.tags, tuple(key for (key,) in db.run(sql, request.exclude_ids, sent)))
