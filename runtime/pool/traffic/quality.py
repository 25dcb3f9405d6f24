"""A random sample of the pool's answers, which people mark right or wrong, and the threshold that their marks support.

The sample is drawn from all recorded requests and asked again at each revision, so it outlasts edits. These rules keep
it as fair as the bound of `risk.py` needs:

- A conversation whose answer is new since it was passed or marked right waits for a mark, and holds up the threshold.
- A wrong answer stays counted, and a message that the pool was taught since it was recorded does not count. Otherwise
  mending the sample would pass for mending the pool.
- A threshold must pass on whole rounds of marks, since a test that is repeated after each would pass by luck.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ...errors import ConflictError, InputError
from ...results import Reply
from ...threads.deadlines import stop_if_abandoned
from .. import calibration, risk
from ..backend import PoolBackend
from ..bound import THRESHOLD, Bound, bound_of, own_threshold, with_bound
from ..conversation import last_request
from ..entries import digest
from ..request import CANNED_THRESHOLD
from ..store import Lookup
from ..store.marks import Marks, Verdict, marking
from ..store.recordings import Recording, Recordings
from ..store.work import Progress
from .sampling import present_answer

Where = dict[str, Any]
Mark = Literal["right", "wrong", "unsure"]

ROUND = 50  # marks
_DRAWN_AT_ONCE = 100
_MOST_LISTED = 20


@dataclass(frozen=True)
class Answered:
    """A recorded conversation with a reply to it."""

    id: str
    messages: list[dict[str, str]]
    where: Where
    reply_id: str
    text: str | None  # None if the pool no longer gives that reply here
    said: str  # a digest of the text that was given


@dataclass(frozen=True)
class Point:
    """What a threshold does to the marked sample."""

    threshold: float
    answered: float  # a share of all conversations
    answers: int
    wrong: int


@dataclass(frozen=True)
class Quality:
    recorded: int
    has_canned: bool
    threshold: float  # the pool's present one
    bound: Bound | None
    marked: int  # right or wrong
    wrong: int
    unsure: int
    overdue: int  # conversations that wait for a mark, though later ones have theirs
    waiting: list[Answered]
    mistakes: list[Answered]  # the newest first
    curve: list[Point]
    supported: float | None  # the lowest threshold at which few enough answers are wrong
    more_marks: int | None  # that would likely show one; None if no number would


class _Case(NamedTuple):
    recording: Recording
    answer: Reply | None
    verdict: Verdict | None  # only one that still counts

    @property
    def mark(self) -> str | None:
        return self.verdict.verdict if self.verdict else None

    @property
    def probability(self) -> float:
        if self.verdict and self.mark == "wrong":
            return max(self.verdict.probability, self.answer.probability if self.answer else 0)
        return self.answer.probability if self.answer else 0

    def shown(self) -> Answered:
        recording, answer, verdict = self
        messages = [turn.as_dict() for turn in recording.turns]
        if verdict:
            text = answer.text if answer and _is_about(verdict, answer) else None
            return Answered(recording.id, messages, recording.where, verdict.reply, text, verdict.said)
        assert answer
        return Answered(recording.id, messages, recording.where, answer.id, answer.text, digest(answer.text))


def assess(backend: PoolBackend, where: Where, max_wrong: float, progress: Progress) -> Quality:
    """Raises `InputError` for a bad filter or share."""
    if not 0 < max_wrong < 1:
        raise InputError(f"the share of wrong answers must be between 0 and 1, not {max_wrong:g}")
    with backend.viewing(where) as view:
        lookup, threshold = Lookup(view.db, view.scope), own_threshold(view)
        bound = view.cached("bound", lambda: bound_of(lookup, backend.matcher.fingerprint))
        recorded, has_canned = Recordings(lookup).count(), lookup.has_replies(canned_only=True)
    cases, floor = _cases(backend, where, progress), _floor(threshold)
    end = max((place + 1 for place, case in enumerate(cases) if case.verdict), default=0)
    waiting = [case for case in cases if case.answer and not case.verdict]
    overdue = sum(bool(case.answer) and not case.verdict for case in cases[:end])
    counted = [case for case in cases[:end] if case.mark in ("right", "wrong") or not case.answer]
    marked = [case for case in counted if case.verdict]
    probabilities = np.array([case.probability for case in marked])
    is_wrong = np.array([case.mark == "wrong" for case in marked], bool)
    supported = supported_threshold(probabilities, is_wrong, max_wrong, floor)
    return Quality(
        recorded=recorded,
        has_canned=has_canned,
        threshold=threshold,
        bound=bound,
        marked=len(marked),
        wrong=int(is_wrong.sum()),
        unsure=sum(case.mark == "unsure" for case in cases),
        overdue=overdue,
        waiting=[case.shown() for case in waiting[:_MOST_LISTED]],
        mistakes=[case.shown() for case in reversed(marked) if case.mark == "wrong"][:_MOST_LISTED],
        curve=_curve(probabilities, is_wrong, len(counted), floor),
        supported=supported,
        more_marks=0 if supported else _more_marks(probabilities, is_wrong, max_wrong, floor),
    )


def draw(backend: PoolBackend, where: Where) -> int:
    """Add to the sample. Returns how many conversations were left to add."""
    with marking(backend.store, where) as marks:
        return marks.draw(_DRAWN_AT_ONCE)


def judge(backend: PoolBackend, where: Where, id: str, reply_id: str, said: str, mark: Mark | None) -> None:
    """Mark the answer that `assess` showed, or take the mark back. One that is no longer given is passed over."""
    with backend.viewing(where) as view:
        floor, recordings = _floor(own_threshold(view)), Marks(Lookup(view.db, view.scope)).recordings([id])
    answer = present_answer(backend, recordings[0], floor) if recordings else None
    verdict = Verdict(mark, reply_id, said, answer.probability) if mark and answer else None
    if mark is None or (verdict and answer and _is_about(verdict, answer)):
        with marking(backend.store, where) as marks:
            marks.judge(id, verdict)


def start_again(backend: PoolBackend, where: Where) -> None:
    with marking(backend.store, where) as marks:
        marks.retire_sample()


def save_threshold(backend: PoolBackend, where: Where, max_wrong: float, progress: Progress) -> tuple[float, int]:
    """Store the supported threshold with its bound, and return it with the new revision.

    Raises `ConflictError` if the marks support none.
    """
    with backend.reading(where) as lookup:  # first, so that an edit meanwhile outdates the bound
        measured = with_bound(lookup, backend.matcher.fingerprint, max_wrong)
    quality = assess(backend, where, max_wrong, progress)
    if quality.overdue or quality.supported is None:
        raise ConflictError("nothing was stored: the marks do not support a threshold for the replies as they now are")
    return quality.supported, calibration.store(backend, measured | {THRESHOLD: quality.supported}, where)


def supported_threshold(
    probabilities: np.ndarray, is_wrong: np.ndarray, max_wrong: float, floor: float
) -> float | None:
    """By the whole rounds of marks. Those of an unfinished round can only raise it."""
    whole = len(probabilities) - len(probabilities) % ROUND
    by_rounds = risk.lowest_threshold(probabilities[:whole], is_wrong[:whole], max_wrong, floor)
    by_all = risk.lowest_threshold(probabilities, is_wrong, max_wrong, floor)
    return max(by_rounds, by_all) if by_rounds and by_all else None


def _floor(threshold: float) -> float:
    """Answers below a raised threshold are still drawn, so that it can come down again."""
    return min(threshold, CANNED_THRESHOLD)


def _cases(backend: PoolBackend, where: Where, progress: Progress) -> list[_Case]:
    with backend.viewing(where) as view:
        lookup, floor = Lookup(view.db, view.scope), _floor(own_threshold(view))
        sample = Marks(lookup).sample()
        answers: dict[str, Reply | None] = view.cached("answers to the sample", dict)
        asked = {recording.id: last_request(recording.turns) for recording, _ in sample}
        questions = lookup.stored_questions(list(asked.values()))
    cases = []
    for done, (recording, verdict) in enumerate(sample, 1):
        if recording.id not in answers:
            stop_if_abandoned()
            answers[recording.id] = present_answer(backend, recording, floor)
            progress(done, len(sample))
        answer = answers[recording.id]
        if verdict and verdict.verdict == "wrong":
            cases.append(_Case(recording, answer, verdict))
        elif not (answer and answer.id != recording.reply and asked[recording.id] in questions):
            still_counts = verdict and answer and _is_about(verdict, answer)
            cases.append(_Case(recording, answer, verdict if still_counts else None))
    return cases


def _is_about(verdict: Verdict, answer: Reply) -> bool:
    return (verdict.reply, verdict.said) == (answer.id, digest(answer.text))


def _curve(probabilities: np.ndarray, is_wrong: np.ndarray, conversations: int, floor: float) -> list[Point]:
    points = []
    for threshold in (percent / 100 for percent in range(round(100 * floor), 100)):
        answered = probabilities >= threshold
        if answered.any():
            answers = int(answered.sum())
            points.append(Point(threshold, answers / conversations, answers, int(is_wrong[answered].sum())))
    return points


def _more_marks(probabilities: np.ndarray, is_wrong: np.ndarray, max_wrong: float, floor: float) -> int | None:
    """To the end of a round. Before the first has ended, the marks say too little to foresee more."""
    count = len(probabilities)
    needed = risk.labels_needed(probabilities, is_wrong, max_wrong, floor) if count >= ROUND else ROUND
    return None if needed is None else ROUND * math.ceil(needed / ROUND) - count
