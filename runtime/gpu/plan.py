"""A GPU's plan: a few large runs of fixed shapes, on encodings that never leave the device.

One run encodes the texts that the device's table lacks, turns and candidates alike. One more scores a tile of
conversations and their candidates from the table.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from matcher.runtime.folder import Manifest
from matcher.runtime.gpu.encodings import DeviceEncoder
from matcher.runtime.gpu.table import ZERO_ROW, Key, Stored
from matcher.runtime.gpu.tiles import Tile, Tiles
from matcher.runtime.graphs.cache import Counts
from matcher.runtime.graphs.jobs import Job, Scored, speaker_array
from matcher.runtime.graphs.sessions import DeviceSessions
from matcher.runtime.text.messages import USER, Turn
from matcher.runtime.text.tokens import TextTokenizer

_BLOCK_SIZE = 1024


class _Part(NamedTuple):
    """A conversation with those of its candidates that one tile scores."""

    turns: Sequence[Turn]
    turn_rows: np.ndarray  # [turns, rows of a text]
    reply_rows: np.ndarray  # [candidates, rows of a text]
    length: int  # of the shortest graph that it fits
    scores: np.ndarray  # the whole job's
    positions: np.ndarray  # of its candidates in `scores`


class GpuPlan:
    def __init__(
        self, manifest: Manifest, tokenizer: TextTokenizer, sessions: DeviceSessions, tiles: Tiles, counts: Counts
    ) -> None:
        self._manifest, self.sessions, self._tiles, self._counts = manifest, sessions, tiles, counts
        self._encoder = DeviceEncoder(manifest, tokenizer, sessions, tiles, counts)
        self._single_tiles = [tile for tile in tiles.shapes if tile.conversations == 1]
        self._batch_tiles = {tile.candidates: tile for tile in tiles.shapes if tile.conversations > 1}
        self.block_size = min(_BLOCK_SIZE, tiles.table_texts - manifest.max_turns)
        self.cache = self._encoder.index

    def score(self, jobs: Sequence[Job]) -> list[Scored]:
        results = []
        for batch in self._batches(jobs):
            with self.sessions.exclusive():
                results += self._score_batch(batch)
        return results

    def summaries(self, texts: Sequence[str], side: str) -> np.ndarray:
        keys, size = [(side, text) for text in dict.fromkeys(texts)], self._tiles.store_sizes[-1]
        summaries: dict[Key, np.ndarray] = {}
        for start in range(0, len(keys), size):
            with self.sessions.exclusive():
                summaries |= self._encoder.summaries(keys[start : start + size])
        width = self._manifest.gpu_inputs["score"][f"{side}_summaries"][-1]
        return np.array([summaries[side, text][: int(width)] for text in texts])

    def warm(self) -> None:
        """Run every shape. The largest go first, so that the others fit in the memory that those have freed."""
        tiles, blank = self._tiles, np.zeros(1, np.int64)
        with self.sessions.exclusive():
            for length in tiles.store_lengths:
                for size in reversed(tiles.store_sizes):
                    self._encoder.warm(size, length)
            rows = self._encoder.encode([("turn", "")])["turn", ""].rows[None]
            for length in tiles.tile_lengths:
                part = _Part([Turn(USER, "")], rows, rows, length, np.zeros(1), blank)
                for tile in sorted(tiles.shapes, key=lambda tile: tile.conversations * tile.candidates, reverse=True):
                    self._score_tile([part], tile)
            self.cache.clear()

    def _batches(self, jobs: Sequence[Job]) -> Iterator[Sequence[Job]]:
        """Runs of jobs whose texts the table can hold together."""
        start = texts = 0
        for end, job in enumerate(jobs):
            size = len(job.turns) + len(job.candidates)
            if texts + size > self._tiles.table_texts:
                yield jobs[start:end]
                start, texts = end, 0
            texts += size
        yield jobs[start:]

    def _score_batch(self, jobs: Sequence[Job]) -> list[Scored]:
        keys = [("turn", turn.text) for job in jobs for turn in job.turns]
        keys += [("reply", text) for job in jobs for text in job.candidates]
        stored = self._encoder.encode(list(dict.fromkeys(keys)))

        results: list[Scored] = []
        parts: dict[Tile, list[_Part]] = {tile: [] for tile in self._single_tiles}
        for job in jobs:
            turns = [stored["turn", turn.text] for turn in job.turns]
            replies = [stored["reply", text] for text in job.candidates]
            scores = np.empty(len(replies), np.float32)
            results.append(Scored(scores, np.array([reply.truncated for reply in replies])))
            for tile, part in self._cut(job, turns, replies, scores):
                parts[tile].append(part)

        for single, waiting in parts.items():
            batch = self._batch_tiles.get(single.candidates, single)
            waiting.sort(key=lambda part: part.length)
            for start in range(0, len(waiting), batch.conversations):
                members = waiting[start : start + batch.conversations]
                self._score_tile(members, batch if len(members) > 1 else single)
        return results

    def _cut(
        self, job: Job, turns: Sequence[Stored], replies: Sequence[Stored], scores: np.ndarray
    ) -> Iterator[tuple[Tile, _Part]]:
        """A job in parts, shortest candidates first, each with the narrowest tile that it fits."""
        piece, widest = self._manifest.reply_piece, self._single_tiles[-1]
        turn_rows, reply_rows = (np.array([text.rows for text in texts]) for texts in (turns, replies))
        tokens = np.array([reply.tokens for reply in replies])
        longest_turn = max(turn.tokens for turn in turns)
        waiting = np.argsort(tokens, kind="stable")
        while len(waiting):
            positions, pieces = waiting[: widest.candidates], 0
            if piece:  # the pieces of a reply have one length, so only the turns decide the graph
                totals = 1 + np.cumsum(-(-tokens[positions] // piece))  # a tile's first piece is blank
                positions = positions[totals <= widest.pieces]
                pieces = totals[len(positions) - 1]
            longest = longest_turn if piece else max(longest_turn, tokens[positions[-1]])
            length = self._tiles.fitting_length(self._tiles.tile_lengths, longest)
            fits = (tile for tile in self._single_tiles if len(positions) <= tile.candidates and pieces <= tile.pieces)
            yield next(fits), _Part(job.turns, turn_rows, reply_rows[positions], length, scores, positions)
            waiting = waiting[len(positions) :]

    def _score_tile(self, parts: Sequence[_Part], tile: Tile) -> None:
        max_turns, summary_rows = self._manifest.max_turns, self._tiles.summary_rows
        length = max(part.length for part in parts)
        filled = [*parts, *[parts[0]] * (tile.conversations - len(parts))]
        turns = _stack([part.turn_rows for part in filled], max_turns)
        replies = _stack([part.reply_rows for part in filled], tile.candidates)
        inputs = {
            "speakers": speaker_array([part.turns for part in filled], max_turns),
            "turn_summary_rows": turns[:, :, :summary_rows],
            "turn_token_rows": turns[:, :, summary_rows : summary_rows + length],
            "reply_summary_rows": replies[:, :, :summary_rows],
        }
        if piece := self._manifest.reply_piece:
            inputs["reply_token_rows"], inputs["piece_picks"] = _in_pieces(replies[:, :, summary_rows:], piece, tile)
        else:
            inputs["reply_token_rows"] = replies[:, :, summary_rows : summary_rows + length]
        self._counts.cells += max_turns * length * inputs["reply_token_rows"].size
        (logits,) = self.sessions.run_with_kept(f"tile-{length}", inputs, ["logits"], "table")
        for part, row in zip(parts, logits, strict=False):
            part.scores[part.positions] = row[: len(part.positions)]


def _stack(texts: Sequence[np.ndarray], count: int) -> np.ndarray:
    """For each conversation, the rows of up to `count` texts, as one [conversations, count, rows of a text]."""
    stacked = np.full((len(texts), count, texts[0].shape[1]), ZERO_ROW, np.int64)
    for padded, rows in zip(stacked, texts, strict=True):
        padded[: len(rows)] = rows
    return stacked


def _in_pieces(token_rows: np.ndarray, piece: int, tile: Tile) -> tuple[np.ndarray, np.ndarray]:
    """The pieces that hold a token, [conversations, pieces, piece], and each candidate's positions among them all.

    A piece that is all padding is left out, and its position is that of the blank first piece.
    """
    cut = token_rows.reshape(tile.conversations, tile.candidates, -1, piece)
    pieces = np.full((tile.conversations, tile.pieces, piece), ZERO_ROW, np.int64)
    picks = np.zeros(cut.shape[:3], np.int64)
    for conversation, used in enumerate(cut[..., 0] != ZERO_ROW):
        places = 1 + np.arange(used.sum())
        pieces[conversation, places] = cut[conversation][used]
        picks[conversation][used] = conversation * tile.pieces + places
    return pieces, picks
