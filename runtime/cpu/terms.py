"""Texts as weighted terms, each encoded once."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..folder import Manifest
from ..graphs.cache import Cache
from ..graphs.sessions import Sessions
from ..text.tokens import TextTokenizer, pad_ids
from ..threads.workers import Workers

CHANNELS = 2  # of terms: tokens, and pairs of tokens
_TOKENS_PER_RUN = 768  # so that a run's states stay in the CPU's cache
_SHORTEST_RUN = 2  # the graphs need room for a pair of tokens
_TOKENS_TO_SHARE = 400  # below this, waking a thread costs more than it saves
# The tokens of padding that cost as much as one more run of an encoder. Convolutions skip most of their padding.
_CONVOLUTION_SLACK, _GRU_SLACK, _TRANSFORMER_SLACK = 400, 50, 8


# An encoded text: its terms and their weights, each [tokens, channels] in float32; its summary, in the model's
# precision; and whether it was cut. Bytes are quicker to cut out and to join than arrays. And the garbage collector
# stops tracking a plain tuple of them, where named ones in a full cache would stall a request for 80 ms.
Terms = tuple[bytes, bytes, bytes, bool]


class TermEncoder:
    def __init__(
        self, manifest: Manifest, tokenizer: TextTokenizer, sessions: Sessions, cache: Cache, workers: Workers
    ) -> None:
        self._tokenizer, self._sessions, self._cache, self._workers = tokenizer, sessions, cache, workers
        self._has_transformer = manifest.has_transformer
        by_words = _CONVOLUTION_SLACK if manifest.network.get("convolutions") else _GRU_SLACK
        self._slack = _TRANSFORMER_SLACK if manifest.has_transformer else by_words
        self._precision = np.float16 if manifest.precision == "fp16" else np.float32

    def encode(self, texts: Sequence[str], side: str) -> list[Terms]:
        """Each text as a "turn" or as a "reply"."""
        return self._cache.get_or_make([(side, text) for text in texts], self._compute)

    def summaries(self, texts: Sequence[Terms]) -> np.ndarray:
        """[texts, width]"""
        return np.frombuffer(b"".join([summary for _, _, summary, _ in texts]), self._precision).reshape(len(texts), -1)

    def _compute(self, keys: list[tuple[str, str]]) -> list[tuple[Terms, int]]:
        graph = f"encode-{keys[0][0]}"
        ids, truncated = zip(*[self._tokenizer.ids(text) for _, text in keys], strict=True)
        lengths = list(map(len, ids))
        groups = list(self._groups(lengths))
        # Threads only run the graph, since Python in one of them holds up the others.
        padded = [pad_ids([ids[member] for member in group], max(lengths[group[0]], _SHORTEST_RUN)) for group in groups]
        runs = [partial(self._sessions.run, graph, {"ids": rows}) for rows in padded]
        outputs = self._workers.run(runs, share=self._has_transformer or sum(lengths) > _TOKENS_TO_SHARE)
        encoded: list[Any] = [None] * len(keys)
        for group, (terms, weights, summaries) in zip(groups, outputs, strict=True):
            per_text, per_token, _ = terms.strides
            per_summary = summaries.strides[0]
            terms, weights, summaries = terms.tobytes(), weights.astype(np.float32).tobytes(), summaries.tobytes()
            for row, member in enumerate(group):
                start, size = row * per_text, lengths[member] * per_token
                summary = summaries[row * per_summary : (row + 1) * per_summary]
                text = terms[start : start + size], weights[start : start + size], summary, truncated[member]
                encoded[member] = text, 2 * size + per_summary + keys[member][1].__sizeof__()
        return encoded

    def _groups(self, lengths: Sequence[int]) -> Iterable[list[int]]:
        if self._has_transformer and len(lengths) <= self._workers.threads:  # few texts, so one thread for each
            return [[member] for member in range(len(lengths))]
        return by_similar_length(lengths, self._slack)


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
