"""The GPU's plan for a folder of format 1, which has only `encode` and `score`, both at the longest length.

It encodes a conversation again for each block of candidates, and keeps a block only whole. Engine files hold the same
two graphs, with the same shapes.
"""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from matcher.runtime.folder import Manifest, engine_graphs
from matcher.runtime.graphs.cache import Cache, Counts
from matcher.runtime.graphs.jobs import Job, Scored, speaker_array
from matcher.runtime.graphs.nvidia import Bounds, GraphLimits, Profile, shape_profile
from matcher.runtime.graphs.sessions import DeviceSessions
from matcher.runtime.text.messages import USER, Turn
from matcher.runtime.text.tokens import TextTokenizer, pad_ids


class _Sizes(NamedTuple):
    conversations: int  # a tile holds one conversation, or this many
    few: int  # and this many candidates for each, or a whole block
    block: int

    @classmethod
    def of(cls, manifest: Manifest) -> "_Sizes":
        # DUA's attention takes 4 MB a text, several times over.
        return cls(4, 4, 16) if manifest.fuses else cls(8, 16, 128)


class _Encoded(NamedTuple):
    """Texts on the device."""

    tokens: Any
    summaries: Any
    rows: dict[str, int]
    truncated: np.ndarray


def engine_profile(manifest: Manifest, graph: str) -> Profile:
    """The range of shapes of one of `engine_graphs`."""
    sizes, turns = _Sizes.of(manifest), manifest.max_turns
    axes = {
        "texts": Bounds(min(turns, sizes.block), sizes.block, max(turns * sizes.conversations, sizes.block)),
        "turns": Bounds(turns, turns, turns * sizes.conversations),
        "replies": Bounds(sizes.block, sizes.block, sizes.block),
        "conversations": Bounds(1, 1, sizes.conversations),
        "candidates": Bounds(sizes.few, sizes.block, sizes.block),
    }
    return shape_profile(manifest, graph, axes)


def format1_limits(manifest: Manifest, memory: int) -> dict[str, GraphLimits]:
    return {graph: GraphLimits(memory // 2, engine_profile(manifest, graph)) for graph in engine_graphs(manifest)}


class Format1Plan:
    def __init__(
        self, manifest: Manifest, tokenizer: TextTokenizer, sessions: DeviceSessions, cache: Cache, counts: Counts
    ) -> None:
        self._tokenizer, self.sessions, self.cache, self._counts = tokenizer, sessions, cache, counts
        self._sizes, self._length, self._max_turns = _Sizes.of(manifest), manifest.lengths[-1], manifest.max_turns
        self.block_size = self._sizes.block
        sessions.free_on_close(cache)

    def score(self, jobs: Sequence[Job]) -> list[Scored]:
        # Short lists share a tile whatever they hold; long ones share it with the same list only.
        groups: dict[tuple[str, ...] | None, list[int]] = {}
        for position, job in enumerate(jobs):
            groups.setdefault(job.candidates if len(job.candidates) > self._sizes.few else None, []).append(position)
        results: dict[int, Scored] = {}
        for members in groups.values():
            for start in range(0, len(members), self._sizes.conversations):
                tile = members[start : start + self._sizes.conversations]
                with self.sessions.exclusive():
                    results |= zip(tile, self._score_tile([jobs[position] for position in tile]), strict=True)
        return [results[position] for position in range(len(jobs))]

    def summaries(self, texts: Sequence[str], side: str) -> np.ndarray:
        size = self._max_turns if len(texts) <= self._max_turns else self._sizes.block
        parts = []
        for start in range(0, len(texts), size):
            part = texts[start : start + size]
            with self.sessions.exclusive():
                parts.append(self._encode(part, size, side).summaries.numpy()[: len(part)].copy())
        return np.concatenate(parts)

    def warm(self) -> None:
        """Run every shape."""
        for conversations in (self._sizes.conversations, 1):
            for candidates in (self._sizes.block, self._sizes.few):
                self.score([Job((Turn(USER, "a"),), tuple(map(str, range(candidates))))] * conversations)
        with self.sessions.exclusive():
            self.cache.clear()

    def _score_tile(self, jobs: Sequence[Job]) -> list[Scored]:
        sizes, max_turns = self._sizes, self._max_turns
        height = 1 if len(jobs) == 1 else sizes.conversations
        width = sizes.few if len(jobs[0].candidates) <= sizes.few else sizes.block
        replies = self._replies(tuple(dict.fromkeys(text for job in jobs for text in job.candidates)))
        turns = self._encode([turn.text for job in jobs for turn in job.turns], height * max_turns, "turn")
        filled = [*jobs, *[jobs[0]] * (height - len(jobs))]
        picks = pad_ids([[replies.rows[text] for text in job.candidates] for job in filled], width)
        inputs = {
            "turn_tokens": turns.tokens,
            "turn_summaries": turns.summaries,
            "turn_picks": pad_ids([[turns.rows[turn.text] for turn in job.turns] for job in filled], max_turns),
            "speakers": speaker_array([job.turns for job in filled], max_turns),
            "reply_tokens": replies.tokens,
            "reply_summaries": replies.summaries,
            "reply_picks": picks,
        }
        self._counts.cells += height * width * max_turns * self._length**2
        logits = self.sessions.run_on_device("score", inputs, ["logits"])[0].numpy()
        return [
            Scored(logits[row, :count].astype(np.float32), replies.truncated[picks[row, :count]])
            for row, count in enumerate(len(job.candidates) for job in jobs)
        ]

    def _replies(self, texts: tuple[str, ...]) -> _Encoded:
        (replies,) = self.cache.get([texts])
        if replies is None:
            replies = self._encode(texts, self._sizes.block, "reply")
            size = replies.tokens.tensor_size_in_bytes() + replies.summaries.tensor_size_in_bytes()
            self.cache.put([(texts, replies, size + sum(map(sys.getsizeof, texts)))])
        return replies

    def _encode(self, texts: Sequence[str], size: int, side: str) -> _Encoded:
        ids, truncated = zip(*map(self._tokenizer.ids, texts), strict=True)
        inputs = {"ids": pad_ids([*ids, *[[]] * (size - len(ids))], self._length)}
        self._counts.encoded += len(texts)
        tokens, summaries = self.sessions.run_on_device(
            f"encode-{self._length}", inputs, [f"{side}_tokens", f"{side}_summaries"]
        )
        return _Encoded(tokens, summaries, {text: row for row, text in enumerate(texts)}, np.array(truncated))
