"""The few shapes that a GPU ever sees, sized for the model and the memory that it may use.

All are warmed at load, so no kernel is chosen or built under traffic.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from matcher.runtime.folder import Manifest, store_lengths, tile_lengths
from matcher.runtime.gpu.table import RESERVED_ROWS
from matcher.runtime.graphs.devices import Device
from matcher.runtime.graphs.nvidia import Bounds, GraphLimits, shape_profile

# The sizes that are used where memory allows. Where it does not, the larger ones are halved until they fit.
_TEXTS = (16, 64, 256, 1024)
_CANDIDATES = (16, 128, 1024)
_BATCH_CONVERSATIONS, _BATCH_CANDIDATES = 8, (16, 128)

# An export measures a graph's memory on this many texts or candidates. No run has fewer.
MEASURED_ITEMS = 8
# An allocator cannot reuse every block that is freed, and kernels need space that a footprint does not show.
_HEADROOM = 2
# A tile has room for replies of this mean length, padding included. Longer ones take a larger tile, or one more.
_TOKENS_PER_REPLY = 22
_CACHE_SHARE = 1 / 4  # of the device's memory, at most


class Tile(NamedTuple):
    conversations: int
    candidates: int  # of each conversation
    pieces: int  # that those candidates may be cut into, or 0 if the model matches them whole


class Tiles:
    """How one model uses one device.

    Attributes:
        store_lengths, store_sizes: The tokens, and the texts, in a run of a `store` graph.
        tile_lengths, shapes: The tokens of a text, and the sizes, in a run of a `tile` graph.
        table_rows, row_width, summary_rows, dtype: The table of encodings.
        table_texts: How many texts the table holds, however long they are.
        limits: Each graph's memory and range of shapes.

    Raises:
        DeviceError: The model does not fit in the device's memory, even with the smallest tiles.
    """

    def __init__(self, manifest: Manifest, device: Device, cache_bytes: int) -> None:
        self._manifest = manifest
        longest, memory = manifest.lengths[-1], device.memory_mb * 2**20
        inputs = manifest.gpu_inputs[f"tile-{longest}"]
        self.row_width, self.summary_rows = int(inputs["table"][-1]), int(inputs["turn_summary_rows"][-1])
        self.dtype = np.dtype(np.float16 if manifest.precision == "fp16" else np.float32)
        self.tile_lengths, self.store_lengths = tile_lengths(manifest.lengths), store_lengths(manifest.lengths)
        # Each graph has its own copy of its weights, so a large encoder is loaded for one length only.
        if self._weights(self._graphs("store")) > memory / 4:
            self.store_lengths = [longest]
        stores, tiles = self._graphs("store"), self._graphs("tile")

        # The table must hold the texts of one run, even if nothing is to be cached.
        row_bytes = self.row_width * self.dtype.itemsize
        text_rows = self.summary_rows + longest
        per_text = self._work(stores) + text_rows * row_bytes
        per_candidate = self._work(tiles) + text_rows * row_bytes
        fixed = self._weights(stores + tiles) + manifest.max_turns * text_rows * row_bytes
        least = fixed + MEASURED_ITEMS * (per_text + per_candidate)
        if least > memory:
            raise device.failure(
                f"this model needs at least {math.ceil(least / 2**20):,} MB of its memory",
                f"raise gpu_memory_mb from {device.memory_mb:,}",
            )
        cache_bytes = int(min(cache_bytes, memory * _CACHE_SHARE, memory - least))
        free = memory - fixed - cache_bytes
        # Encoding takes up to half of what is free, and scoring the rest.
        for_texts = min(max(free // 2, MEASURED_ITEMS * per_text), free - MEASURED_ITEMS * per_candidate)
        self.store_sizes = _capped(_TEXTS, for_texts // per_text)
        self.shapes = self._shapes((free - self.store_sizes[-1] * per_text) // per_candidate)

        pairs = max(tile.conversations * tile.candidates for tile in self.shapes)
        one_run = max(self.store_sizes[-1], pairs + manifest.max_turns)
        self.table_rows = max(cache_bytes // row_bytes, one_run * text_rows + RESERVED_ROWS)
        self.table_texts = (self.table_rows - RESERVED_ROWS) // text_rows
        items = dict.fromkeys(stores, self.store_sizes[-1]) | dict.fromkeys(tiles, pairs)
        self.limits = self._limits(items, memory - self.table_rows * row_bytes)

    def fitting_length(self, lengths: Sequence[int], tokens: int) -> int:
        """The shortest of `lengths` at which a text of so many tokens scores as it does at the longest."""
        return next((length for length in lengths if tokens + self._manifest.margin <= length), lengths[-1])

    def _shapes(self, pairs: int) -> list[Tile]:
        """Those for one conversation, narrowest first, then those for a batch."""
        sizes = [(1, candidates) for candidates in _capped(_CANDIDATES, pairs)]
        # A batch is made of lists that would each take a tile of its width.
        sizes += [
            (conversations, candidates)
            for candidates in _BATCH_CANDIDATES
            for conversations in _capped([_BATCH_CONVERSATIONS], pairs // candidates)
            if conversations > 1
        ]
        piece, longest = self._manifest.reply_piece, self._manifest.lengths[-1]
        return [Tile(height, width, pieces_for(width, piece, longest)) for height, width in sizes]

    def _limits(self, items: dict[str, int], memory: int) -> dict[str, GraphLimits]:
        """Each graph's share of `memory` is in proportion to what its largest run needs."""
        needs = {graph: self._weights([graph]) + count * self._work([graph]) for graph, count in items.items()}
        conversations, candidates, pieces = map(_bounds, zip(*self.shapes, strict=True))
        axes = {
            "table_rows": _bounds([self.table_rows]),
            "texts": _bounds(self.store_sizes),
            "conversations": conversations._replace(usual=1),
            "candidates": candidates,
            "pieces": pieces,
        }
        return {
            graph: GraphLimits(memory * need // sum(needs.values()), shape_profile(self._manifest, graph, axes))
            for graph, need in needs.items()
        }

    def _graphs(self, kind: str) -> list[str]:
        return [f"{kind}-{length}" for length in (self.store_lengths if kind == "store" else self.tile_lengths)]

    def _weights(self, graphs: Sequence[str]) -> int:
        return sum(self._manifest.gpu_bytes[graph]["weights"] for graph in graphs)

    def _work(self, graphs: Sequence[str]) -> int:
        """Bytes for each text or candidate. Graphs do not share memory, so theirs add up."""
        return _HEADROOM * sum(self._manifest.gpu_bytes[graph]["item"] for graph in graphs)


def pieces_for(candidates: int, piece: int, longest: int) -> int:
    """How many pieces a tile has for its candidates: never too few for a blank one and one reply of any length."""
    if not piece:
        return 0
    pieces = max(candidates * _TOKENS_PER_REPLY / piece, 1 + math.ceil(longest / piece))
    return 4 * math.ceil(pieces / 4)  # kernels read four numbers at a time


def _capped(sizes: Sequence[int], most: int) -> list[int]:
    power_of_two = 2 ** most.bit_length() // 2
    return sorted({min(size, power_of_two) for size in sizes})


def _bounds(sizes: Sequence[int]) -> Bounds:
    return Bounds(min(sizes), sorted(sizes)[len(sizes) // 2], max(sizes))
