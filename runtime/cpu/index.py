"""An inverted index of a list's candidates by their terms."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graphs.cache import Counts
from .terms import CHANNELS, Terms


@dataclass(frozen=True)
class CandidateIndex:
    """It is cached whole, so a known list costs no Python for each of its candidates."""

    terms: np.ndarray  # every term of every candidate, sorted
    weights: np.ndarray  # for each entry of `terms`
    cells: np.ndarray  # for each entry of `terms`, the overlap that it adds to: channel × candidates + candidate
    summaries: np.ndarray  # [candidates, width]
    truncated: np.ndarray

    @classmethod
    def build(cls, candidates: Sequence[Terms], summaries: np.ndarray) -> "CandidateIndex":
        terms, weights, owners = _joined(candidates)
        for channel in range(1, CHANNELS):
            owners[channel::CHANNELS] += channel * len(candidates)
        order, truncated = terms.argsort(), np.array([is_cut for _, _, _, is_cut in candidates])
        return cls(terms.take(order), weights.take(order), owners.take(order), summaries, truncated)

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in (self.terms, self.weights, self.cells, self.summaries, self.truncated))

    def overlaps(self, turns: Sequence[Terms], counts: Counts) -> np.ndarray:
        """[turns, channels, candidates]: the weights of each term that both sides hold, multiplied and summed."""
        terms, weights, owners = _once_in_each(*_joined(turns), len(turns))
        starts, ends = self.terms.searchsorted(terms), self.terms.searchsorted(terms, "right")
        hits, per_turn = ends - starts, CHANNELS * len(self.summaries)
        # For each hit: its position in the index, the cell that it adds to, and what it adds.
        places = (ends - hits.cumsum()).repeat(hits)
        places += np.arange(len(places))
        cells = (owners * per_turn).repeat(hits)
        cells += self.cells.take(places)
        products = weights.repeat(hits)
        products *= self.weights.take(places)
        counts.cells += len(places)
        sums = np.zeros(len(turns) * per_turn, np.float32)
        np.add.at(sums, cells, products)
        return sums.astype(self.summaries.dtype, copy=False).reshape(len(turns), CHANNELS, -1)


def _joined(texts: Sequence[Terms]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms of all the texts in one row, with each one's weight and the place of its text."""
    terms, weights, *_ = zip(*texts, strict=True)
    owners = np.arange(len(texts)).repeat([len(own) // 4 for own in terms])
    return np.frombuffer(b"".join(terms), np.float32), np.frombuffer(b"".join(weights), np.float32), owners


def _once_in_each(
    terms: np.ndarray, weights: np.ndarray, owners: np.ndarray, turns: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A term counts once in a turn, with its largest weight. The result is sorted, which makes the search quicker."""
    keys = terms.astype(np.int64) * turns + owners
    order = (keys + weights).argsort()  # a turn's weights are below 1
    keys, is_kept = keys.take(order), weights.take(order) > 0
    is_kept[:-1] &= keys[:-1] != keys[1:]
    kept = order[is_kept]
    return terms.take(kept), weights.take(kept), owners.take(kept)
