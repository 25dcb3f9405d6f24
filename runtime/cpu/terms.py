"""Texts as weighted terms, and an inverted index of a list's candidates by their terms."""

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
    """An encoded text. A reply's arrays are [tokens, channels]. A turn's are flat, and hold each term once."""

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
        self._has_transformer = manifest.has_transformer

    def encode(self, texts: Sequence[str], side: str) -> list[Terms]:
        """Each text as a "turn" or as a "reply"."""
        return self._cache.get_or_make([(side, text) for text in texts], self._compute)

    def _compute(self, keys: list[tuple[str, str]]) -> list[tuple[Terms, int]]:
        side = keys[0][0]
        tokenized = [self._tokenizer.ids(text) for _, text in keys]
        lengths = [len(ids) for ids, _ in tokenized]
        keep = _max_weights if side == "turn" else _copies
        encoded: dict[int, Terms] = {}

        def run(members: list[int]) -> None:
            ids = pad_ids([tokenized[member][0] for member in members], max(lengths[members[0]], _SHORTEST_RUN))
            terms, weights, summaries = self._sessions.run(f"encode-{side}", {"ids": ids})
            for row, member in enumerate(members):
                kept = keep(terms[row, : lengths[member]], weights[row, : lengths[member]])
                encoded[member] = Terms(*kept, summaries[row].copy(), tokenized[member][1])

        runs = [partial(run, members) for members in self._groups(lengths)]
        self._workers.run(runs, share=self._has_transformer or sum(lengths) > _TOKENS_TO_SHARE)
        return [(encoded[member], encoded[member].size + text.__sizeof__()) for member, (_, text) in enumerate(keys)]

    def _groups(self, lengths: Sequence[int]) -> Iterable[list[int]]:
        if self._has_transformer and len(lengths) <= self._workers.threads:  # few texts, so one thread for each
            return [[member] for member in range(len(lengths))]
        return by_similar_length(lengths, _TRANSFORMER_SLACK if self._has_transformer else _GRU_SLACK)


def by_similar_length(lengths: Sequence[int], slack: int) -> Iterator[list[int]]:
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


def _max_weights(terms: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct term with a positive weight, and its largest weight."""
    largest: dict[float, float] = {}
    for term, weight in zip(terms.ravel().tolist(), weights.ravel().tolist(), strict=True):
        if weight > largest.get(term, 0.0):
            largest[term] = weight
    return np.array(list(largest), np.float32), np.array(list(largest.values()), np.float32)


@dataclass(frozen=True)
class CandidateIndex:
    """A list of candidates. It is cached whole, so a known list costs no Python for each of them."""

    terms: np.ndarray  # every term of every candidate, sorted
    weights: np.ndarray  # for each entry of `terms`
    cells: np.ndarray  # for each entry of `terms`, the overlap that it adds to: channel × candidates + candidate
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
        queried, per_turn = np.concatenate(terms), self.channels * len(self.summaries)
        starts, ends = self.terms.searchsorted(queried), self.terms.searchsorted(queried, "right")
        hits = ends - starts
        # For each hit: its position in the index, the cell that it adds to, and what it adds.
        places = np.arange(hits.sum()) + (ends - hits.cumsum()).repeat(hits)
        cells = np.arange(0, len(turns) * per_turn, per_turn).repeat(list(map(len, terms))).repeat(hits)
        cells += self.cells.take(places)
        products = np.concatenate(weights).repeat(hits) * self.weights.take(places)
        counts.cells += len(places)
        sums = np.bincount(cells, products, len(turns) * per_turn)
        return sums.astype(self.summaries.dtype).reshape(len(turns), self.channels, -1)
