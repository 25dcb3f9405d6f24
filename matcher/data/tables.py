"""CSV and TSV files with a header, as spreadsheets and help desks save them."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from matcher.runtime.errors import InputError

HEAD_LINES = 30  # a title and notes may stand above the header
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    titles: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return [column_name(title) for title in self.titles]

    def find(self, names: Iterable[str]) -> int | None:
        """The column with the earliest of these names."""
        own = self.names
        for name in map(column_name, names):
            if own.count(name) > 1:
                raise InputError(f"two columns are called {self.titles[own.index(name)]!r}; rename one")
            if name in own:
                return own.index(name)
        return None


def column_name(title: str) -> str:
    """`Conversation ID`, `conversation_id` and `conversationId` are one name, and a (note) is no part of it."""
    return re.sub(r"\(.*?\)|[\W_]", "", title).lower()


def find_header(head: Sequence[str], fits: Callable[[Header], bool]) -> Header | None:
    for number, line in enumerate(head, 1):
        if len(line) > csv.field_size_limit():
            continue
        for separator in sorted(",;\t|", key=line.count, reverse=True):
            header = Header(
                number, separator, tuple(next(csv.reader([line], delimiter=separator, skipinitialspace=True), ()))
            )
            if fits(header):
                return header
    return None


def read_rows(path: Path, lines: Iterable[str], header: Header) -> Iterator[tuple[str, list[str]]]:
    """Each row below the header with its place, as wide as the header. Empty rows and repeated headers are skipped."""
    body = (line for number, line in enumerate(lines, 1) if number > header.line)
    width, names = len(header.titles), header.names
    for number, cells in _split(path, body, header):
        cells = [cell.strip() for cell in cells]
        if not any(cells) or (column_name(cells[0]) == names[0] and list(map(column_name, cells)) == names):
            continue
        if any(cells[width:]):
            raise InputError(
                f"{path}, line {number:,}: the row has {len(cells)} cells but the header has {width}; "
                f'put text that holds {header.separator!r} between "quotes"'
            )
        yield f"line {number:,}", cells[:width] + [""] * (width - len(cells))


def _split(path: Path, body: Iterable[str], header: Header) -> Iterator[tuple[int, list[str]]]:
    if header.separator == "\t":
        # Most TSV has no quoting, so where every line is a whole row, a bare quote is text.
        body = list(body)
        if all(line.count("\t") == len(header.titles) - 1 for line in body if line.strip()):
            for number, line in enumerate(body, header.line + 1):
                yield number, [_unquote(cell) for cell in line.rstrip("\n").split("\t")]
            return
    reader = csv.reader(body, delimiter=header.separator, strict=True, skipinitialspace=True)
    number = header.line + 1
    try:
        for cells in reader:
            yield number, cells
            number = header.line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number:,}: broken CSV ({error}); check the quotes in that row") from None


def _unquote(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
