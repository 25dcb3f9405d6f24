"""Suggestions that cover different things to say. Wordings of one reply pool their weight, and one stands for all."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...folder import Manifest
from ...graphs.products import products
from ...text.facts import Facts, read_facts
from ...text.wording import spelling_vectors
from ..store import StoredReply


class Cosines(NamedTuple):
    """Between `apart` and `alike`, the chance that two texts say the same rises from 0 to 1."""

    apart: float
    alike: float
    twins: float  # from here, two texts are not offered together


# `python -m benchmarks.suggestions likeness` fits the first two to a judge.
BY_MEANING = Cosines(0.67, 0.91, 0.76)
BY_ENCODER = Cosines(0.58, 0.76, 0.67)  # a frozen encoder's vectors are centred, so their cosines are lower
BY_SPELLING = Cosines(0.6, 0.9, 0.75)
_LEADERS = 48  # of the likeliest wordings, this many and a few for each suggestion can stand for others
_OWN_WEIGHT = 0.3  # of two wordings that cover about the same, the likelier one stands for both
# Many rare wordings say more of what will be sent than one wording of the same probability does.
_FLATTENING = 0.7
_NEGLIGIBLE = 0.001  # of all the weight
# A question that the agent has asked looks like those that may follow it, but must not stand for them. So a wording's
# gain is multiplied by a factor, which falls from 1 to the least as its cosine with that question passes this range.
_ASKS_AGAIN = np.array([-0.08, 0.75])  # on a scale where `apart` is 0 and `alike` is 1
_LEAST_FACTOR = 0.15


def meaning_cosines(manifest: Manifest) -> Cosines:
    return BY_ENCODER if manifest.network.get("frozen") else BY_MEANING


class Chosen(NamedTuple):
    place: int
    probability: float


class _FactsByPlace(dict[int, Facts]):
    def __init__(self, replies: Sequence[StoredReply]) -> None:
        self._replies = replies

    def __missing__(self, place: int) -> Facts:
        facts = self[place] = read_facts(self._replies[place].text)
        return facts


class LookAlikes:
    """Which of some replies say the same. Those that differ in a number, a name or a "not" never do."""

    def __init__(self, replies: Sequence[StoredReply], meanings: np.ndarray | None, by_meaning: Cosines) -> None:
        self._replies, self.cosines = replies, BY_SPELLING if meanings is None else by_meaning
        self.vectors = spelling_vectors([reply.text for reply in replies]) if meanings is None else meanings
        self._canned = np.array([reply.canned for reply in replies], bool)
        self._facts = _FactsByPlace(replies)

    def chances(self, cosines: np.ndarray) -> np.ndarray:
        apart, alike, _ = self.cosines
        return np.minimum(np.maximum((cosines - apart) / (alike - apart), 0), 1)

    def with_text(self, text: str, cosines: np.ndarray) -> np.ndarray:
        """A text's cosines with the replies, with zero for each that contradicts it."""
        facts, checked = read_facts(text), cosines.copy()
        near = (cosines > self.cosines.apart).nonzero()[0].tolist()
        checked[[place for place in near if facts.contradict(self._facts[place])]] = 0
        return checked

    def with_replies(self, places: list[int], counted: np.ndarray) -> np.ndarray:
        """[places, replies]: cosines with the `counted` replies, or zero. Of their facts, only numbers are checked."""
        cosines = products(self.vectors[places], self.vectors) * counted
        is_near = cosines > self.cosines.apart
        is_near[np.arange(len(places)), places] = False
        is_asked = is_near.any(axis=0)
        is_asked[places] |= is_near.any(axis=1)
        asked, kinds, numbers = is_asked.nonzero()[0].tolist(), np.zeros(len(counted), int), dict[object, int]()
        kinds[asked] = [numbers.setdefault(self._facts[place].numbers, len(numbers)) for place in asked]
        return cosines * (kinds[places][:, None] == kinds)

    def are_twins(self, place: int, other: int) -> bool:
        one, two = self._replies[place], self._replies[other]
        if (one.canned and two.canned) or self.vectors[place] @ self.vectors[other] < self.cosines.twins:
            return place == other
        return not self._facts[place].contradict(self._facts[other])

    def twins_of(self, place: int) -> list[int]:
        """With the reply itself."""
        near = np.flatnonzero(self.vectors @ self.vectors[place] >= self.cosines.twins).tolist()
        return [place, *(other for other in near if other != place and self.are_twins(place, other))]

    def with_reply(self, place: int, cosines: np.ndarray | None = None) -> np.ndarray:
        """The same for one of the replies. Two canned replies are never alike."""
        cosines = self.vectors @ self.vectors[place] if cosines is None else cosines
        reply = self._replies[place]
        checked = self.with_text(reply.text, np.where(self._canned, 0, cosines) if reply.canned else cosines)
        checked[place] = 1
        return checked


def choose_diverse(
    look_alikes: LookAlikes,
    probabilities: np.ndarray,
    allowed: Iterable[int],
    top_k: int,
    said: Iterable[int] = (),
    asked: np.ndarray | None = None,
) -> list[Chosen]:
    """Choose the reply whose look-alikes hold the most probability, take that away, and repeat.

    `allowed` are the places that may be chosen, likeliest first. No twin of those in `said` is. `asked` holds the
    meanings of what the agent has asked already.
    """
    leaders = list(islice(allowed, _LEADERS + 4 * top_k))
    weights = probabilities**_FLATTENING
    # Checking facts is slow, and only lowers a gain, as each choice does. So only the highest gain is kept exact, and
    # a wording that holds next to nothing is not counted.
    cosines = look_alikes.with_replies(leaders, weights >= _NEGLIGIBLE * weights.sum())
    own, left = weights[leaders], np.ones(len(weights))
    fresh = np.ones(len(leaders))
    if asked is not None:
        apart, alike, _ = look_alikes.cosines
        nearest = (look_alikes.vectors[leaders] @ asked.T).max(axis=1, initial=0)
        fresh = np.interp(nearest, apart + _ASKS_AGAIN * (alike - apart), (1, _LEAST_FACTOR))
    bounds = fresh * (np.maximum(look_alikes.chances(cosines) @ weights, own) + _OWN_WEIGHT * own)
    gains = list(zip((-bounds).tolist(), range(len(leaders)), strict=True))
    heapq.heapify(gains)
    checked: dict[int, np.ndarray] = {}
    chosen: list[Chosen] = []
    taken = list(said)
    while gains and len(chosen) < top_k:
        _, number = heapq.heappop(gains)
        place = leaders[number]
        if any(look_alikes.are_twins(place, other) for other in taken):
            continue
        if number not in checked:
            checked[number] = look_alikes.chances(look_alikes.with_reply(place, cosines[number]))
        covered = checked[number] * left
        gain = (-float(fresh[number] * (covered @ weights + _OWN_WEIGHT * left[place] * weights[place])), number)
        if gains and gain > gains[0]:
            heapq.heappush(gains, gain)
            continue
        chosen.append(Chosen(place, float(covered @ probabilities)))
        left -= covered
        taken.append(place)
    return sorted(chosen, key=lambda one: -one.probability)
