"""Excel workbooks. Each visible sheet with a column of messages or replies is a table."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

from matcher.data.fields.cells import cell_text
from matcher.data.files.limits import MAX_COLUMNS, check_unpacked
from matcher.data.files.streams import HEAD_LINES, OpenFile
from matcher.data.tables.table import Row, Table, find_header
from matcher.runtime.errors import InputError

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_EXACT_BELOW = 10**15  # Excel keeps 15 digits
_LAST_ROW = 1_048_576
_ERROR = re.compile(r"#(N/A|GETTING_DATA|[A-Z]+(/0)?[!?])")  # what a failed formula shows must not become a reply
_STRICT = b"purl.oclc.org/ooxml"


def fits(file: OpenFile) -> bool:
    return file.magic.startswith((_ZIP, _OLD_WORKBOOK))


def read(file: OpenFile) -> Iterator[Table]:
    """The sheets' tables. Raises `InputError` if the file is no .xlsx workbook, or is empty."""
    import openpyxl

    stream = file.binary()
    size = stream.seek(0, io.SEEK_END)
    with _opening(file), zipfile.ZipFile(stream) as archive:
        check_unpacked(file.tally.name, sum(part.file_size for part in archive.infolist()), size)
        if _STRICT in archive.read("_rels/.rels"):
            file.tally.fail("", 'this is a Strict Open XML workbook; save it as an "Excel Workbook (.xlsx)" or as CSV')
        workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True)
    with closing(workbook):
        tables: dict[str, Table] = {}
        others: dict[str, Table] = {}
        for sheet in workbook.worksheets:
            rows = _rows(file, sheet, size)
            head = list(islice(rows, HEAD_LINES))
            if head:
                cells = [row.cells for row in head]
                score = find_header(file, cells)
                header, below = head[score.row_index], score.row_index + 1
                titles = [*header.cells, *[""] * (max(map(len, cells)) - len(header.cells))]
                table = Table(file, header.place, titles, cells[below:], chain(head[below:], rows))
                (tables if score.names_text and sheet.sheet_state == "visible" else others)[sheet.title] = table
        if not tables:
            visible = [title for title in others if workbook[title].sheet_state == "visible"]
            if not visible:
                raise InputError(f"{file.tally.name} is empty")
            tables[visible[0]] = others.pop(visible[0])  # whose reader says what it lacks
        file.tally.form = f"Excel ({', '.join(map(repr, tables))})"
        file.tally.notes += [f"left out the sheet {title!r}" for title in others]
        yield from tables.values()


def _rows(file: OpenFile, sheet: Any, file_size: int) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a wrong size, and rows beyond it would be lost
    rows, characters = enumerate(sheet.iter_rows(values_only=True), 1), 0
    while True:
        with _opening(file):
            batch = list(islice(rows, 100))
        if not batch:
            return
        if batch[-1][0] > _LAST_ROW:
            file.tally.fail(f"sheet {sheet.title!r}", f"there is a row past Excel's last, {_LAST_ROW:,}")
        for number, values in filter(lambda pair: pair[1], batch):
            place, beyond = f"sheet {sheet.title!r}, row {number:,}", values[MAX_COLUMNS:]
            if any(beyond):
                file.tally.fail(place, f"there are cells past the limit of {MAX_COLUMNS:,} columns; remove them")
            # A style can stretch a row over the whole sheet.
            width = next((end for end in range(len(values) - len(beyond), 0, -1) if values[end - 1] is not None), 0)
            cells = list(map(_text, values[:width]))
            while cells and not cells[-1]:
                cells.pop()
            characters += sum(map(len, cells))  # a long text is stored once, however many cells show it
            check_unpacked(file.tally.name, characters, file_size)
            if cells:
                yield Row(place, cells)


def _text(value: Any) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, int | float) and abs(value) >= _EXACT_BELOW:
        return f"{value:.14E}"
    text = cell_text(value)
    return "" if _ERROR.fullmatch(text) else unescape(text).replace("\r\n", "\n")


@contextmanager
def _opening(file: OpenFile) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and features that it drops
            yield
    except InputError:
        raise
    except Exception as error:  # the library lets the errors of zip, XML and its own parsers through
        raise InputError(
            f"{file.tally.name} is not a whole .xlsx workbook ({error}); "
            "save it as .xlsx without a password or, if it is an archive, unpack it"
        ) from None
