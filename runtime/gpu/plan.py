"""A GPU's plan: a few large runs of fixed shapes, on encodings that never leave the device.

One run encodes the candidates that the device's table lacks. One more encodes the conversation, and scores it against
its candidates from the table.
"""

import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..folder import Manifest
from ..graphs.cache import Cache, Counts
from ..graphs.jobs import Job, Scored, flag_truncated, speaker_array
from ..text.messages import USER, Turn
from ..text.tokens import TextTokenizer
from .encodings import DeviceEncoder
from .lists import KnownList, KnownLists
from .sessions import DeviceSessions
from .table import Pin
from .tiles import Room, Store, Tile, Tiles

# Up to this many candidates' rows are sent with each run. Keeping them on the device costs more in waits than it saves.
_SENT_EACH_TIME = 16


class _Part(NamedTuple):
    """A job, ready for a tile."""

    turns: Sequence[Turn]
    ids: Sequence[np.ndarray]  # of each turn
    candidates: KnownList
    length: int  # the shortest tile length that it fits
    position: int  # in its batch
    is_cut: bool = False  # whether any turn was truncated


class GpuPlan:
    """It is also the engine's cache: `size` and `clear` cover the table, the known lists and the turns' ids."""

    def __init__(
        self, manifest: Manifest, tokenizer: TextTokenizer, sessions: DeviceSessions, tiles: Tiles, counts: Counts
    ) -> None:
        self._tokenizer, self.sessions, self._tiles, self._counts = tokenizer, sessions, tiles, counts
        self._max_turns, self._piece = manifest.max_turns, manifest.reply_piece
        self._encoder = DeviceEncoder(manifest, tokenizer, sessions, tiles, counts)
        self._lists = KnownLists(self._encoder, tiles, manifest.reply_piece, counts)
        sessions.free_on_close(self._lists.cache)
        self._turn_ids = Cache(tiles.list_bytes, counts)
        self.block_size = self.prepared_block_size = tiles.rooms[-1].candidates

    @property
    def size(self) -> int:
        return self._encoder.index.size

    def clear(self) -> None:
        with self.sessions.exclusive():
            self._encoder.index.clear()
            self._lists.cache.clear()
            self._turn_ids.clear()

    def score(self, jobs: Sequence[Job]) -> list[Scored]:
        results: list[Scored] = []
        while len(results) < len(jobs):
            with self.sessions.exclusive():
                results += self._score_batch(self._first_batch(jobs[len(results) :]))
        return results

    def prepare(self, texts: tuple[str, ...]) -> Pin:
        """Raises InputError if the table would be left with too little room for other lists."""
        index = self._encoder.index
        pin = Pin(texts, index.room_for([len(self._tokenizer.ids(text)[0]) for text in set(texts)]))
        with self.sessions.exclusive():
            if self._tiles.table_texts(index.pinned_rows + pin.rows) < self.block_size:
                raise InputError(
                    "the GPU's table has no room to keep these candidates; raise cache_mb and gpu_memory_mb, "
                    "or prepare fewer"
                )
            self._lists.get([texts])
            index.pins.add(pin)
        return pin

    def summaries(self, texts: Sequence[str], side: str) -> np.ndarray:
        with self.sessions.exclusive():
            return self._encoder.summaries(texts, side)

    def warm(self, shapes: Sequence[Tile | Store]) -> None:
        """Open the session of each shape and run it, so that no request waits for that."""
        with self.sessions.exclusive():
            for shape in shapes:
                if isinstance(shape, Store):
                    self._encoder.run(shape, [])
                else:
                    empty = self._lists.lay_out(np.zeros(0, np.intp), shape.room)
                    empty.on_device = self.sessions.keep(empty.rows)
                    self._run([_Part([Turn(USER, "")], [], empty, shape.length, 0)], shape)

    def _first_batch(self, jobs: Sequence[Job]) -> Sequence[Job]:
        """The first jobs whose candidates all fit in the table together."""
        if len(jobs) == 1:
            return jobs
        room = self._tiles.table_texts(self._encoder.index.pinned_rows)
        return jobs[: bisect_right(list(accumulate(len(job.candidates) for job in jobs)), room)]

    def _score_batch(self, jobs: Sequence[Job]) -> list[Scored]:
        lists = self._lists.get([job.candidates for job in jobs])
        by_room: dict[Room, list[_Part]] = defaultdict(list)
        for position, (job, candidates) in enumerate(zip(jobs, lists, strict=True)):
            read = self._turn_ids.get_or_make([turn.text for turn in job.turns], self._tokenize)
            ids, cut = zip(*read, strict=True)
            length = self._tiles.fitting_length(max(candidates.tokens, *map(len, ids)))
            by_room[candidates.room].append(_Part(job.turns, ids, candidates, length, position, any(cut)))

        results: dict[int, Scored] = {}
        for room, parts in by_room.items():
            parts.sort(key=lambda part: part.length)
            size = self._tiles.batch_size(room) if len(parts) > 1 else 1
            for start in range(0, len(parts), size):
                members = parts[start : start + size]
                tile = self._tiles.tile(size if len(members) > 1 else 1, room, members[-1].length)
                for part, logits in zip(members, self._run(members, tile), strict=False):
                    truncated = part.candidates.truncated
                    scored = Scored(logits[: len(truncated)].astype(np.float32, copy=False), truncated)
                    results[part.position] = flag_truncated(scored, is_whole=not part.is_cut)
        return [results[position] for position in range(len(jobs))]

    def _tokenize(self, texts: list[str]) -> Iterator[tuple[tuple[np.ndarray, bool], int]]:
        for text in texts:
            ids, is_cut = self._tokenizer.ids(text)
            yield (np.array(ids, np.int64), is_cut), 8 * len(ids) + sys.getsizeof(text)

    def _run(self, parts: Sequence[_Part], tile: Tile) -> np.ndarray:
        """Logits [conversations, candidates]. Copies of the first part fill the tile."""
        filled = [*parts, *[parts[0]] * (tile.conversations - len(parts))]
        ids = np.zeros((tile.conversations, self._max_turns, tile.length), np.int64)
        for conversation, part in zip(ids, filled, strict=True):
            for padded, turn in zip(conversation, part.ids, strict=False):
                padded[: len(turn)] = turn
        speakers = speaker_array([part.turns for part in filled], self._max_turns)
        lists = [part.candidates for part in filled]
        rows = self._rows(lists[0]) if len(lists) == 1 else _stacked(lists)
        self._counts.cells += ids.size * (tile.room.pieces * self._piece or tile.room.candidates * tile.length)
        return self.sessions.score(tile, {"ids": ids, "speakers": speakers, **rows})

    def _rows(self, candidates: KnownList) -> dict[str, Any]:
        if candidates.on_device is None and len(candidates.slots) > _SENT_EACH_TIME:
            candidates.on_device = self.sessions.keep(candidates.rows)
        return candidates.on_device or candidates.rows


def _stacked(lists: Sequence[KnownList]) -> dict[str, np.ndarray]:
    """The rows of several lists of one room, for one tile."""
    rows = {name: np.concatenate([known.rows[name] for known in lists]) for name in lists[0].rows}
    if "piece_picks" in rows:  # a position counts the pieces of the conversations before
        rows["piece_picks"] += lists[0].room.pieces * np.arange(len(lists), dtype=np.int32)[:, None, None]
    return rows
