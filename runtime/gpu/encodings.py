"""Replies encoded once each, and kept on the device."""

import math
from collections.abc import Sequence

import numpy as np

from ..folder import Manifest
from ..graphs.cache import Counts
from ..text.tokens import TextTokenizer, pad_ids
from .sessions import DeviceSessions
from .table import MISSING, SPARE_ROW, ZERO_ROW, TableIndex
from .tiles import Store, Tiles

_Run = tuple[Store, list[int]]  # a shape, and the positions of the texts that it encodes


class DeviceEncoder:
    """The caller holds the device's lock, and asks for no more than `Tiles.table_texts` distinct texts in a batch."""

    def __init__(
        self, manifest: Manifest, tokenizer: TextTokenizer, sessions: DeviceSessions, tiles: Tiles, counts: Counts
    ) -> None:
        self._tokenizer, self._sessions, self._tiles, self._counts = tokenizer, sessions, tiles, counts
        piece = manifest.reply_piece or 1
        token_rows = piece * math.ceil(manifest.lengths[-1] / piece)
        self.index = TableIndex(tiles.table_rows, tiles.row_bytes, tiles.summary_rows, token_rows)

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """Each text's slot in the index. Only those that the table lacks are encoded."""
        slots = self.index.find(texts)
        missing = [texts[position] for position in np.flatnonzero(slots == MISSING).tolist()]
        self._counts.cache_hits += len(texts) - len(missing)
        self._counts.cache_misses += len(missing)
        if missing:
            self._add(list(dict.fromkeys(missing)))
            slots[slots == MISSING] = self.index.find(missing)
        return slots

    def summaries(self, texts: Sequence[str], side: str) -> np.ndarray:
        """Each text's summary, on the host. The table is neither read nor written."""
        ids = [self._tokenizer.ids(text)[0] for text in texts]
        summaries: dict[int, np.ndarray] = {}
        for store, members in self._runs(ids):
            (output,) = self.run(store, [ids[member] for member in members], outputs=(f"{side}_summaries",))
            summaries |= zip(members, output, strict=False)
        return np.array([summaries[position] for position in range(len(texts))])

    def run(
        self, store: Store, ids: list[list[int]], slots: np.ndarray | None = None, outputs: tuple[str, ...] = ()
    ) -> list[np.ndarray]:
        """Encode texts, and write them to the rows of their slots if they have any."""
        rows = np.full((store.texts, self._tiles.summary_rows + store.length), ZERO_ROW, np.int64)
        if slots is not None:
            rows[: len(slots)] = self.index.rows[slots, : rows.shape[1]]
        rows[rows == ZERO_ROW] = SPARE_ROW
        self._counts.encoded += len(ids)
        padded = pad_ids(ids + [[]] * (store.texts - len(ids)), store.length)
        return self._sessions.write(store, {"ids": padded, "rows": rows[:, :, None]}, outputs)

    def _add(self, texts: list[str]) -> None:
        ids, truncated = zip(*map(self._tokenizer.ids, texts), strict=True)
        try:
            slots = self.index.add(texts, list(map(len, ids)), truncated)
            for store, members in self._runs(ids):
                self.run(store, [ids[member] for member in members], slots[members])
        except BaseException:
            self.index.clear()  # it may name rows that were never written
            raise

    def _runs(self, ids: Sequence[Sequence[int]]) -> list[_Run]:
        """Short texts get runs of their own if that leaves less padding."""
        lengths = [self._tiles.fitting_length(len(text)) for text in ids]
        order = sorted(range(len(ids)), key=lengths.__getitem__)
        short = lengths.count(min(lengths))
        together = self._cut(order, lengths)
        apart = self._cut(order[:short], lengths) + self._cut(order[short:], lengths)
        return min(together, apart, key=lambda runs: sum(math.prod(store) for store, _ in runs))

    def _cut(self, positions: list[int], lengths: Sequence[int]) -> list[_Run]:
        stores, runs = self._tiles.stores, []
        for start in range(0, len(positions), stores[-1].texts):
            members = positions[start : start + stores[-1].texts]
            fits = (store for store in stores if store.texts >= len(members) and store.length >= lengths[members[-1]])
            runs.append((next(fits), members))
        return runs
