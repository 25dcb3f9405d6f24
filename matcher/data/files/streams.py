"""A file, standard input or a pipe, as bytes and as lines."""

import gzip
import io
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from matcher.data.files.limits import MAX_DOCUMENT, MAX_DOCUMENT_LINES, MAX_JSON_LINE, MAX_LINE, gunzipped
from matcher.data.files.tally import ChoiceNeededError, Tally
from matcher.data.layout import Layout
from matcher.runtime.errors import InputError

STANDARD_INPUT = Path("-")
HEAD_LINES = 100  # a format is detected from this many lines or rows
YAML_SUFFIXES = (".yml", ".yaml")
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
        suffix, companions: As its `DataFile` has them.
        magic: The first bytes.
        wanted: The kinds of item that the caller takes. They decide how an ambiguous file is read.
    """

    def __init__(self, stream: Any, data: "DataFile", wanted: tuple[type, ...]) -> None:
        self.suffix, self.companions, self.layout, self.tally = data.suffix, data.companions, data.layout, data.tally
        self.wanted = wanted
        self.magic: bytes = stream.peek(8)[:8]
        self._stream = stream
        self._buffered: list[Line] = []

    @cached_property
    def first_line(self) -> str:
        """The first line that is not blank. No more is read, so that a pipe can be answered line by line."""
        for line in self._unread:
            if line.text.strip():
                self._buffered.append(line)
                return line.text
        raise InputError(f"{self.tally.name} is empty")

    @cached_property
    def head(self) -> list[Line]:
        """The first line that is not blank, and `HEAD_LINES` more."""
        if self.first_line:
            self._buffered += islice(self._unread, HEAD_LINES)
        return self._buffered

    def lines(self) -> Iterator[Line]:
        """All lines from the first that is not blank, each ending in at most a line feed."""
        return chain(self._buffered, self._unread)

    def document(self) -> str:
        """All of the text, in which lines keep their numbers. Raises `InputError` if it is over the limit."""
        text = io.StringIO()
        text.write("\n" * (self.head[0].number - 1))
        for line in self.lines():
            text.write(line.text)
            if text.tell() > MAX_DOCUMENT or line.number > MAX_DOCUMENT_LINES:
                limits = f"{MAX_DOCUMENT:,} characters or {MAX_DOCUMENT_LINES:,} lines"
                self.tally.fail("", f"this is over the limit of {limits}; split the file")
            if _NOT_TEXT.search(line.text):
                self.tally.fail(line.place, _not_text(self.layout))
        return text.getvalue()

    def binary(self) -> IO[bytes]:
        """All bytes, in a stream that can seek."""
        return self._stream if self._stream.seekable() else io.BytesIO(self._stream.read())

    def check_text(self, *texts: str) -> None:
        """Raise `InputError` for a row with bytes that are not text. Only `--skip-bad-rows` lets those get so far."""
        if self.layout.skip_bad_rows and any(map(_NOT_TEXT.search, texts)):
            raise _not_text(self.layout)

    @cached_property
    def _unread(self) -> Iterator[Line]:
        # Escaping bad bytes, not failing on them, lets the error name the line.
        text = io.TextIOWrapper(self._stream, self.layout.encoding or "utf-8", "surrogateescape")
        for number in count(1):
            line = text.readline(MAX_LINE + 1)
            if not line:
                return
            if len(line) > MAX_LINE:
                is_json = line.lstrip("\ufeff \t").startswith(('{"', "[{", '["', "[["))
                limit = MAX_JSON_LINE if is_json else MAX_LINE
                line += "" if line.endswith("\n") else text.readline(limit + 1 - len(line))
                if len(line) > limit:
                    self.tally.fail(f"line {number:,}", f"this line is over the limit of {limit:,} characters")
            if _NOT_TEXT.search(line) and (number == 1 or not self.layout.skip_bad_rows):
                self.tally.fail(f"line {number:,}", _not_text(self.layout))
            yield Line(number, line.removeprefix("\ufeff"))  # files that were joined each have a byte-order mark


class DataFile:
    """A file that is read in passes, one after another.

    Args:
        path: The file, or `STANDARD_INPUT`.
        layout: The user's options for reading it.
        once: Whether there is only one pass. A pipe is then read as it comes, and not first saved to a temporary file.
        upload: The name of an uploaded file. Nothing of it is logged, since its sender is shown the tally.

    Attributes:
        suffix: The ending of the file's name in lower case, without any ".gz"; or that of the format that was named.
        companions: Files that are read as parts of this one, as Rasa's are.
        tally: Of the latest pass.
    """

    def __init__(self, path: Path, layout: Layout, once: bool = False, upload: str | None = None) -> None:
        self.path, self.layout, self.once = path, layout, once
        self.name = upload or ("standard input" if path == STANDARD_INPUT else str(path))
        self.reported = self._is_quiet = upload is not None
        own_suffix = Path((upload or path.name).lower().removesuffix(".gz")).suffix
        self.suffix = f".{layout.format}" if layout.format else own_suffix
        self.companions: Sequence[DataFile] = ()
        self.tally = Tally(self.name)
        self._saved: IO[bytes] | None = None

    @contextmanager
    def open(self, wanted: tuple[type, ...]) -> Iterator[OpenFile]:
        """Start a pass. Gzip is decompressed. Raises `InputError` if the bytes cannot be read."""
        self.tally = Tally(self.name, self.layout.skip_bad_rows, self.tally.warned, self._is_quiet)
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self._open_bytes())
                if stream.peek(2).startswith(b"\x1f\x8b"):
                    stream = stack.enter_context(gunzipped(stream, self.name))
                yield OpenFile(stream, self, wanted)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{self.name} is not a whole gzip file ({error}); copy or compress it again") from None
        except UnicodeError:
            self.tally.fail("", _not_text(self.layout))
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None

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


def _not_text(layout: Layout) -> InputError:
    return ChoiceNeededError(
        f"this is not {layout.encoding or 'UTF-8'} text, or holds a NUL byte",
        "save the file as UTF-8, or name its encoding, such as Excel's --encoding windows-1252 or --encoding utf-16",
        "encoding",
    )
