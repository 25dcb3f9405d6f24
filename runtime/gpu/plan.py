"""A GPU's plan: a few large runs of fixed shapes, with encodings that never leave the device."""

import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from matcher.runtime.errors import DeviceError
from matcher.runtime.folder import Manifest
from matcher.runtime.gpu.tiles import Tiles
from matcher.runtime.graphs.cache import Cache, Counts
from matcher.runtime.graphs.jobs import Job, Scored, speaker_array
from matcher.runtime.graphs.sessions import Sessions
from matcher.runtime.text.messages import USER, Turn
from matcher.runtime.text.tokens import TextTokenizer, pad_ids


class _Resident(NamedTuple):
    """Encoded texts on the device."""

    tokens: Any
    summaries: Any
    rows: dict[str, int]
    truncated: np.ndarray


class GpuPlan:
    def __init__(
        self, manifest: Manifest, tokenizer: TextTokenizer, sessions: Sessions, cache: Cache, counts: Counts
    ) -> None:
        self._tokenizer, self._sessions, self._cache, self._counts = tokenizer, sessions, cache, counts
        self._tiles, self._length = Tiles.of(manifest), manifest.lengths[-1]
        self.block_size = self._tiles.replies
        # One tile at a time: the memory cap then holds for any number of callers.
        self._lock = threading.Lock()
        self._process = os.getpid()

    def warm(self) -> None:
        for conversations, candidates in self._tiles.shapes:
            self.score([Job((Turn(USER, "a"),), tuple(map(str, range(candidates))))] * conversations)
        self._cache.clear()

    def score(self, jobs: Sequence[Job]) -> list[Scored]:
        # Short lists share a tile whatever they hold; long ones share it with the same list only.
        groups: dict[tuple[str, ...] | None, list[int]] = {}
        for at, job in enumerate(jobs):
            groups.setdefault(job.candidates if len(job.candidates) > self._tiles.few else None, []).append(at)
        results: dict[int, Scored] = {}
        for members in groups.values():
            for start in range(0, len(members), self._tiles.conversations):
                tile = members[start : start + self._tiles.conversations]
                with self._turn_on_device():
                    results |= zip(tile, self._score_tile([jobs[at] for at in tile]), strict=True)
        return [results[at] for at in range(len(jobs))]

    def summaries(self, texts: Sequence[str], side: str) -> np.ndarray:
        size = self._tiles.max_turns if len(texts) <= self._tiles.max_turns else self._tiles.replies
        parts = []
        for start in range(0, len(texts), size):
            part = texts[start : start + size]
            with self._turn_on_device():
                parts.append(self._encode(part, size, side).summaries.numpy()[: len(part)].copy())
        return np.concatenate(parts)

    def _turn_on_device(self) -> threading.Lock:
        if os.getpid() != self._process and self._sessions.device.kind != "cpu":
            raise DeviceError("CUDA does not survive a fork; load the model in each worker, after it has started")
        return self._lock

    def _score_tile(self, jobs: Sequence[Job]) -> list[Scored]:
        tiles = self._tiles
        height = 1 if len(jobs) == 1 else tiles.conversations
        width = tiles.few if len(jobs[0].candidates) <= tiles.few else tiles.replies
        replies = self._replies(tuple(dict.fromkeys(text for job in jobs for text in job.candidates)))
        turns = self._encode([turn.text for job in jobs for turn in job.turns], height * tiles.max_turns, "turn")
        filled = [*jobs, *[jobs[0]] * (height - len(jobs))]
        picks = pad_ids([[replies.rows[text] for text in job.candidates] for job in filled], width)
        inputs = {
            "turn_tokens": turns.tokens,
            "turn_summaries": turns.summaries,
            "turn_picks": pad_ids([[turns.rows[turn.text] for turn in job.turns] for job in filled], tiles.max_turns),
            "speakers": speaker_array([job.turns for job in filled], tiles.max_turns),
            "reply_tokens": replies.tokens,
            "reply_summaries": replies.summaries,
            "reply_picks": picks,
        }
        self._counts.cells += height * width * tiles.max_turns * self._length**2
        logits = self._sessions.run_on_device("score", inputs, ["logits"])[0].numpy()
        return [
            Scored(logits[row, :count].astype(np.float32), replies.truncated[picks[row, :count]])
            for row, count in enumerate(len(job.candidates) for job in jobs)
        ]

    def _replies(self, texts: tuple[str, ...]) -> _Resident:
        (replies,) = self._cache.get([("resident", texts)])
        if replies is None:
            replies = self._encode(texts, self._tiles.replies, "reply")
            size = replies.tokens.tensor_size_in_bytes() + replies.summaries.tensor_size_in_bytes()
            self._cache.put([(("resident", texts), replies, size + sum(map(sys.getsizeof, texts)))])
        return replies

    def _encode(self, texts: Sequence[str], size: int, side: str) -> _Resident:
        ids, truncated = zip(*map(self._tokenizer.ids, texts), strict=True)
        inputs = {"ids": pad_ids([*ids, *[[]] * (size - len(ids))], self._length)}
        tokens, summaries = self._sessions.run_on_device(
            f"encode-{self._length}", inputs, [f"{side}_tokens", f"{side}_summaries"]
        )
        return _Resident(tokens, summaries, {text: row for row, text in enumerate(texts)}, np.array(truncated))
