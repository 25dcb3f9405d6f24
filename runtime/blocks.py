"""A list of candidates, laid out for matching. It is looked up whole, so a known list costs no work per candidate."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from matcher.runtime.encodings import Encoding, by_length, stack

_TOKENS_PER_RUN = 640  # so that a run's similarity matrices stay in the CPU's cache
_SLACK = 100


@dataclass(frozen=True, eq=False)
class Block:
    """Candidates stand shortest first, so each run fills a slice."""

    runs: list[tuple[slice, np.ndarray]]  # tokens [channels, candidates, length, width]
    summaries: np.ndarray
    places: np.ndarray  # where each candidate stands, in the order given
    truncated: np.ndarray  # in the order given
    # Names the block in other cache keys, without keeping its arrays alive.
    key: object = field(default_factory=object)

    @classmethod
    def build(cls, encodings: Sequence[Encoding]) -> "Block":
        runs = []
        order: list[int] = []
        for length, members in by_length([encoding.tokens.shape[1] for encoding in encodings], _SLACK, _TOKENS_PER_RUN):
            rows = slice(len(order), len(order) + len(members))
            runs.append((rows, stack([encodings[at].tokens for at in members], length)))
            order += members
        summaries = np.array([encodings[at].summary for at in order])
        return cls(runs, summaries, np.argsort(order), np.array([encoding.truncated for encoding in encodings]))

    @property
    def tokens(self) -> int:
        return sum(tokens.shape[1] * tokens.shape[2] for _, tokens in self.runs)

    def size(self, texts: Sequence[str]) -> int:
        return sum(tokens.nbytes for _, tokens in self.runs) + self.summaries.nbytes + sum(map(sys.getsizeof, texts))
