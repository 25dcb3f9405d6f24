"""Rows below a header, whichever kind of file they come from."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from statistics import mode
from typing import Any, NamedTuple, NoReturn

from matcher.data.fields.cells import cell_text, exact_id
from matcher.data.fields.columns import COLUMN_NAMES, column_name
from matcher.data.files.limits import MAX_COLUMNS
from matcher.data.files.streams import HEAD_LINES, OpenFile
from matcher.data.files.tally import ChoiceNeededError
from matcher.runtime.errors import InputError
from matcher.runtime.text.notes import can_mark_private, marks_private

_HEADER_ROWS = 30  # a title and notes may stand above the header
_SENTENCE = re.compile(r"(\S+\s+){2,}\S+[.!]|.*[。！]", re.DOTALL)
_NO_ROW = re.compile(r"|```|:?---[-:]*---:?")  # the last two are Markdown's
_KNOWN = {name for names in COLUMN_NAMES.values() for name in names}
_WHOLE = re.compile(r"\d+\.0")


class Row(NamedTuple):
    """`values` are the cells before they became text, in a format that has types."""

    place: str
    cells: Sequence[str]
    values: Sequence[Any] = ()
    missing: int = 0  # cells that the row lacked, and that were filled in as empty


@dataclass
class Table:
    """A header at `place`, the cells of the first rows below it as a `sample`, and the `body` of all rows."""

    file: OpenFile
    place: str
    titles: Sequence[str]
    sample: Sequence[Sequence[str]]
    body: Iterable[Row]

    def __post_init__(self) -> None:
        if len(self.titles) > MAX_COLUMNS:
            self.fail(f"this is over the limit of {MAX_COLUMNS:,} columns; remove some")
        self.file.tally.columns = {title.strip(): "" for title in self.titles if title.strip()}

    @cached_property
    def names(self) -> list[str]:
        return [column_name(title) for title in self.titles]

    def find(self, kind: str, names: Iterable[str] | None = None) -> int | None:
        """The column that the user named for this kind, or else the one with the earliest of the usual names."""
        given = self.file.layout.columns.get(kind)
        if given is None:
            return self.find_name(COLUMN_NAMES[kind] if names is None else names)
        return self.find_name([column_name(given)]) if given else None

    def find_name(self, names: Iterable[str]) -> int | None:
        """The column with the earliest of these names."""
        for name in names:
            if self.names.count(name) > 1:
                self.fail(f"two columns are called {self.titles[self.names.index(name)]!r}; rename one")
            if name in self.names:
                return self.names.index(name)
        return None

    def tenant_columns(self) -> dict[str, int]:
        """By the tenant key that each one's title spells."""
        found = {key: self.find_name([column_name(key)]) for key in self.file.layout.tenant_keys}
        return {key: column for key, column in found.items() if column is not None}

    def is_given(self, kind: str) -> bool:
        """Whether the user named a column of this table for this kind."""
        return self.find(kind, ()) is not None

    def check_given(self, *kinds: str) -> None:
        """Raise `InputError` if the user named a column for one of these kinds, and the table lacks it."""
        for kind in kinds:
            if self.file.layout.columns.get(kind) and not self.is_given(kind):
                self.fail_missing_column(kind)

    def fail_missing_column(self, kind: str, cause: str = "", advice: str = "") -> NoReturn:
        """Raise the `InputError` that asks for a column."""
        titles = ", ".join(title.strip()[:30] for title in self.titles[:20])
        if any(title.rstrip().endswith(tuple("?？.!。")) for title in self.titles) and _KNOWN.isdisjoint(self.names):
            self.fail(
                f"the header is missing above {titles}; add a first row that names the columns, such as question,answer"
            )
        if _KNOWN.isdisjoint(self.names) and not self.file.layout.columns:
            advice += ", or add a header if that is missing"
        cause = f"{cause or f'found no {kind} column'} among {titles}"
        self.fail(ChoiceNeededError(cause, f"name it with --column {kind}=NAME{advice}", "columns", kind))

    def report_columns(self, kinds: Iterable[tuple[int | None, str]]) -> None:
        """Note in the tally what each column is read as."""
        self.file.tally.columns |= {self.titles[column].strip(): kind for column, kind in kinds if column is not None}

    def fail(self, cause: object) -> NoReturn:
        """Raise an `InputError` about the header."""
        self.file.tally.fail(self.place, cause)

    def sampled(self, column: int) -> list[str]:
        """A column's first cells that are not empty."""
        cells = (row[column].strip() for row in self.sample if column < len(row))
        return [cell for cell in cells if cell and cell != self.titles[column].strip()]

    def rows(self) -> Iterator[Row]:
        """Each row, counted, and as wide as the header. Empty rows, rules, fences and repeated headers are not rows."""
        width, tally = len(self.titles), self.file.tally
        for row in self.body:
            cells = [cell.strip() for cell in row.cells]
            if _NO_ROW.fullmatch("".join(cells)) or self._repeats_header(cells):
                continue
            with tally.row(row.place):
                self.file.check_text(*cells)
                if _is_total(cells):
                    tally.skipped["of totals"] += 1
                    continue
                if any(cells[width:]):
                    raise InputError(
                        f"the row has {len(cells)} cells but the header has {width}; "
                        'put text that holds the separator between "quotes", or give each column a title'
                    )
                missing = max(0, width - len(cells))
                yield Row(row.place, cells[:width] + [""] * missing, row.values, missing)

    def is_private(self, row: Row) -> bool:
        """Whether a row is marked as an internal note. Raises `InputError` if its mark is unclear."""
        return any(marks_private(self.titles[column], row.cells[column]) for column in self._privacy_columns)

    def read_id(self, row: Row, column: int) -> str:
        """A cell that holds an id. Raises `InputError` if a spreadsheet has rounded it."""
        cell = exact_id(row.cells[column], self.titles[column].strip())
        return cell.removesuffix(".0") if column in self._whole_number_columns else cell

    @cached_property
    def _privacy_columns(self) -> list[int]:
        self.check_given("private")
        if self.file.layout.columns.get("private") == "":
            return []
        given = self.find("private")
        return [column for column, title in enumerate(self.titles) if column == given or can_mark_private(title)]

    @cached_property
    def _whole_number_columns(self) -> set[int]:
        """A data frame writes 12 as 12.0 in a column that has gaps."""
        columns = range(len(self.titles))
        return {column for column in columns if all(map(_WHOLE.fullmatch, self.sampled(column) or [""]))}

    def _repeats_header(self, cells: list[str]) -> bool:
        # Comparing lengths first rules out most rows cheaply.
        if abs(len(cells[0]) - len(self.titles[0])) > 3 or column_name(cells[0]) != self.names[0]:
            return False
        return list(map(column_name, cells)) == self.names


def table_of_records(file: OpenFile, place: str, keys: Sequence[str], records: Iterable[tuple[str, Any]]) -> Table:
    """A table with a column for each key, from records and their places."""

    def rows() -> Iterator[Row]:
        for record_place, record in records:
            if isinstance(record, Mapping) and "messages" not in record:
                values = [record.get(key) for key in keys]
                yield Row(record_place, list(map(cell_text, values)), values)
            else:
                file.tally.reject(record_place, "this is not a row like the first; give it a file of its own")

    body = rows()
    head = list(islice(body, HEAD_LINES))
    return Table(file, place, keys, [row.cells for row in head], chain(head, body))


class HeaderScore(NamedTuple):
    """How much a row looks like a table's header. Scores compare as tuples, and the greater wins."""

    names_text: bool  # it names the column of the messages or replies
    no_sentence: bool
    known_names: int  # at most 2, so that a row of data cannot outdo the header above it
    several_titles: bool
    covers_rows: bool
    height: int  # 0 for the first row, -1 for the second…

    @property
    def row_index(self) -> int:
        return -self.height


def find_header(file: OpenFile, head: Sequence[Sequence[str]]) -> HeaderScore:
    """Of a file's first rows, the one that is most like a header."""
    given = {kind: column_name(title) for kind, title in file.layout.columns.items() if title}
    known = {*given.values(), *_KNOWN}
    texts = {*COLUMN_NAMES["text"], *COLUMN_NAMES["reply"], *COLUMN_NAMES["question"], "context"}
    texts |= {given[kind] for kind in ("text", "reply", "question") if kind in given}
    widths = [sum(bool(cell.strip()) for cell in row) for row in head]
    scores = []
    for index, titles in enumerate(head[:_HEADER_ROWS]):
        names = list(map(column_name, titles))
        known_names = sum(name in known or (name == "a" and "q" in names) for name in names)
        columns = [column for column, name in enumerate(names) if name in texts]
        # A row of data may hold a word such as "text". Then an equally wide row is above it, or the word comes again.
        if 1 < widths[index] <= max(widths[:index], default=0) and (
            known_names < 2 or _repeats_below(titles, columns, head)
        ):
            continue
        usual_width = mode([width for width in widths[index + 1 :] if width] or [0])
        no_sentence = not known_names or not any(_SENTENCE.fullmatch(title.strip()[-200:]) for title in titles)
        several, covers = widths[index] > 1, widths[index] >= max(usual_width, 1)
        scores.append(HeaderScore(bool(columns), no_sentence, min(known_names, 2), several, covers, -index))
    return max(scores)


def _is_total(cells: list[str]) -> bool:
    """Whether a row is the one of sums that a spreadsheet adds."""
    if cells[0].lower() not in ("total", "total:", "totals", "grand total"):
        return False
    return bool(re.fullmatch(r"[-\d.,]+", "".join(cells[1:])))


def _repeats_below(titles: Sequence[str], columns: list[int], rows: Sequence[Sequence[str]]) -> bool:
    return any(row != titles and titles[column] in row[column : column + 1] for row in rows for column in columns)
