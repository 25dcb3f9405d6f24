"""What a pool lacks: the recorded requests that it left unanswered, grouped by meaning."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...checks import check_count, check_range
from ...text.messages import USER
from ...threads.deadlines import stop_if_abandoned
from ..backend import PoolBackend
from ..conversation import last_request
from ..entries import folded
from ..pipeline import run_steps
from ..placeholders import PLACEHOLDER, Filling
from ..request import Request
from ..store.marks import Marks, marking
from ..store.recordings import Recording, all_recordings
from ..store.work import Progress
from .clusters import average_linkage
from .embedder import Embedder

_CLUSTERED = 2000  # different messages, which takes quadratic time. The others join the nearest group.
_LEAST_SIMILARITY = 0.4  # the mean among a group's messages, chosen on validation
_CHUNK = 1000
_EXAMPLES, _ASKED_AGAIN = 5, 12
_MOST_GAPS = 1000


@dataclass(frozen=True)
class Example:
    id: str  # of the recording, by which it can be erased
    text: str


@dataclass(frozen=True)
class Nearest:
    id: str
    text: str
    probability: float


@dataclass(frozen=True)
class Gap:
    count: int
    examples: list[Example]  # the most typical first
    nearest: Nearest | None
    where: dict[str, Any]  # the filter of the most typical request
    wordings: list[str]  # a recording's id for each different message, by which the group is dismissed


@dataclass(frozen=True)
class Gaps:
    recorded: int
    unanswered: int
    dismissed: int  # of those
    results: list[Gap]  # the largest first


class _Message(NamedTuple):
    text: str
    times: int
    newest: Recording


def find_gaps(
    backend: PoolBackend,
    where: dict[str, Any],
    limit: int = 15,
    dismissed: bool = False,
    progress: Progress = lambda done, total: None,
) -> Gaps:
    """The open groups, or else the dismissed ones. A group that the pool has since learned to answer is left out.

    Raises `InputError` for a bad filter.
    """
    check_count(limit, "limit")
    check_range(limit, "limit", 1, _MOST_GAPS)
    recorded, unanswered, messages = _unanswered(backend, where)
    with backend.reading(where) as lookup:
        questions = [(id, question) for _, question, id, _ in lookup.questions()]
        unwanted = {_wording(recording) for recording in Marks(lookup).dismissed()}
    chosen = [one for one in messages if (folded(one.text) in unwanted) == dismissed]
    groups = grouped(Embedder(backend.engine, questions), chosen) if chosen else ()
    gaps = []
    for gap in islice(filter(None, (_described(backend, group) for group in groups)), limit):
        gaps.append(gap)
        progress(len(gaps), limit)
    return Gaps(recorded, unanswered, sum(one.times for one in messages if folded(one.text) in unwanted), gaps)


def dismiss(backend: PoolBackend, where: dict[str, Any], ids: Sequence[str]) -> None:
    """Keep the messages of these recordings out of the gaps, whoever sends them, for as long as those are stored."""
    with marking(backend.store, where) as marks:
        marks.dismiss(ids)


def bring_back(backend: PoolBackend, where: dict[str, Any], ids: Sequence[str]) -> None:
    """Undo `dismiss` for the messages of these recordings, which may be newer than those that were dismissed."""
    with marking(backend.store, where) as marks:
        wordings = set(map(_wording, marks.recordings(ids)))
        marks.bring_back([one.id for one in marks.dismissed() if _wording(one) in wordings])


def _wording(recording: Recording) -> str:
    return folded(last_request(recording.turns))


def _unanswered(backend: PoolBackend, where: dict[str, Any]) -> tuple[int, int, list[_Message]]:
    recorded = unanswered = 0
    messages: dict[str, _Message] = {}
    for recording in all_recordings(backend.store, where):
        stop_if_abandoned()
        recorded += 1
        if recording.reply is not None:
            continue
        unanswered += 1
        text = last_request(recording.turns)
        # A name or a number alone answers the agent, and asks for nothing.
        if recording.turns[-1].speaker == USER and any(map(str.isalpha, PLACEHOLDER.sub("", text))):
            known = messages.get(folded(text))
            messages[folded(text)] = known._replace(times=known.times + 1) if known else _Message(text, 1, recording)
    return recorded, unanswered, list(messages.values())


def grouped(embedder: Embedder, messages: Sequence[_Message]) -> Iterator[list[_Message]]:
    """The groups, the most asked first. In each, the most typical message comes first."""
    rng, times = random.Random(0), np.array([one.times for one in messages])
    # Each has a chance by how often it was asked, and none is drawn twice.
    drawn = sorted(messages, key=lambda one: -(rng.random() ** (1 / one.times)))[:_CLUSTERED]
    vectors = embedder.vectors([one.text for one in drawn])
    labels = average_linkage(vectors @ vectors.T, _LEAST_SIMILARITY)
    means = np.array([vectors[labels == label].mean(axis=0) for label in range(labels.max() + 1)])

    known = {one.text: label for one, label in zip(drawn, labels.tolist(), strict=True)}
    groups, likeness = np.zeros(len(messages), int), np.zeros(len(messages))
    for start in range(0, len(messages), _CHUNK):
        stop_if_abandoned()
        texts = [one.text for one in messages[start : start + _CHUNK]]
        for place, (text, similarities) in enumerate(zip(texts, embedder.vectors(texts) @ means.T, strict=True), start):
            label = known.get(text, similarities.argmax())
            likeness[place] = similarities[label]
            groups[place] = label if text in known or likeness[place] >= _LEAST_SIMILARITY else len(means) + place
    order = np.lexsort((-likeness, groups, -np.bincount(groups, times)[groups]))
    for places in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        yield [messages[place] for place in places]


def _described(backend: PoolBackend, group: list[_Message]) -> Gap | None:
    """Some of its messages are asked again. None if most of those are answered now."""
    silent, answered = [], 0
    for message in group[:: 1 + len(group) // _ASKED_AGAIN]:
        stop_if_abandoned()
        recording = message.newest
        request = Request(recording.turns, top_k=1, filling=Filling(allow_blanks=True))
        with backend.viewing(recording.where) as view:
            replies, revision = run_steps(view, request).replies, view.seen_revision
        if replies and revision != recording.revision and replies[0].probability >= recording.threshold:
            answered += 1
        else:
            silent.append((message, replies))
    if answered >= len(silent):
        return None
    examples = [Example(message.newest.id, message.text) for message, _ in silent[:_EXAMPLES]]
    firsts = [replies[0] for _, replies in silent if replies]
    totals = {reply.id: sum(other.probability for other in firsts if other.id == reply.id) for reply in firsts}
    best = max(firsts, key=lambda reply: (totals[reply.id], reply.probability), default=None)
    nearest = Nearest(best.id, best.text, best.probability) if best else None
    count, wordings = sum(one.times for one in group), [one.newest.id for one in group]
    return Gap(count, examples, nearest, silent[0][0].newest.where, wordings)
