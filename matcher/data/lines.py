"""A file's lines, and errors that say where they are."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from matcher.runtime.errors import InputError

STANDARD_INPUT = Path("-")
_NOT_TEXT = re.compile("[\x00\udc80-\udcff]")


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped or not, each ending in at most a line feed."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        # Escaping bad bytes, not failing on them, lets the error name the line.
        with io.TextIOWrapper(
            sys.stdin.buffer if path == STANDARD_INPUT else opener(path, "rb"), "utf-8-sig", "surrogateescape"
        ) as file:
            for number, line in enumerate(file, 1):
                if _NOT_TEXT.search(line):
                    raise InputError(
                        f"{path}, line {number:,}: this is not UTF-8 text, or holds a NUL byte; "
                        'save the file as UTF-8 (in a spreadsheet, "CSV UTF-8")'
                    )
                yield line
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}); copy or compress it again") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


@contextmanager
def located(path: Path | str, place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}, {place}: {error}") from None
