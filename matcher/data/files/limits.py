"""How much a file may hold, so that a small one cannot take minutes or gigabytes."""

import gzip
import io
from typing import Any

from matcher.runtime.errors import InputError

MAX_LINE = 10_000_000  # characters
MAX_JSON_LINE = 1_000_000_000  # a whole export may stand on one
MAX_DOCUMENT = 20_000_000  # characters of Markdown, YAML or HTML, which are parsed whole
MAX_DOCUMENT_LINES = 500_000
MAX_COLUMNS = 2000
# Chat logs unpack to 5 to 30 times their size, and the research benchmarks' repeated contexts to 50.
_MAX_RATIO = 400
_ALWAYS_UNPACKED = 4_000_000  # bytes
_PACKED_BLOCK = 4096


def check_unpacked(name: str, unpacked: int, packed: int) -> None:
    """Raise `InputError` if so many packed bytes have come to far more than real data does."""
    if unpacked > max(_ALWAYS_UNPACKED, _MAX_RATIO * packed):
        raise InputError(
            f"{name} unpacks to more than {_MAX_RATIO} times its size, which is the limit; "
            "if it is real data, save it as plain CSV or JSON"
        )


def gunzipped(stream: Any, name: str) -> io.BufferedReader:
    """A gzip stream's content. It is unpacked well ahead of its reader, so that a refusal comes before any work."""
    return io.BufferedReader(_Unpacked(stream, name))


class _Packed:
    """Gives gzip a little at a time, so that `taken` is what it has really used."""

    def __init__(self, stream: Any) -> None:
        self._stream, self.taken = stream, 0

    def read(self, size: int) -> bytes:
        block = self._stream.read(min(size, _PACKED_BLOCK))
        self.taken += len(block)
        return block


class _Unpacked(io.RawIOBase):
    def __init__(self, stream: Any, name: str) -> None:
        packed: Any = _Packed(stream)
        self._packed, self._gzip, self._name = packed, gzip.GzipFile(fileobj=packed, mode="rb"), name
        self._ahead, self._given = io.BytesIO(), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._ahead.readinto(buffer)
        if not count:
            block = self._gzip.read(_ALWAYS_UNPACKED + 1)
            self._given += len(block)
            check_unpacked(self._name, self._given, self._packed.taken)
            self._ahead = io.BytesIO(block)
            count = self._ahead.readinto(buffer)
        return count
