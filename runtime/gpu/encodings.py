"""Messages encoded once each, and kept on the device."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from matcher.runtime.folder import Manifest
from matcher.runtime.gpu.table import SPARE_ROW, ZERO_ROW, Key, Stored, TableIndex
from matcher.runtime.gpu.tiles import Tiles
from matcher.runtime.graphs.cache import Counts
from matcher.runtime.graphs.sessions import DeviceSessions
from matcher.runtime.text.tokens import TextTokenizer, pad_ids


class _Text(NamedTuple):
    key: Key
    ids: Sequence[int]
    rows: np.ndarray


class _Run(NamedTuple):
    texts: Sequence[_Text]
    size: int  # with padding
    length: int


class DeviceEncoder:
    """Its caller holds the device, and asks for no more than `Tiles.table_texts` distinct texts at once."""

    def __init__(
        self, manifest: Manifest, tokenizer: TextTokenizer, sessions: DeviceSessions, tiles: Tiles, counts: Counts
    ) -> None:
        self._tokenizer, self._sessions, self._tiles, self._counts = tokenizer, sessions, tiles, counts
        piece = manifest.reply_piece or 1
        token_rows = piece * math.ceil(manifest.lengths[-1] / piece)
        row_bytes = tiles.row_width * tiles.dtype.itemsize
        self.index = TableIndex(tiles.table_rows, row_bytes, tiles.summary_rows, token_rows, counts)
        sessions.keep("table", np.zeros((tiles.table_rows, tiles.row_width), tiles.dtype))

    def encode(self, keys: Sequence[Key]) -> dict[Key, Stored]:
        """Where each text is in the table. Only those that it lacks are encoded."""
        found = self.index.find(keys)
        if missing := [key for key in keys if key not in found]:
            with self._writing():
                for run in self._runs(self._place(missing, found)):
                    self._store(run, [])
        return found

    def summaries(self, keys: Sequence[Key]) -> dict[Key, np.ndarray]:
        """Each text's summary, on the host. The table cannot be read back, so known texts are encoded again."""
        summaries: dict[Key, np.ndarray] = {}
        with self._writing():
            for run in self._runs(self._place(keys, self.index.find(keys))):
                (output,) = self._store(run, ["summaries"])
                summaries |= zip((text.key for text in run.texts), output, strict=False)
        return summaries

    def warm(self, size: int, length: int) -> None:
        self._store(_Run([], size, length), ["summaries"])

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.index.clear()  # it may name rows that were never written
            raise

    def _place(self, keys: Sequence[Key], found: dict[Key, Stored]) -> list[_Text]:
        """Tokenize each text. One that is not in `found` gets its rows, and is added there."""
        texts = []
        for key in keys:
            ids, truncated = self._tokenizer.ids(key[1])
            if key not in found:
                found[key] = self.index.add(key, len(ids), truncated)
            texts.append(_Text(key, ids, found[key].rows))
        return texts

    def _runs(self, texts: list[_Text]) -> list[_Run]:
        """Short texts get runs of their own if that leaves less padding."""
        texts = sorted(texts, key=lambda text: len(text.ids))
        short = sum(self._length(text) == self._tiles.store_lengths[0] for text in texts)
        choices = self._cut(texts), self._cut(texts[:short]) + self._cut(texts[short:])
        return min(choices, key=lambda runs: sum(run.size * run.length for run in runs))

    def _cut(self, texts: list[_Text]) -> list[_Run]:
        sizes, runs = self._tiles.store_sizes, []
        for start in range(0, len(texts), sizes[-1]):
            members = texts[start : start + sizes[-1]]
            size = next(size for size in sizes if size >= len(members))
            runs.append(_Run(members, size, self._length(members[-1])))
        return runs

    def _length(self, text: _Text) -> int:
        return self._tiles.fitting_length(self._tiles.store_lengths, len(text.ids))

    def _store(self, run: _Run, outputs: Sequence[str]) -> list[np.ndarray]:
        rows = np.full((run.size, self._tiles.summary_rows + run.length), ZERO_ROW, np.int64)
        is_reply = np.zeros((run.size, 1), bool)
        for position, text in enumerate(run.texts):
            rows[position], is_reply[position] = text.rows[: rows.shape[1]], text.key[0] == "reply"
        rows[rows == ZERO_ROW] = SPARE_ROW
        ids = pad_ids([text.ids for text in run.texts] + [[]] * (run.size - len(run.texts)), run.length)
        self._counts.encoded += len(run.texts)
        inputs = {"ids": ids, "is_reply": is_reply, "rows": rows[:, :, None]}
        return self._sessions.run_with_kept(f"store-{run.length}", inputs, outputs, "table", updated="new_table")
