"""A pool against chats, labelled questions or its own questions: retrieval, ranking, and when to stay silent."""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from matcher.data.records import Labelled
from matcher.evaluation.judges import Judge, Judged, judge_lists
from matcher.evaluation.metrics import calibration_error
from matcher.evaluation.ranking import trained_keys
from matcher.evaluation.regressions import Answer, PoolComparison, compare_answers, key_of
from matcher.runtime.errors import InputError
from matcher.runtime.pool import calibration
from matcher.runtime.pool.bound import Bound, bound_of, own_threshold
from matcher.runtime.pool.calibration import Where
from matcher.runtime.pool.edit import mining
from matcher.runtime.pool.edit.chats import are_stored
from matcher.runtime.pool.entries import digest, storable
from matcher.runtime.pool.pipeline import run_steps
from matcher.runtime.pool.placeholders import Filling
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.pool.request import MINED_THRESHOLD, Request
from matcher.runtime.results import Reply
from matcher.runtime.text.chats import KEPT_TURNS, Chat
from matcher.runtime.text.messages import ASSISTANT, USER, Turn

logger = logging.getLogger(__name__)

ENOUGH_QUESTIONS = 5
FEWEST_ANSWERS = 10  # a precision over fewer says nothing
_LOWEST_IF_ALL_IN_SCOPE = 50  # percent; without out-of-scope messages, nothing shows that a lower threshold is safe
_MOST_HELD_OUT = 3000
_FOLDS = 10
_MOST_CONFUSIONS = 20


@dataclass(frozen=True)
class Threshold:
    """What one `min_probability` does, over all turns.

    `strangers` is the share of out-of-scope messages that get an answer, or None if the data has none.
    """

    min_probability: float
    answered: float
    precision: float | None
    strangers: float | None


@dataclass(frozen=True)
class Confusion:
    """Questions of the reply `right` got the reply `given` first, `times` times. `example` is one of them."""

    right: str
    given: str
    times: int
    example: str


@dataclass(frozen=True)
class PoolEvaluation:
    """`retrieval` and `ranking` are over the `in_pool` turns, whose true reply the pool holds; the rest over all.

    `data` is "chats", "labelled" or "held out". `seen_chats` counts the conversations that the pool or its model knew.
    With a judge, a first reply is right in `thresholds` and `calibration_error` if it fits by meaning.
    """

    turns: int
    in_pool: int
    retrieval: dict[str, float]
    ranking: dict[str, float]
    calibration_error: float
    thresholds: list[Threshold]
    wanted_precision: float
    suggested: Threshold | None  # the lowest from `lowest_tried` up that reaches it, over `FEWEST_ANSWERS` or more
    lowest_tried: float
    data: str
    seen_chats: int
    judged: Judged | None
    confusions: list[Confusion]
    few_questions: dict[str, int]  # canned replies' ids, with how many they have
    unnamed: dict[str, str]  # the texts of those above whose ids are only digests
    bound: Bound | None
    comparison: PoolComparison | None  # with a saved run


class Mistake(NamedTuple):
    """A conversation whose first reply is wrong. `right` is the true reply's text, or None if silence is right."""

    turns: tuple[Turn, ...]
    right: str | None
    given: str
    probability: float


class Trial(NamedTuple):
    """A conversation to reply to."""

    turns: tuple[Turn, ...]
    right: frozenset[str]  # the ids of the stored replies that are right
    text: str | None  # of the true reply; None if no reply fits
    key: str  # by which a saved run knows it
    held_out: frozenset[int] = frozenset()  # the keys of this stored question, and of the others of its fold
    where: Where = MappingProxyType({})  # of its own request


class Result(NamedTuple):
    replies: list[Reply]
    retrieved: float  # the right reply's rank; infinite if it was not found
    ranked: float  # the same, among the first three
    given: str | None  # the first reply's id, if it passes the pool's own threshold

    @property
    def probability(self) -> float:
        return self.replies[0].probability if self.replies else 0.0


def within(pool: Pool, data: Sequence[Chat | Labelled], where: Where) -> list[Chat | Labelled]:
    """The conversations, but for those whose metadata names another tenant. Raises `InputError` for a bad filter."""
    with backend_of(pool).viewing(where) as view:
        own = [item for item in data if not where or view.scope.placed(item.metadata) is not None]
    if len(own) < len(data):
        logger.warning("%d conversations are outside the filter, and are left out", len(data) - len(own))
    return own


def chat_trials(pool: Pool, chats: Sequence[Chat], where: Where) -> list[Trial]:
    """Each assistant turn. Its text may be stored as it was sent, or with placeholders for a customer's details."""
    with backend_of(pool).reading(where) as lookup:
        masked_chats = mining.masked(lookup, [chat.turns for chat in chats])
    turns = [
        (chat.turns[max(0, place - KEPT_TURNS) : place], turn.text, masked[place].text)
        for chat, masked in zip(chats, masked_chats, strict=True)
        for place, turn in enumerate(chat.turns)
        if place and turn.speaker == ASSISTANT
    ]
    ids: dict[str, set[str]] = {digest(text): set() for _, sent, masked in turns for text in (sent, masked)}
    with backend_of(pool).reading(where) as lookup:
        for stored, id in lookup.visible_with_digests(list(ids)):
            ids[stored].add(id)
    return [
        Trial(before, frozenset(ids[digest(sent)] | ids[digest(masked)]), masked, key_of(before, sent))
        for before, sent, masked in turns
    ]


def run_trials(pool: Pool, trials: Sequence[Trial], where: Where, strategy: str = "combined") -> list[Result]:
    backend, results = backend_of(pool), []
    for trial in trials:
        request = Request(trial.turns, strategy=strategy, filling=Filling(allow_blanks=True))
        with backend.viewing({**trial.where, **where}) as view:
            replies, retrieved = run_steps(replace(view, held_out=trial.held_out), request)
            is_canned = bool(replies) and any(one.canned for one in retrieved if one.id == replies[0].id)
            threshold = own_threshold(view) if is_canned else MINED_THRESHOLD
        given = replies[0].id if replies and replies[0].probability >= threshold else None
        retrieved_at = _rank([reply.id for reply in retrieved], trial.right)
        results.append(Result(replies, retrieved_at, _rank([reply.id for reply in replies], trial.right), given))
        backend.progress(len(results), len(trials))
    return results


def warn_of_seen_chats(pool: Pool, chats: Sequence[Chat], where: Where) -> int:
    """How many of the chats the pool was built from, or its model was trained on, under these ids or others."""
    backend = backend_of(pool)
    with backend.reading(where) as lookup:
        stored = np.array(are_stored(lookup, chats), bool)
    trained = np.array([key is not None for key in trained_keys(backend.engine, chats)], bool)
    if stored.any():
        logger.warning("the pool holds %d of these chats, so it will seem better than it is", stored.sum())
    if trained.any():
        logger.warning("the model was trained on %d of these chats, so the pool will seem better", trained.sum())
    return int((stored | trained).sum())


def warn_of_stored_questions(pool: Pool, labelled: Sequence[calibration.Labelled], where: Where) -> int:
    """How many of the conversations end in one of the pool's own example questions."""
    asked = [storable(turns[-1].text) for turns, _ in labelled]
    with backend_of(pool).reading(where) as lookup:
        stored = lookup.stored_questions(asked)
    seen = sum(text in stored for text in asked)
    if seen:
        logger.warning("%d of these are the pool's own example questions, so it will seem better than it is", seen)
    return seen


def _warn_of_trained_questions(pool: Pool, trials: Sequence[Trial]) -> int:
    """A question can be held out of the pool, but not out of a model that was trained on it."""
    keys = trained_keys(backend_of(pool).engine, [Chat(trial.turns) for trial in trials])
    seen = len(keys) - keys.count(None)
    if seen:
        logger.warning(
            "the model was trained on %d of these questions, so the figures are far too good; name a file of new ones",
            seen,
        )
    return seen


def measure_pool(
    pool: Pool,
    data: Sequence[Chat | Labelled] | None,
    where: Where,
    strategy: str,
    wanted_precision: float,
    judge: Judge | None,
    saved: dict[str, bool] | None = None,
) -> tuple[PoolEvaluation, list[Answer], list[Mistake]]:
    """Without data, each of the pool's own questions is held out in turn, and asked. The surest mistake comes first."""
    with backend_of(pool).viewing(where):  # which checks the filter before anything else can fail
        chats = [item for item in data or () if isinstance(item, Chat)]
    labelled = [(item.turns, item.reply) for item in data or () if isinstance(item, Labelled)]
    seen = warn_of_seen_chats(pool, chats, where) + warn_of_stored_questions(pool, labelled, where)
    # If a saved run knows a label, its reply has been removed since. That is a result, and no typo.
    calibration.reply_texts(backend_of(pool), [one for one in labelled if key_of(*one) not in (saved or ())], where)
    with backend_of(pool).reading(where) as lookup:
        texts = lookup.texts(list({id for _, id in labelled if id}))
        bound = bound_of(lookup, backend_of(pool).matcher.fingerprint)
    trials = _held_out_trials(pool, where) if data is None else chat_trials(pool, chats, where)
    drawn = [item.drawn for item in data or () if isinstance(item, Labelled)]
    for (turns, id), its in zip(labelled, drawn, strict=True):
        right_ids = frozenset([id] if id else [])
        trials.append(Trial(turns, right_ids, id and texts.get(id, id), key_of(turns, id), where=its.where))
    seen += _warn_of_trained_questions(pool, trials) if data is None else 0
    in_pool = np.array([bool(trial.right) for trial in trials], bool)
    if not trials or (not in_pool.any() and judge is None and not labelled):
        raise InputError(
            f"the pool holds the reply of none of these {len(trials):,} assistant turns, so none can be right; "
            "name a --judge to measure by meaning"
        )
    results = run_trials(pool, trials, where, strategy)
    retrieved, ranked, probabilities = np.array([(r.retrieved, r.ranked, r.probability) for r in results]).T
    right, judged = ranked == 0, None
    out_of_scope = np.array([trial.text is None for trial in trials])
    if judge is not None and not out_of_scope.all():
        sent = [trial.text for trial in trials if trial.text is not None]
        lists = [[reply.text for reply in results[place].replies] for place in np.flatnonzero(~out_of_scope)]
        judged, right[~out_of_scope] = judge_lists(judge, sent, lists, probabilities[~out_of_scope])

    def at(threshold: float) -> Threshold:
        answered = (probabilities >= threshold) & (probabilities > 0)
        return Threshold(threshold, float(answered.mean()), _mean(right[answered]), _mean(answered[out_of_scope]))

    def is_good_enough(threshold: Threshold) -> bool:
        return threshold.answered * len(right) >= FEWEST_ANSWERS and (threshold.precision or 0) >= wanted_precision

    lowest = 0 if chats or out_of_scope.any() else _LOWEST_IF_ALL_IN_SCOPE
    floor = max((one.above for one in drawn), default=0)  # nothing is known of what lies below it
    by_percent = (at(percent / 100) for percent in range(lowest, 100) if percent / 100 >= floor)
    confusions = [] if chats else _confusions(trials, results)
    few_questions = _few_questions(pool, where)
    answers = list(map(_answer, trials, results))
    evaluation = PoolEvaluation(
        turns=len(trials),
        in_pool=int(in_pool.sum()),
        retrieval={f"recall@{k}": _mean(retrieved[in_pool] < k) or 0.0 for k in (1, 3, 20)}
        | {"found": _mean(np.isfinite(retrieved[in_pool])) or 0.0},
        ranking={f"recall@{k}": _mean(ranked[in_pool] < k) or 0.0 for k in (1, 3)},
        calibration_error=calibration_error(probabilities, right.astype(float)),
        thresholds=[at(threshold) for threshold in sorted({max(floor, step / 10) for step in range(10)})],
        wanted_precision=wanted_precision,
        suggested=next(filter(is_good_enough, by_percent), None),
        lowest_tried=max(lowest / 100, floor),
        data="held out" if data is None else "chats" if chats else "labelled",
        seen_chats=seen,
        judged=judged,
        confusions=confusions,
        few_questions=few_questions,
        unnamed=_unnamed(pool, [*few_questions, *(id for one in confusions for id in (one.right, one.given))], where),
        bound=bound,
        comparison=None if saved is None else compare_answers(answers, saved),
    )
    mistakes = [
        Mistake(trial.turns, trial.text, result.replies[0].text, result.probability)
        for trial, result, is_right in zip(trials, results, right, strict=True)
        if result.replies and not is_right
    ]
    return evaluation, answers, sorted(mistakes, key=lambda mistake: -mistake.probability)


def _answer(trial: Trial, result: Result) -> Answer:
    """Silence is right where no reply fits. A turn whose text the pool lacks has no right answer."""
    is_right = result.given is None if trial.text is None else result.given in trial.right
    return Answer(trial.key, trial.turns, min(trial.right, default=None), result.given, is_right)


def _held_out_trials(pool: Pool, where: Where) -> list[Trial]:
    """Cross-validation, so that the FAQ is solved once for a fold and not for each question.

    A reply's only question is not asked: nothing would be left to find the reply by.
    """
    with backend_of(pool).reading(where) as lookup:
        rows = lookup.questions()
    questions = Counter(id for _, _, id, _ in rows)
    rows = [(key, question, id, text) for key, question, id, text in rows if questions[id] > 1]
    if not rows:
        raise InputError("no reply of this pool has two example questions; name a file of chats or labelled questions")
    rows = random.Random(0).sample(rows, min(len(rows), _MOST_HELD_OUT))
    rows.sort(key=lambda row: (row[2], row[0]))  # so that a reply's questions go to different folds
    trials = []
    for fold in (rows[start::_FOLDS] for start in range(_FOLDS)):
        keys = frozenset(key for key, *_ in fold)
        for _, question, id, text in fold:
            turns = (Turn(USER, question),)
            trials.append(Trial(turns, frozenset([id]), text, key_of(turns, id), keys))
    return trials


def _confusions(trials: Sequence[Trial], results: Sequence[Result]) -> list[Confusion]:
    """The most frequent first, each with its most confident mistake as the example."""
    wrong: dict[tuple[str, str], list[tuple[float, str]]] = {}
    for trial, result in zip(trials, results, strict=True):
        if trial.right and result.replies and result.ranked:
            pair = min(trial.right), result.replies[0].id
            wrong.setdefault(pair, []).append((result.probability, trial.turns[-1].text))
    worst = sorted(wrong, key=lambda pair: (len(wrong[pair]), max(wrong[pair])), reverse=True)[:_MOST_CONFUSIONS]
    return [Confusion(*pair, len(wrong[pair]), max(wrong[pair])[1]) for pair in worst]


def _few_questions(pool: Pool, where: Where) -> dict[str, int]:
    """Canned replies with too few questions, and no history to make up for them. Empty if no reply has any."""
    with backend_of(pool).reading(where) as lookup:
        rows = lookup.question_counts(fewer_uses_than=ENOUGH_QUESTIONS)
    few = {id: count for id, count in sorted(rows, key=lambda row: row[1]) if count < ENOUGH_QUESTIONS}
    return few if any(count for _, count in rows) else {}


def _unnamed(pool: Pool, ids: Sequence[str], where: Where) -> dict[str, str]:
    with backend_of(pool).reading(where) as lookup:
        return {id: text for id, text in lookup.texts(ids).items() if id == digest(text)}


def _rank(ids: Sequence[str], right: frozenset[str]) -> float:
    return next((place for place, id in enumerate(ids) if id in right), np.inf)


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None
