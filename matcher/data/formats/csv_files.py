"""CSV and TSV files with a header, as spreadsheets and help desks save them."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from matcher.data.files.limits import MAX_COLUMNS
from matcher.data.files.streams import Line, OpenFile
from matcher.data.formats import text_files
from matcher.data.records import is_for_pool
from matcher.data.tables.table import HeaderScore, Row, Table, find_header
from matcher.runtime.errors import InputError

_LONGEST_CELL = 1 << 30
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class _Header(NamedTuple):
    score: HeaderScore
    separator: str
    titles: list[str]
    sample: list[list[str]]
    last_line: int


def fits(file: OpenFile) -> bool:
    """Whether a text file is a table. Sentences have commas too, so the rows must agree with the header."""
    if file.suffix in (".csv", ".tsv"):
        return True
    if file.layout.format not in (None, "md") or text_files.has_labels(file):
        return False
    score, separator, titles, sample, last_line = _find_header(file)
    if not is_for_pool(file.wanted):
        return score.known_names > 0 or len(titles) >= 3
    if len(titles) == 1:
        return score.names_text and score.row_index == 0 and file.suffix not in (".txt", ".qna")
    line = file.head[last_line - file.head[0].number].text.strip()
    rows = [row for row in sample if any(map(str.strip, row))]
    mostly_split = 2 * sum(len(row) > 1 for row in rows) >= len(rows)
    mostly_as_wide = 2 * sum(len(row) == len(titles) for row in rows) > len(rows)
    is_sentence = line.endswith((".", "!", "?"))
    if separator == "\t" or not re.search(rf"[{separator}]\s", line):  # as a program writes, and a person does not
        has_header = score.names_text and mostly_split and (score.known_names > 1 or not is_sentence)
        are_names = all(re.fullmatch(r"[A-Za-z_]+", title) for title in titles)
        return has_header or (mostly_as_wide and (len(titles) > 2 or are_names))
    if score.known_names > 1:
        return mostly_split and not is_sentence
    one_word_each = all(len(title.split()) == 1 for title in titles)
    return score.names_text and one_word_each and not is_sentence and len(rows) > 1 and mostly_as_wide


def is_markdown_table(file: OpenFile) -> bool:
    """Whether the file starts with a table of replies between bars."""
    header = _find_header(file)
    return header.separator == "|" and header.score.names_text and header.score.several_titles


def read(file: OpenFile) -> Iterator[Table]:
    """The one table in the file."""
    header = _find_header(file)
    file.tally.form = "TSV" if header.separator == "\t" else "CSV"
    place = f"line {header.last_line:,}"
    try:
        file.check_text(*header.titles)
    except InputError as error:
        file.tally.fail(place, error)
    body = (line for line in file.lines() if line.number > header.last_line)
    yield Table(file, place, header.titles, header.sample, _split(file, body, header))


def _find_header(file: OpenFile) -> _Header:
    # The module's own limit is less than an exported reply's questions may come to.
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    lines = [line.text for line in file.head]
    blank = file.head[0].number - 1
    headers = []
    for separator in ",;\t|":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows, ends = zip(*((row[: MAX_COLUMNS + 1], blank + reader.line_num) for row in reader), strict=True)
        score = find_header(file, rows)
        index = score.row_index
        headers.append(_Header(score, separator, rows[index], list(rows[index + 1 :]), ends[index]))
    return max(headers, key=lambda header: (header.score, len(header.titles)))


def _split(file: OpenFile, body: Iterable[Line], header: _Header) -> Iterator[Row]:
    if header.separator == "\t":
        # Most TSV has no quoting, so where every line is a whole row, a bare quote is text.
        body = list(body)
        if all(line.text.count("\t") == len(header.titles) - 1 for line in body if line.text.strip()):
            return (Row(line.place, list(map(_unquote, line.text.rstrip("\n").split("\t")))) for line in body)
    return _split_quoted(file, iter(body), header.separator)


def _split_quoted(file: OpenFile, lines: Iterator[Line], separator: str) -> Iterator[Row]:
    taken: list[Line] = []  # for the row that is being read
    pushed_back: deque[Line] = deque()

    def take() -> str | None:
        line = pushed_back.popleft() if pushed_back else next(lines, None)
        if line:
            taken.append(line)
        return line.text if line else None

    while True:
        try:
            for cells in csv.reader(iter(take, None), delimiter=separator, strict=True, skipinitialspace=True):
                yield Row(taken[0].place, cells)
                taken.clear()
            return
        except csv.Error as error:
            file.tally.reject(taken[0].place, f"broken CSV ({error}); check the quotes in that row")
            pushed_back.extendleft(reversed(taken[1:]))  # a quote that is never closed swallows good rows
            taken.clear()


def _unquote(cell: str) -> str:
    quoted = _QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
