"""The few fixed shapes that run on a GPU, sized for the model and the memory that it may use. Each gets a session."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from ..folder import Manifest, gpu_lengths
from ..graphs.devices import Device
from ..graphs.nvidia import FixedGraph
from .table import RESERVED_ROWS

FEWEST = 8  # texts or candidates in a run
_NARROW = (16, 128)
_WIDEST = (1024, 512, 256, 128, 64, 32, 16)  # the first that fits is taken
_BATCH_CONVERSATIONS = (8, 4, 2)  # likewise
_TOKENS_PER_REPLY = 22  # the usual mean, with the padding of a reply's last piece

# An allocator cannot reuse every block that is freed, and kernels need space that a footprint does not show.
_HEADROOM = 2
# Shares of the device's memory.
_SLACK_SHARE = 1 / 256  # for each session, however small its graph
_CACHE_SHARE = 1 / 4  # at most
_WIDEST_SHARE = 7 / 8  # at most, for the widest tile and the cache
_TABLE_SHARE = 3 / 4  # of the cache; the rest is for the rows of known lists
_MOST_ROOMS = 4  # memory that a list has freed may only be reused by another list of the same room


class Room(NamedTuple):
    """A tile's capacity for one conversation's candidates."""

    candidates: int
    pieces: int  # that they may be cut into, or 0 if the model matches them whole


class Tile(NamedTuple):
    """One run of a `tile` graph."""

    conversations: int
    room: Room
    length: int


class Store(NamedTuple):
    """One run of a `store` graph."""

    texts: int
    length: int


class Tiles:
    """How one model uses one device.

    The widest tile comes first, so that a long list takes few runs. The shapes that save padding share what is left.

    Attributes:
        graphs: What the session of each shape runs.
        rooms: Those of the tiles, narrowest first. The last has pieces enough for the longest candidates.
        stores: Smallest first.
        table_rows, row_width, row_bytes, summary_rows: The table of encodings.
        list_bytes: The budget for the rows of known lists.

    Raises:
        DeviceError: The model does not fit in the device's memory, even with the smallest shapes.
    """

    def __init__(self, manifest: Manifest, device: Device, cache_bytes: int) -> None:
        self._manifest, self._memory = manifest, device.memory_mb * 2**20
        self._lengths = gpu_lengths(manifest.lengths)
        longest = self._lengths[-1]
        inputs = manifest.gpu_inputs[f"tile-{longest}"]
        self.row_width, self.summary_rows = int(inputs["table"][-1]), int(inputs["summary_rows"][-1])
        self.row_bytes = self.row_width * (2 if manifest.precision == "fp16" else 4)

        text_rows = self.summary_rows + longest
        widest, cache_bytes = self._widest(device, cache_bytes, text_rows)
        one_list = RESERVED_ROWS + widest.room.candidates * text_rows
        self.table_rows = max(one_list, int(cache_bytes * _TABLE_SHARE) // self.row_bytes)
        self.list_bytes = (cache_bytes - self.table_rows * self.row_bytes) // _MOST_ROOMS

        self._needs: dict[Tile | Store, int] = {widest: self._need(widest)}
        self._free = self._memory - cache_bytes - self._need(widest)
        stores = (Store(texts, longest) for texts in _WIDEST)
        store = next((store for store in stores if self._need(store) <= self._free / 2), Store(FEWEST, longest))
        self._add_first_that_fits([store])
        self._add_optional_shapes(widest.room, store)

        # What is left over raises each session's cap.
        spare = self._free // len(self._needs)
        self.graphs = {shape: self._fixed(shape, need + spare) for shape, need in self._needs.items()}
        self.rooms = sorted({shape.room for shape in self.graphs if isinstance(shape, Tile)})
        self.stores = sorted((shape for shape in self.graphs if isinstance(shape, Store)), key=math.prod)

    def table_texts(self, pinned_rows: int = 0) -> int:
        """How many texts the table holds beside the pinned ones, however long they are."""
        return (self.table_rows - RESERVED_ROWS - pinned_rows) // (self.summary_rows + self._lengths[-1])

    def fitting_length(self, tokens: int) -> int:
        """The shortest length at which a text of so many tokens scores as it does at the longest."""
        return self._lengths[0 if tokens + self._manifest.margin <= self._lengths[0] else -1]

    def tile(self, conversations: int, room: Room, length: int) -> Tile:
        """The tile of a room for so many conversations, at that length if there is one and else at the longest."""
        tile = Tile(conversations, room, length)
        return tile if tile in self.graphs else Tile(conversations, room, self._lengths[-1])

    def batch_size(self, room: Room) -> int:
        """The most conversations that a tile of this room takes."""
        sizes = (size for size in _BATCH_CONVERSATIONS if Tile(size, room, self._lengths[-1]) in self.graphs)
        return next(sizes, 1)

    def _widest(self, device: Device, cache_bytes: int, text_rows: int) -> tuple[Tile, int]:
        """The widest tile, and the bytes of the cache. That holds a whole list, even if nothing is to be cached."""
        longest, piece = self._lengths[-1], self._manifest.reply_piece
        for candidates in (*_WIDEST, FEWEST):
            tile = Tile(1, Room(candidates, _most_pieces(candidates, piece, longest)), longest)
            one_list = (RESERVED_ROWS + candidates * text_rows) * self.row_bytes
            cache = max(one_list, min(cache_bytes, int(self._memory * _CACHE_SHARE)))
            left = self._memory - self._need(tile) - self._need(Store(FEWEST, longest))
            if cache <= left and self._need(tile) + cache <= self._memory * _WIDEST_SHARE:
                break
        if one_list > left:
            slack = 2 * _SLACK_SHARE  # it grows with the budget
            least = (self._memory * (1 - slack) - left + one_list) / (1 - slack)
            raise device.failure(
                f"this model needs at least {math.ceil(least / 2**20):,} MB of its memory",
                f"raise gpu_memory_mb from {device.memory_mb:,}",
            )
        return tile, min(cache, left)

    def _add_optional_shapes(self, widest: Room, store: Store) -> None:
        """Add the shapes that save padding or runs, the most useful first, as long as they fit."""
        longest, piece = self._lengths[-1], self._manifest.reply_piece
        narrow = [Room(size, usual_pieces(size, piece, longest)) for size in _NARROW if size < widest.candidates]
        for room in narrow:
            self._add_first_that_fits([Tile(1, room, longest)])
        for texts in (size for size in _NARROW if size < store.texts):
            self._add_first_that_fits([Store(texts, longest)])
        self._add_first_that_fits(
            [Tile(1, widest._replace(pieces=usual_pieces(widest.candidates, piece, longest)), longest)]
        )
        for room in (room for room in narrow if Tile(1, room, longest) in self._needs):
            self._add_first_that_fits(Tile(conversations, room, longest) for conversations in _BATCH_CONVERSATIONS)
        # Tiles go first, since every request runs one. A store runs only for new texts.
        for shape in sorted(self._needs, key=lambda shape: (isinstance(shape, Store), self._need(shape))):
            self._add_first_that_fits([shape._replace(length=self._lengths[0])])

    def _add_first_that_fits(self, shapes: Iterable[Tile | Store]) -> None:
        for shape in shapes:
            if shape not in self._needs and self._need(shape) <= self._free:
                self._needs[shape] = self._need(shape)
                self._free -= self._needs[shape]
                return

    def _need(self, shape: Tile | Store) -> int:
        """The bytes of a shape's session. Each has its own copy of the weights."""
        footprint = self._manifest.gpu_bytes[_graph(shape)]
        if isinstance(shape, Store):
            work = shape.texts * footprint["item"]
        else:
            candidates, pieces = shape.room
            if pieces:  # the footprint is for the usual number
                usual = usual_pieces(candidates, self._manifest.reply_piece, self._lengths[-1])
                candidates = candidates * pieces // usual
            work = shape.conversations * (footprint["conversation"] + candidates * footprint["item"])
        return footprint["weights"] + _HEADROOM * work + int(self._memory * _SLACK_SHARE)

    def _fixed(self, shape: Tile | Store, memory: int) -> FixedGraph:
        if isinstance(shape, Store):
            sizes = {"texts": shape.texts}
        else:
            sizes = {"conversations": shape.conversations, **shape.room._asdict()}
        return FixedGraph(_graph(shape), sizes | {"table_rows": self.table_rows}, memory)


def usual_pieces(candidates: int, piece: int, longest: int) -> int:
    """Pieces enough for so many replies of the usual length, or 0 if the model matches replies whole."""
    return piece and min(_with_blank(candidates * _TOKENS_PER_REPLY / piece), _most_pieces(candidates, piece, longest))


def _most_pieces(candidates: int, piece: int, longest: int) -> int:
    return piece and _with_blank(candidates * math.ceil(longest / piece))


def _with_blank(pieces: float) -> int:
    return 4 * math.ceil((1 + pieces) / 4)  # kernels read four numbers at a time


def _graph(shape: Tile | Store) -> str:
    return f"{'store' if isinstance(shape, Store) else 'tile'}-{shape.length}"
