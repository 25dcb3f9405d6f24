"""Messages encoded once each, in length buckets."""

import sys
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..folder import Manifest
from ..graphs.cache import Cache
from ..graphs.sessions import Sessions
from ..text.tokens import TextTokenizer, pad_ids
from ..threads.workers import Workers

Key = tuple[str, str]  # "turn" or "reply", and the text

_TOKENS_PER_RUN = 512
_TOKENS_TO_SHARE = 100  # below this, waking a thread costs more than it saves
_SLACK = 40  # tokens of padding that cost as much as one more run of the encoder


class Encoding(NamedTuple):
    tokens: np.ndarray  # [channels, its bucket's length, width]
    summary: np.ndarray
    length: int  # tokens that are not padding
    truncated: bool


class Encoder:
    def __init__(
        self, manifest: Manifest, tokenizer: TextTokenizer, sessions: Sessions, cache: Cache, workers: Workers
    ) -> None:
        self._tokenizer, self._sessions, self._cache, self._workers = tokenizer, sessions, cache, workers
        last = len(manifest.lengths) - 1
        self._bucket_of = [
            manifest.lengths[min(bisect_left(manifest.lengths, count + manifest.margin), last)]
            for count in range(manifest.max_tokens + 1)
        ]

    def encode(self, keys: Sequence[Key]) -> dict[Key, Encoding]:
        """`keys` are distinct."""
        found = dict(zip(keys, self._cache.get(keys), strict=True))
        missing = [key for key, encoding in found.items() if encoding is None]
        if missing:
            found |= self._compute(missing)
            self._cache.put((key, found[key], _size(key, found[key])) for key in missing)
        return found

    def _compute(self, keys: list[Key]) -> dict[Key, Encoding]:
        tokenized = [self._tokenizer.ids(text) for _, text in keys]
        lengths = [self._bucket_of[len(ids)] for ids, _ in tokenized]
        encodings = {}

        def run(length: int, members: list[int]) -> None:
            padded = pad_ids([tokenized[member][0] for member in members], length)
            outputs = self._sessions.run(f"encode-{length}", {"ids": padded})
            for row, member in enumerate(members):
                tokens, summaries = outputs[:2] if keys[member][0] == "turn" else outputs[2:]
                # Copies, or one cached row would keep its whole batch alive.
                arrays = tokens[:, row, : lengths[member]].copy(), summaries[row].copy()
                ids, truncated = tokenized[member]
                encodings[keys[member]] = Encoding(*arrays, len(ids), truncated)

        groups = sorted(by_length(lengths, _SLACK, _TOKENS_PER_RUN), key=lambda group: -group[0] * len(group[1]))
        self._workers.run([partial(run, *group) for group in groups], share=sum(lengths) > _TOKENS_TO_SHARE)
        return encodings


def by_length(lengths: Sequence[int], slack: float, most_tokens: int) -> Iterator[tuple[int, list[int]]]:
    """Positions grouped for one run each, with the length to run at.

    A bucket joins the next one when that adds at most `slack` tokens of padding. A large one is cut into even parts.
    """
    buckets: dict[int, list[int]] = {}
    for position, length in enumerate(lengths):
        buckets.setdefault(length, []).append(position)
    ordered, members = sorted(buckets), []
    for length, longer in zip(ordered, [*ordered[1:], None], strict=False):
        members += buckets[length]
        if longer is None or len(members) * (longer - length) > slack:
            runs = -(-len(members) * length // most_tokens)
            size = -(-len(members) // runs)
            yield from ((length, members[start : start + size]) for start in range(0, len(members), size))
            members = []


def stack(tokens: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Messages of [channels, any length, width] as one [channels, messages, length, width]."""
    channels, _, width = tokens[0].shape
    stacked = np.zeros((channels, len(tokens), length, width), tokens[0].dtype)
    for row, message in enumerate(tokens):
        stacked[:, row, : message.shape[1]] = message[:, :length]
    return stacked


def _size(key: Key, encoding: Encoding) -> int:
    return sys.getsizeof(key[1]) + encoding.tokens.nbytes + encoding.summary.nbytes
