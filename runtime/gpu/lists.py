"""Lists of candidates as a tile reads them. A repeated list costs one lookup, and no transfer."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ..graphs.cache import Cache, Counts
from .encodings import DeviceEncoder
from .table import ZERO_ROW
from .tiles import Room, Tiles

_TEXT_BYTES = 64  # of a key's string, besides its characters


@dataclass
class KnownList:
    slots: np.ndarray  # in the table's index
    truncated: np.ndarray
    room: Room
    tokens: int  # the most in a candidate that must fit a tile's length
    rows: dict[str, np.ndarray]  # a tile's inputs, for one conversation
    on_device: dict[str, Any] | None = None  # the same, once they have been sent


class KnownLists:
    """The caller holds the device's lock."""

    def __init__(self, encoder: DeviceEncoder, tiles: Tiles, piece: int, counts: Counts) -> None:
        self._encoder, self._tiles, self._piece, self._counts = encoder, tiles, piece, counts
        self._index = encoder.index
        self.cache, self._evictions = Cache(tiles.list_bytes, Counts()), self._index.evictions

    def get(self, lists: Sequence[tuple[str, ...]]) -> list[KnownList]:
        """One batch's lists, with every candidate in the table. They are valid until the next call."""
        self._index.start_batch()
        self._forget_stale()
        found: list[Any] = self.cache.get(lists)
        for known in filter(None, found):
            self._index.use(known.slots)
            self._counts.cache_hits += len(known.slots)
        if all(found):
            return found
        missing = (texts for texts, known in zip(lists, found, strict=True) if not known)
        made = self._make(list(dict.fromkeys(missing)))
        return [known or made[texts] for texts, known in zip(lists, found, strict=True)]

    def lay_out(self, slots: np.ndarray, room: Room | None = None) -> KnownList:
        """Pad a list to the size of a `Room`, by default the narrowest that it fits."""
        tokens, summary_rows = self._index.tokens[slots], self._tiles.summary_rows
        pieces = 1 + int((-(-tokens // self._piece)).sum()) if self._piece else 0
        room = room or next(
            room for room in self._tiles.rooms if len(slots) <= room.candidates and pieces <= room.pieces
        )
        padded = np.full((1, room.candidates, self._index.rows.shape[1]), ZERO_ROW, np.int32)
        padded[0, : len(slots)] = self._index.rows[slots]
        rows = {"summary_rows": padded[:, :, :summary_rows].copy()}
        if self._piece:
            rows["token_rows"], rows["piece_picks"] = _in_pieces(padded[:, :, summary_rows:], self._piece, room.pieces)
        else:
            rows["token_rows"] = padded[:, :, summary_rows:].copy()
        # The pieces of a reply have one length, so then only the turns decide a tile's.
        longest = 0 if self._piece else int(tokens.max(initial=0))
        return KnownList(slots, self._index.truncated[slots], room, longest, rows)

    def _make(self, lists: list[tuple[str, ...]]) -> dict[tuple[str, ...], KnownList]:
        slots = self._encoder.encode(lists[0] if len(lists) == 1 else list(chain.from_iterable(lists)))
        self._forget_stale()
        parts = np.split(slots, np.cumsum([len(texts) for texts in lists[:-1]], dtype=int))
        made = {texts: self.lay_out(part) for texts, part in zip(lists, parts, strict=True)}
        self.cache.put((texts, known, _size(texts, known)) for texts, known in made.items())
        return made

    def _forget_stale(self) -> None:
        if self._evictions != self._index.evictions:
            self._evictions = self._index.evictions
            self.cache.clear()


def _in_pieces(token_rows: np.ndarray, piece: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The pieces that hold a token, [1, count, piece], and each candidate's positions among them.

    A piece that is all padding is left out, and its position is that of the blank first piece.
    """
    cut = token_rows.reshape(1, token_rows.shape[1], -1, piece)
    is_used = cut[..., 0] != ZERO_ROW
    used = cut[is_used]
    pieces, picks = np.full((1, count, piece), ZERO_ROW, np.int32), np.zeros(is_used.shape, np.int32)
    pieces[0, 1 : 1 + len(used)] = used
    picks[is_used] = np.arange(1, 1 + len(used))
    return pieces, picks


def _size(texts: tuple[str, ...], known: KnownList) -> int:
    """Its bytes on the host, which are more than those on the device."""
    return sum(map(len, texts)) + _TEXT_BYTES * len(texts) + sum(rows.nbytes for rows in known.rows.values())
