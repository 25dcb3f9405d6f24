"""Calibration: fitting a pool's weights to conversations whose right replies are known."""

import logging
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ..errors import ConflictError, InputError
from ..masking import mask_chats
from ..text.chats import Example
from ..text.messages import ASSISTANT, Turn
from ..text.wording import spelling_vectors
from . import faq, risk, suggest
from .backend import PoolBackend
from .bound import THRESHOLD, Drawn, contents_of, with_bound
from .entries import Calibration, digest
from .faq import scorer
from .pipeline import run_steps
from .placeholders import Filling
from .request import CANNED_THRESHOLD, Request
from .retrieval import is_faq
from .softmax import Case, Weights, fit_weights, measure, read_weights
from .store import EVERY_REPLY, Lookup, View
from .store.schema import QUESTION
from .suggest.look_alikes import LookAlikes, meaning_cosines
from .suggest.signals import SIGNALS, Shortlist, default_weights

logger = logging.getLogger(__name__)

T = TypeVar("T")
# A conversation, and the id of its right reply or None if no reply fits.
Labelled = tuple[tuple[Turn, ...], str | None]
Where = Mapping[str, Any]

MIN_TURNS = 20
_MOST_EXAMPLES = 4000
_OUT_OF_SCOPE_EVERY = 10
_MOST_TRIED = 300  # conversations, before and after
_COLLAPSE = 0.5  # of its answers, that a pool must keep


class Effect(NamedTuple):
    """The shares of some conversations that the pool answers at its own threshold."""

    before: float
    after: float


class Outcome(NamedTuple):
    revision: int
    with_reply: Effect
    out_of_scope: Effect | None


class BoundOutcome(NamedTuple):
    revision: int
    threshold: float
    answered: int  # of the labelled conversations
    wrong: int


def calibrate(
    backend: PoolBackend, examples: Sequence[Example], labelled: Sequence[Labelled], where: Where, force: bool = False
) -> Outcome:
    """Fit the pool's probabilities to conversations that it has not seen, and store the weights for this filter.

    Raises InputError if the pool finds the reply of too few, or lacks one that a label names. Raises ConflictError if
    the pool would lose most of its answers, unless that is forced.
    """
    with backend.viewing(where) as view:
        weights = read_weights(view.calibration())  # those of the other kind stay: of mined replies, or of the reader
    if examples or not labelled:
        weights |= fit_chats(backend, examples, where)
    if labelled:
        weights |= fit_labelled(backend, labelled, where)
    with_reply = [turns for turns, reply in (*examples, *labelled) if reply is not None]
    out_of_scope = [turns for turns, reply in labelled if reply is None]
    effect = _effect(backend, with_reply, where, weights)
    if effect.after < _COLLAPSE * effect.before and not force:
        empty = (
            f", and {len(out_of_scope):,} of {len(labelled):,} labels say that no reply fits" if out_of_scope else ""
        )
        raise ConflictError(
            f"nothing was stored: of the conversations that have a reply, the pool answers {effect.before:.0%} and "
            f"would answer {effect.after:.0%}{empty}; check the file, or add --force"
        )
    others = _effect(backend, out_of_scope, where, weights) if out_of_scope else None
    return Outcome(store(backend, weights, where), effect, others)


def set_bound(
    backend: PoolBackend, labelled: Sequence[Labelled], drawn: Sequence[Drawn], where: Where, max_wrong: float
) -> BoundOutcome:
    """Store the lowest threshold at which at most this share of canned answers is wrong.

    The weights stay, so that every label counts for the bound. Raises InputError if the labels do not show a threshold.
    """
    if not 0 < max_wrong < 1:
        raise InputError(f"--max-wrong is a share between 0 and 1, such as 0.1, not {max_wrong:g}")
    with backend.reading(where) as lookup:
        if not lookup.has_replies(canned_only=True) or not labelled:
            raise InputError("a bound needs canned replies, and conversations that are labelled with their ids")
        # It is taken first, so that an edit during the run outdates the bound.
        measured = with_bound(lookup, backend.matcher.fingerprint, max_wrong)
        if {one.contents for one in drawn} - {None, contents_of(lookup, backend.matcher.fingerprint)}:
            raise InputError(
                "these were drawn from the answers of other replies, weights or --where, and miss what only the "
                "present ones answer; draw anew, with `pool sample --all` for labels that outlast edits"
            )
    reply_texts(backend, labelled, where)
    floor = max(one.above for one in drawn)
    if not floor and all(id is not None for _, id in labelled):
        logger.warning("each of these has a reply; the bound holds only if your users never ask for anything else")
        floor = CANNED_THRESHOLD
    probabilities, is_wrong = np.zeros(len(labelled)), np.zeros(len(labelled), bool)
    for place, ((turns, id), its) in enumerate(zip(labelled, drawn, strict=True)):
        with backend.viewing({**its.where, **where}) as view:
            for reply in run_steps(view, Request(turns, top_k=1, canned_only=True)).replies:
                probabilities[place], is_wrong[place] = reply.probability, reply.id != id
        backend.progress(place + 1, len(labelled))
    threshold = risk.lowest_threshold(probabilities, is_wrong, max_wrong, floor)
    if threshold is None:
        raise InputError(_why_no_bound(probabilities, is_wrong, max_wrong, floor))
    answered = probabilities >= threshold
    revision = store(backend, measured | {THRESHOLD: threshold}, where)
    return BoundOutcome(revision, threshold, int(answered.sum()), int(is_wrong[answered].sum()))


def _why_no_bound(probabilities: np.ndarray, is_wrong: np.ndarray, max_wrong: float, floor: float) -> str:
    needed, count = risk.labels_needed(probabilities, is_wrong, max_wrong, floor), len(probabilities)
    start = f"nothing was stored: {count:,} labels do not show that at most {100 * max_wrong:g}% of answers are wrong"
    if needed is None:
        return f"{start}, and more like them would not; correct the replies that `evaluate` names, or allow more"
    return f"{start}; about {needed - count:,} more labels like these would, and `pool sample` draws some"


def store(backend: PoolBackend, weights: Weights | None, where: Where) -> int:
    """Returns the new revision. Without weights, the filter's calibration is deleted."""
    with backend.writing("calibrate") as whole:
        scope, model = whole.lookup.where(where).scope, backend.engine.manifest.fingerprint
        whole.named_in(where).set_calibration(Calibration(model, scope.filter, weights))
    return whole.work.revision


def fit_chats(
    backend: PoolBackend, examples: Sequence[Example], where: Where, most: int = _MOST_EXAMPLES
) -> dict[str, float]:
    """The weights, by name, that fit at most `most` turns of chats."""
    examples = _sample(examples, most)
    with backend.viewing(where) as view:
        by_questions = is_faq(view)
    if not by_questions:
        return _fit_history(backend, examples, where)
    with backend.reading(where) as lookup:
        ids = dict(lookup.visible_with_digests([digest(reply) for _, reply in examples]))
    return fit_labelled(backend, [(turns, ids.get(digest(reply))) for turns, reply in examples], where)


def fit_labelled(backend: PoolBackend, labelled: Sequence[Labelled], where: Where) -> dict[str, float]:
    texts, labelled = reply_texts(backend, labelled, where), _sample(labelled, _MOST_EXAMPLES)
    with backend.viewing(where) as view:
        has_questions = view.has_examples(QUESTION)
    if not has_questions:
        return _fit_history(backend, [(turns, texts.get(id or "", "")) for turns, id in labelled], where)
    cases = []
    has_out_of_scope = any(id is None for _, id in labelled)
    for view, (turns, id) in _views(backend, labelled, where):
        matches = faq.retrieve(view, Request(turns), EVERY_REPLY)
        output = matches and scorer.run_reader(matches)
        if matches and output and not output.exact:  # a stored question wins whatever the weights
            credit = [reply.id == id for reply in matches.replies[: matches.shortlisted]]
            cases.append(Case(measure(scorer.SIGNALS, output.logits), np.array(credit, float)))
    _check_enough(cases, "questions that are new to it")
    weights = fit_weights(scorer.SIGNALS, cases, scorer.DEFAULT_WEIGHTS)
    if not has_out_of_scope:  # or it would learn that some reply always fits
        logger.warning("each of these questions has a reply, so the pool stays cautious; add some that none fits")
        weights["silence"], weights["logit"] = max(weights["silence"], 0), min(weights["logit"], 1)
    return scorer.as_calibration(weights)


def reply_texts(backend: PoolBackend, labelled: Sequence[Labelled], where: Where) -> dict[str, str]:
    """The texts of the replies that the labels name. Raises InputError if the pool lacks one."""
    ids = {id for _, id in labelled if id is not None}
    with backend.reading(where) as lookup:
        texts = {entry.id: entry.text for entry in lookup.entries(list(ids))}
    if unknown := sorted(ids - texts.keys()):
        more = f" (and {len(unknown) - 1:,} more)" if len(unknown) > 1 else ""
        raise InputError(
            f"the pool has no reply with the id {unknown[0]!r}{more}; correct the label, or leave it empty if none fits"
        )
    return texts


def _fit_history(backend: PoolBackend, examples: Sequence[Example], where: Where) -> dict[str, float]:
    cases = []
    for number, (view, (turns, reply)) in enumerate(_views(backend, examples, where)):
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
    rules = view.cached("masking rules", Lookup(view.db, view.scope).masking_rules)
    sent = mask_chats([[*shortlist.turns, Turn(ASSISTANT, sent)]], rules=rules)[0][-1].text  # as mining stores it
    (vector,) = spelling_vectors([sent]) if shortlist.meanings is None else view.engine.vectors([sent], "turn")
    return look_alikes.chances(look_alikes.with_text(sent, look_alikes.vectors @ vector))


def _check_enough(cases: Sequence[Case], what: str) -> None:
    if (found := sum(case.credit.max(initial=0) > 0.5 for case in cases)) < MIN_TURNS:
        raise InputError(f"calibration needs {MIN_TURNS} {what}, whose reply the pool finds; this data has {found}")


def _views(backend: PoolBackend, examples: Sequence[T], where: Where) -> Iterator[tuple[View, T]]:
    """A transaction for each, so that none holds up a writer's clean-up for long."""
    for done, example in enumerate(examples, 1):
        with backend.viewing(where) as view:
            yield view, example
        backend.progress(done, len(examples))


def _sample(examples: Sequence[T], most: int) -> Sequence[T]:
    if len(examples) <= most:
        return examples
    return [examples[place] for place in sorted(random.Random(0).sample(range(len(examples)), most))]


def _effect(backend: PoolBackend, conversations: Sequence[tuple[Turn, ...]], where: Where, weights: Weights) -> Effect:
    answered = []
    for view, turns in _views(backend, _sample(conversations, _MOST_TRIED), where):
        request = Request(turns, top_k=1, min_probability=None, filling=Filling(allow_blanks=True))
        answered.append([bool(run_steps(one, request).replies) for one in (view, view.calibrated(weights))])
    return Effect(*np.mean(answered, axis=0).tolist())
