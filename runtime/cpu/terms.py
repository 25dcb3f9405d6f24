"""Texts as weighted terms, and the inverted index in which a conversation's terms find a list's candidates."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..folder import Manifest
from ..graphs.cache import Cache, Counts
from ..graphs.sessions import Sessions
from ..text.tokens import TextTokenizer, pad_ids
from ..threads.workers import Workers

_TOKENS_PER_RUN = 512  # so that a run's states stay in the CPU's cache
_SHORTEST_RUN = 2  # the graphs need room for a pair of tokens
_TOKENS_TO_SHARE = 100  # below this, waking a thread costs more than it saves
# The tokens of padding that cost as much as one more run of an encoder.
_GRU_SLACK, _TRANSFORMER_SLACK = 50, 8


class Terms(NamedTuple):
    """An encoded text. A reply's arrays are [tokens, channels]. A turn's are flat, and name each term once."""

    terms: np.ndarray
    weights: np.ndarray
    summary: np.ndarray
    truncated: bool

    @property
    def size(self) -> int:
        return self.terms.nbytes + self.weights.nbytes + self.summary.nbytes


class TermEncoder:
    def __init__(
        self, manifest: Manifest, tokenizer: TextTokenizer, sessions: Sessions, cache: Cache, workers: Workers
    ) -> None:
        self._tokenizer, self._sessions, self._cache, self._workers = tokenizer, sessions, cache, workers
        self._is_slow = manifest.has_transformer

    def encode(self, texts: Sequence[str], side: str) -> list[Terms]:
        """Each text as a "turn" or as a "reply"."""
        return self._cache.get_or_make([(side, text) for text in texts], self._compute)

    def _compute(self, keys: list[tuple[str, str]]) -> list[tuple[Terms, int]]:
        side, read = keys[0][0], [self._tokenizer.ids(text) for _, text in keys]
        lengths, keep = [len(ids) for ids, _ in read], _heaviest if side == "turn" else _copies
        encoded: dict[int, Terms] = {}

        def run(members: list[int]) -> None:
            ids = pad_ids([read[member][0] for member in members], max(lengths[members[0]], _SHORTEST_RUN))
            terms, weights, summaries = self._sessions.run(f"encode-{side}", {"ids": ids})
            for row, member in enumerate(members):
                kept = keep(terms[row, : lengths[member]], weights[row, : lengths[member]])
                encoded[member] = Terms(*kept, summaries[row].copy(), read[member][1])

        runs = [partial(run, members) for members in self._groups(lengths)]
        self._workers.run(runs, share=self._is_slow or sum(lengths) > _TOKENS_TO_SHARE)
        return [(encoded[member], encoded[member].size + text.__sizeof__()) for member, (_, text) in enumerate(keys)]

    def _groups(self, lengths: Sequence[int]) -> Iterable[list[int]]:
        if self._is_slow and len(lengths) <= self._workers.threads:  # a thread for each, as for a next turn
            return [[member] for member in range(len(lengths))]
        return of_like_length(lengths, _TRANSFORMER_SLACK if self._is_slow else _GRU_SLACK)


def of_like_length(lengths: Sequence[int], slack: int) -> Iterator[list[int]]:
    """Positions grouped for one run each, longest first. A group ends when full, or at `slack` of padding."""
    group: list[int] = []
    longest = padding = 0
    for member in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        padding += longest - lengths[member]
        if group and (padding > slack or (len(group) + 1) * longest > _TOKENS_PER_RUN):
            yield group
            group = []
        if not group:
            longest, padding = max(lengths[member], _SHORTEST_RUN), 0
        group.append(member)
    if group:
        yield group


def _copies(terms: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A cached view would keep its whole batch alive."""
    return terms.copy(), weights.copy()


def _heaviest(terms: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each term that has any weight, with the largest that it has."""
    heaviest: dict[float, float] = {}
    for term, weight in zip(terms.ravel().tolist(), weights.ravel().tolist(), strict=True):
        if weight > heaviest.get(term, 0.0):
            heaviest[term] = weight
    return np.array(list(heaviest), np.float32), np.array(list(heaviest.values()), np.float32)


@dataclass(frozen=True)
class CandidateIndex:
    """A list of candidates. It is cached whole, so a known list costs no Python for each of them."""

    terms: np.ndarray  # every term of every candidate, sorted
    weights: np.ndarray  # of each of those
    cells: np.ndarray  # where each of those counts: channel × candidates + candidate
    channels: int
    summaries: np.ndarray  # [candidates, width]
    truncated: np.ndarray

    @classmethod
    def build(cls, candidates: Sequence[Terms]) -> "CandidateIndex":
        terms, weights, summaries, truncated = zip(*candidates, strict=True)
        joined, count = np.concatenate(terms), len(candidates)
        channels, order = joined.shape[1], joined.argsort(axis=None)
        owners = np.arange(count, dtype=np.int32).repeat(list(map(len, terms)))
        cells = (owners + np.arange(channels, dtype=np.int32)[:, None] * count).T
        return cls(
            joined.take(order),
            np.concatenate(weights).take(order),
            cells.take(order),
            channels,
            np.array(summaries),
            np.array(truncated),
        )

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in (self.terms, self.weights, self.cells, self.summaries, self.truncated))

    def overlaps(self, turns: Sequence[Terms], counts: Counts) -> np.ndarray:
        """[turns, channels, candidates]: the weights of each term that both sides hold, multiplied and summed."""
        terms, weights, *_ = zip(*turns, strict=True)
        asked, per_turn = np.concatenate(terms), self.channels * len(self.summaries)
        starts, ends = self.terms.searchsorted(asked), self.terms.searchsorted(asked, "right")
        hits = ends - starts
        # For each hit: where it stands in the index, the cell that it adds to, and what it adds.
        places = np.arange(hits.sum()) + (ends - hits.cumsum()).repeat(hits)
        cells = np.arange(0, len(turns) * per_turn, per_turn).repeat(list(map(len, terms))).repeat(hits)
        cells += self.cells.take(places)
        products = np.concatenate(weights).repeat(hits) * self.weights.take(places)
        counts.cells += len(places)
        sums = np.bincount(cells, products, len(turns) * per_turn)
        return sums.astype(self.summaries.dtype).reshape(len(turns), self.channels, -1)
