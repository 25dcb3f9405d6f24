"""A list of candidates, laid out for matching. It is looked up whole, so a known list costs no work per candidate."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .encodings import Encoding, by_length, stack

_TOKENS_PER_RUN = 1200  # so that a run's similarity matrices stay in the CPU's cache
_SLACK = 100


@dataclass(frozen=True, eq=False)
class Block:
    """Candidates are sorted, shortest first.

    The first hybrid matches them in pieces of a few tokens each. All first pieces then come before all second ones.
    """

    runs: list[np.ndarray]  # tokens [channels, rows, length, width]
    layers: list[int]  # how many candidates have a first piece, a second, and so on
    summaries: np.ndarray
    places: np.ndarray  # each candidate's position in the block, in the order given
    truncated: np.ndarray  # in the order given
    # Identifies the block in other cache keys, without keeping its arrays alive.
    key: object = field(default_factory=object)

    @classmethod
    def build(cls, encodings: Sequence[Encoding], piece: int) -> "Block":
        """With `piece`, every row has that many tokens. With 0, a row is a whole candidate in its bucket."""
        order = sorted(range(len(encodings)), key=lambda position: encodings[position].length)
        by_size = [encodings[position] for position in order]
        if piece:
            layers = [
                [reply.tokens[:, start : start + piece] for reply in by_size if reply.length > start or not start]
                for start in range(0, max(1, by_size[-1].length), piece)
            ]
        else:
            layers = [[encoding.tokens for encoding in by_size]]
        rows = [tokens for layer in layers for tokens in layer]
        groups = by_length([piece or tokens.shape[1] for tokens in rows], _SLACK, _TOKENS_PER_RUN)
        runs = [stack([rows[member] for member in members], length) for length, members in groups]
        summaries = np.array([encoding.summary for encoding in by_size])
        truncated = np.array([encoding.truncated for encoding in encodings])
        return cls(runs, [len(layer) for layer in layers], summaries, np.argsort(order), truncated)

    @property
    def tokens(self) -> int:
        return sum(tokens.shape[1] * tokens.shape[2] for tokens in self.runs)

    def size(self, texts: Sequence[str]) -> int:
        return sum(tokens.nbytes for tokens in self.runs) + self.summaries.nbytes + sum(map(sys.getsizeof, texts))

    def join(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        """Each run's matching vectors, as one row for each candidate: the sum of its pieces."""
        rows, start = np.concatenate(outputs), self.layers[0]
        sums = rows[:start]
        for count in self.layers[1:]:
            sums[-count:] += rows[start : start + count]
            start += count
        return sums
