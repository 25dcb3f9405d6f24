"""A file, standard input or a pipe, as bytes and as lines."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from matcher.data.files.tally import Tally
from matcher.data.layout import Layout
from matcher.runtime.errors import InputError

STANDARD_INPUT = Path("-")
HEAD_LINES = 100  # a format is detected from this many lines or rows
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")


class Line(NamedTuple):
    number: int
    text: str

    @property
    def place(self) -> str:
        return f"line {self.number:,}"


class OpenFile:
    """One pass over a file. A reader may look at its start, and then takes either its `lines()` or its `binary()`.

    Attributes:
        suffix: The ending of the file's name in lower case, without any ".gz".
        magic: The first bytes.
        wanted: The kinds of item that the caller takes. They decide how an ambiguous file is read.
        form: The name of the detected format, set by its reader.
    """

    def __init__(self, stream: Any, suffix: str, layout: Layout, wanted: tuple[type, ...], tally: Tally) -> None:
        self.suffix, self.layout, self.wanted, self.tally = suffix, layout, wanted, tally
        self.magic: bytes = stream.peek(8)[:8]
        self.form = ""
        self._stream = stream
        self._buffered: list[Line] = []

    @cached_property
    def first_line(self) -> str:
        """The first line that is not blank. No more is read, so that a pipe can be answered line by line."""
        for line in self._unread:
            self._buffered.append(line)
            if line.text.strip():
                return line.text
        raise InputError(f"{self.tally.name} is empty")

    @cached_property
    def head(self) -> list[Line]:
        """The lines up to the first that is not blank, and `HEAD_LINES` more."""
        if self.first_line:
            self._buffered += islice(self._unread, HEAD_LINES)
        return self._buffered

    def lines(self) -> Iterator[Line]:
        """All lines, each ending in at most a line feed."""
        return chain(self._buffered, self._unread)

    def binary(self) -> IO[bytes]:
        """All bytes, in a stream that can seek."""
        return self._stream if self._stream.seekable() else io.BytesIO(self._stream.read())

    def check_text(self, *texts: str) -> None:
        """Raise `InputError` for a row with bytes that are not text. Only `--skip-bad-rows` lets those get so far."""
        if self.layout.skip_bad_rows and any(map(_NOT_TEXT.search, texts)):
            raise InputError(_not_text(self.layout))

    @cached_property
    def _unread(self) -> Iterator[Line]:
        # Escaping bad bytes, not failing on them, lets the error name the line.
        text = io.TextIOWrapper(self._stream, self.layout.encoding or "utf-8", "surrogateescape")
        for number, line in enumerate(text, 1):
            if _NOT_TEXT.search(line) and (number == 1 or not self.layout.skip_bad_rows):
                self.tally.fail(f"line {number:,}", _not_text(self.layout))
            yield Line(number, line.removeprefix("\ufeff"))  # files that were joined each have a byte-order mark


class DataFile:
    """A file that is read in passes, one after another.

    Args:
        path: The file, or `STANDARD_INPUT`.
        layout: The user's options for reading it.
        once: Whether there is only one pass. A pipe is then read as it comes, and not first saved to a temporary file.
    """

    def __init__(self, path: Path, layout: Layout, once: bool = False) -> None:
        self.path, self.layout, self.once = path, layout, once
        self.name = "standard input" if path == STANDARD_INPUT else str(path)
        self.reported = False
        self.bad_rows = 0  # that a pass has skipped and named
        self._saved: IO[bytes] | None = None

    @contextmanager
    def open(self, wanted: tuple[type, ...]) -> Iterator[OpenFile]:
        """Start a pass. Gzip is decompressed. Raises `InputError` if the bytes cannot be read."""
        suffix = Path(self.path.name.lower().removesuffix(".gz")).suffix
        tally = Tally(self.name, self.layout.skip_bad_rows, self.bad_rows)
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self._open_bytes())
                if stream.peek(2).startswith(b"\x1f\x8b"):
                    stream = stack.enter_context(gzip.open(stream))
                yield OpenFile(stream, suffix, self.layout, wanted, tally)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is not a whole gzip file ({error}); copy or compress it again") from None
        except UnicodeError:
            raise InputError(f"{self.name}: {_not_text(self.layout)}") from None
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None
        finally:
            self.bad_rows = tally.warned

    def _open_bytes(self) -> Any:
        if self._saved is None:
            stream: Any = sys.stdin.buffer if self.path == STANDARD_INPUT else self.path.open("rb")
            if self.once or (self.path != STANDARD_INPUT and self.path.is_file()):
                return stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            self._saved = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._saved.close)
            with stream, open(self._saved.fileno(), "wb", closefd=False) as copy:
                shutil.copyfileobj(stream, copy)
        self._saved.seek(0)
        return open(self._saved.fileno(), "rb", closefd=False)


def _not_text(layout: Layout) -> str:
    return (
        f"this is not {layout.encoding or 'UTF-8'} text, or holds a NUL byte; save the file as UTF-8, or name its "
        "encoding, such as Excel's --encoding windows-1252 or --encoding utf-16"
    )
