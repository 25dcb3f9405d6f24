"""Calibration: fitting a pool's weights to conversations whose right replies are known."""

import logging
import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from ..errors import InputError
from ..masking import mask_chats
from ..text.chats import Example
from ..text.messages import ASSISTANT, Turn
from ..text.wording import spelling_vectors
from . import faq, suggest
from .backend import PoolBackend
from .entries import digest
from .faq import scorer
from .request import Request
from .retrieval import is_faq
from .softmax import Case, fit_weights, measure, read_weights
from .store import EVERY_REPLY, View
from .store.schema import QUESTION
from .suggest.look_alikes import LookAlikes, meaning_cosines
from .suggest.signals import SIGNALS, Shortlist, default_weights

logger = logging.getLogger(__name__)

T = TypeVar("T")
# A conversation, and the id of its right reply or None if no reply fits.
Labelled = tuple[tuple[Turn, ...], str | None]

MIN_TURNS = 20
_MOST_EXAMPLES = 4000
_OUT_OF_SCOPE_EVERY = 10


def calibrate(backend: PoolBackend, examples: Sequence[Example], most: int = _MOST_EXAMPLES) -> dict[str, float]:
    """Fit the pool's probabilities to at most `most` turns of chats that it has not seen, and store the weights.

    Returns the weights by name. Raises InputError if the pool finds the reply of too few turns.
    """
    examples = _sample(examples, most)
    with backend.viewing() as view:
        by_questions = is_faq(view)
    if by_questions:
        with backend.reading() as lookup:
            ids = {stored: id for stored, id, _ in lookup.with_digests([digest(reply) for _, reply in examples])}
        return calibrate_labelled(backend, [(turns, ids.get(digest(reply))) for turns, reply in examples], most)
    return _store(backend, _fit_history(backend, examples))


def calibrate_labelled(
    backend: PoolBackend, labelled: Sequence[Labelled], most: int = _MOST_EXAMPLES
) -> dict[str, float]:
    """Like `calibrate`, for conversations that name their reply. Raises InputError for an id that the pool lacks."""
    texts, labelled = reply_texts(backend, labelled), _sample(labelled, most)
    with backend.viewing() as view:
        has_questions = view.has_examples(QUESTION)
    if not has_questions:
        return _store(backend, _fit_history(backend, [(turns, texts.get(id or "", "")) for turns, id in labelled]))
    cases = []
    has_out_of_scope = any(id is None for _, id in labelled)
    for view, (turns, id) in _views(backend, labelled):
        matches = faq.retrieve(view, Request(turns), EVERY_REPLY)
        output = matches and scorer.run_reader(matches)
        if matches and output and not output.exact.any():  # a stored question wins whatever the weights
            credit = [reply.id == id for reply in matches.replies[: matches.shortlisted]]
            cases.append(Case(measure(scorer.SIGNALS, output.logits), np.array(credit, float)))
    _check_enough(cases, "questions that are new to it")
    weights = fit_weights(scorer.SIGNALS, cases, scorer.DEFAULT_WEIGHTS)
    if not has_out_of_scope:  # or it would learn that some reply always fits
        logger.warning("each of these questions has a reply, so the pool stays cautious; add some that none fits")
        weights["silence"], weights["logit"] = max(weights["silence"], 0), min(weights["logit"], 1)
    return _store(backend, scorer.as_calibration(weights))


def reply_texts(backend: PoolBackend, labelled: Sequence[Labelled]) -> dict[str, str]:
    """The texts of the replies that the labels name. Raises InputError if the pool lacks one."""
    ids = {id for _, id in labelled if id is not None}
    with backend.reading() as lookup:
        texts = lookup.texts(list(ids))
    if unknown := sorted(ids - texts.keys()):
        more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
        raise InputError(
            f"the pool has no reply with the id {unknown[0]!r}{more}; correct the label, or leave it empty if none fits"
        )
    return texts


def as_mined(turns: Sequence[Turn], reply: str) -> str:
    """A reply as mining would have stored it."""
    return mask_chats([[*turns, Turn(ASSISTANT, reply)]])[0][-1].text


def _fit_history(backend: PoolBackend, examples: Sequence[Example]) -> dict[str, float]:
    cases = []
    for number, (view, (turns, reply)) in enumerate(_views(backend, examples)):
        shortlist = suggest.retrieve(view, Request(turns), EVERY_REPLY)
        cases.append(Case(measure(SIGNALS, shortlist), _credit(view, shortlist, reply)))
        if number % _OUT_OF_SCOPE_EVERY == 0:  # a team's own chats never show a conversation on another subject
            cases.append(Case(measure(SIGNALS, shortlist.as_out_of_scope()), np.zeros(len(shortlist))))
    _check_enough(cases, "assistant turns")
    return fit_weights(SIGNALS, cases, default_weights())


def _credit(view: View, shortlist: Shortlist, sent: str) -> np.ndarray:
    """For each reply, the chance that it says what was sent."""
    if not len(shortlist) or not sent:
        return np.zeros(len(shortlist))
    look_alikes = LookAlikes(shortlist.replies, shortlist.meanings, meaning_cosines(view.engine.manifest))
    wanted = digest(sent)
    if (place := next((n for n, reply in enumerate(shortlist.replies) if reply.digest == wanted), None)) is not None:
        return look_alikes.chances(look_alikes.with_reply(place))
    sent = as_mined(shortlist.turns, sent)
    (vector,) = spelling_vectors([sent]) if shortlist.meanings is None else view.engine.vectors([sent], "turn")
    return look_alikes.chances(look_alikes.with_text(sent, look_alikes.vectors @ vector))


def _check_enough(cases: Sequence[Case], what: str) -> None:
    if (found := sum(case.credit.max(initial=0) > 0.5 for case in cases)) < MIN_TURNS:
        raise InputError(f"calibration needs {MIN_TURNS} {what}, whose reply the pool finds; this data has {found}")


def _views(backend: PoolBackend, examples: Sequence[T]) -> Iterator[tuple[View, T]]:
    """A transaction for each, so that none holds up a writer's clean-up for long."""
    for done, example in enumerate(examples, 1):
        with backend.viewing() as view:
            yield view, example
        backend.progress(done, len(examples))


def _sample(examples: Sequence[T], most: int) -> Sequence[T]:
    if len(examples) <= most:
        return examples
    return [examples[place] for place in sorted(random.Random(0).sample(range(len(examples)), most))]


def _store(backend: PoolBackend, weights: dict[str, float]) -> dict[str, float]:
    """Beside the stored weights of the other kind: those of mined replies, or those of the reader."""
    with backend.writing() as writer:
        stored = writer.lookup.calibrations().get(backend.engine.manifest.fingerprint)
        writer.set_calibration(read_weights(stored or {}) | weights)
    return weights
