"""Calibration: fitting a pool's weights to conversations whose right replies are known."""

import json
import logging
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from matcher.runtime.errors import InputError
from matcher.runtime.pool.answering import CONFIDENCE, QUESTION_SIGNALS, answer, question_weights
from matcher.runtime.pool.choice import Case, fit_weights, measure
from matcher.runtime.pool.cover import LookAlikes, meaning_cosines, spelling_vectors
from matcher.runtime.pool.entries import digest
from matcher.runtime.pool.history import build_shortlist
from matcher.runtime.pool.keywords import Query
from matcher.runtime.pool.masking import mask_chats
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.pool.reading import as_read, waiting_messages
from matcher.runtime.pool.replying import answers_by_questions_alone
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.ridge import Neighbourhood, find_neighbourhood
from matcher.runtime.pool.search import Search
from matcher.runtime.pool.shortlist import Shortlist
from matcher.runtime.pool.signals import SIGNALS, default_weights, read_weights
from matcher.runtime.pool.store import QUESTION, find_model
from matcher.runtime.text.chats import Example
from matcher.runtime.text.messages import ASSISTANT, Turn

logger = logging.getLogger(__name__)

T = TypeVar("T")
# A conversation, and the id of its right reply or None if no reply fits.
Labelled = tuple[tuple[Turn, ...], str | None]

MIN_TURNS = 20
_MOST_TURNS = 4000
_STRANGER_EVERY = 10
_UNANSWERED_EVERY = 2
_PULL_TO_DEFAULTS = 3  # the defaults come from thousands of questions, and a team labels dozens


def calibrate(pool: Pool, examples: Sequence[Example], most: int = _MOST_TURNS) -> dict[str, float]:
    """Fit the pool's probabilities to at most `most` turns of chats that it has not seen, and store the weights.

    Returns the weights by name. Raises InputError if the pool finds the reply of too few turns.
    """
    examples = _sample(examples, most)
    with backend_of(pool).retriever.searching(Request(())) as search:
        if by_questions := answers_by_questions_alone(search):
            sql = "SELECT digest, id FROM replies WHERE digest IN ?"
            ids = dict(search.db.run(sql, [digest(reply) for _, reply in examples]))
    if by_questions:
        return calibrate_labelled(pool, [(turns, ids.get(digest(reply))) for turns, reply in examples])
    return _store(pool, _fit_history(pool, examples))


def calibrate_labelled(pool: Pool, labelled: Sequence[Labelled], most: int = _MOST_TURNS) -> dict[str, float]:
    """Like `calibrate`, for conversations that name their reply. Raises InputError for an id that the pool lacks."""
    texts, labelled = reply_texts(pool, labelled), _sample(labelled, most)
    with backend_of(pool).retriever.searching(Request(())) as search:
        has_questions = search.scope.has_documents(search.db, QUESTION)
    if not has_questions:
        return _store(pool, _fit_history(pool, [(turns, texts.get(id or "", "")) for turns, id in labelled]))
    cases = defaultdict(list)
    has_strangers = any(id is None for _, id in labelled)
    for number, (search, (turns, id)) in enumerate(_searches(pool, labelled)):
        found = answer(search, waiting_messages(turns)).found
        if not found.exact.any():  # a stored question wins whatever the weights
            cases[found.question.compared].append(question_case(found, id))
            if not has_strangers and number % _UNANSWERED_EVERY == 0:  # or it would learn that some reply always fits
                cases[found.question.compared].append(question_case(find_neighbourhood(search, found.question, id), id))
    _check_enough([case for group in cases.values() for case in group], "questions that are new to it")
    if not has_strangers:
        logger.warning("each of these questions has a reply, so the pool stays cautious; add some that none fits")
    signals = [replace(signal, pull=_PULL_TO_DEFAULTS * signal.pull) for signal in QUESTION_SIGNALS]
    weights: dict[str, float] = {}
    for compared, group in cases.items():
        defaults = question_weights(compared, {})
        fitted = fit_weights(signals, group, defaults)
        fitted[CONFIDENCE] = 1.0 if has_strangers else defaults[CONFIDENCE]
        weights |= {f"{compared}.{name}": weight for name, weight in fitted.items()}
    return _store(pool, weights)


def question_case(found: Neighbourhood, right: str | None) -> Case:
    return Case(measure(QUESTION_SIGNALS, found), np.array([reply.id == right for reply in found.replies], float))


def reply_texts(pool: Pool, labelled: Sequence[Labelled]) -> dict[str, str]:
    """The texts of the replies that the labels name. Raises InputError if the pool lacks one."""
    ids = {id for _, id in labelled if id is not None}
    with backend_of(pool).store.transaction() as db:
        texts = dict(db.run("SELECT id, text FROM replies WHERE id IN ?", list(ids)))
    if unknown := sorted(ids - texts.keys()):
        more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
        raise InputError(
            f"the pool has no reply with the id {unknown[0]!r}{more}; correct the label, or leave it empty if none fits"
        )
    return texts


def as_mined(turns: Sequence[Turn], reply: str) -> str:
    """A reply as mining would have stored it."""
    return mask_chats([[*turns, Turn(ASSISTANT, reply)]])[0][-1].text


def _fit_history(pool: Pool, examples: Sequence[Example]) -> dict[str, float]:
    cases = []
    for number, (search, (turns, reply)) in enumerate(_searches(pool, examples)):
        read = as_read(turns[-search.engine.manifest.max_turns :])
        shortlist, _ = build_shortlist(search, read, Query.build(search.db, read, search.scope.documents))
        cases.append(Case(measure(SIGNALS, shortlist), _credit(search, shortlist, reply)))
        if number % _STRANGER_EVERY == 0:  # a team's own chats never show a conversation on another subject
            cases.append(Case(measure(SIGNALS, shortlist.as_stranger()), np.zeros(len(shortlist))))
    _check_enough(cases, "assistant turns")
    return fit_weights(SIGNALS, cases, default_weights())


def _credit(search: Search, shortlist: Shortlist, sent: str) -> np.ndarray:
    """For each reply, the chance that it says what was sent."""
    if not len(shortlist) or not sent:
        return np.zeros(len(shortlist))
    look_alikes = LookAlikes(shortlist.replies, shortlist.meanings, meaning_cosines(search.engine.manifest))
    wanted = digest(sent)
    if (place := next((n for n, reply in enumerate(shortlist.replies) if reply.digest == wanted), None)) is not None:
        return look_alikes.chances(look_alikes.with_reply(place))
    sent = as_mined(shortlist.turns, sent)
    (vector,) = spelling_vectors([sent]) if shortlist.meanings is None else search.engine.vectors([sent], "turn")
    return look_alikes.chances(look_alikes.with_text(sent, look_alikes.vectors @ vector))


def _check_enough(cases: Sequence[Case], what: str) -> None:
    if (found := sum(case.credit.max(initial=0) > 0.5 for case in cases)) < MIN_TURNS:
        raise InputError(f"calibration needs {MIN_TURNS} {what}, whose reply the pool finds; this data has {found}")


def _searches(pool: Pool, examples: Sequence[T]) -> Iterator[tuple[Search, T]]:
    """A transaction for each, so that none holds up a writer's clean-up for long."""
    backend = backend_of(pool)
    for done, example in enumerate(examples, 1):
        with backend.retriever.searching(Request(())) as search:
            yield search, example
        backend.progress(done, len(examples))


def _sample(examples: Sequence[T], most: int) -> Sequence[T]:
    if len(examples) <= most:
        return examples
    return [examples[place] for place in sorted(random.Random(0).sample(range(len(examples)), most))]


def _store(pool: Pool, weights: dict[str, float]) -> dict[str, float]:
    """Beside the stored weights of the other kind: chats fit those of the history, and labels those of questions."""
    backend = backend_of(pool)
    with backend.writing() as (db, writer):
        _, stored = find_model(db, backend.engine.manifest.fingerprint) or (None, None)
        writer.set_calibration(read_weights(json.loads(stored or "{}")) | weights)
    return weights
