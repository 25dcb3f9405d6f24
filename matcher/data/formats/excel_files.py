"""Excel workbooks. Each visible sheet with a column of messages or replies is a table."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from typing import Any

from matcher.data.fields.cells import cell_text
from matcher.data.files.streams import HEAD_LINES, OpenFile
from matcher.data.tables.table import Row, Table, find_header
from matcher.runtime.errors import InputError

_ZIP, _OLD_WORKBOOK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_EXACT_BELOW = 10**15  # Excel keeps 15 digits


def fits(file: OpenFile) -> bool:
    return file.magic.startswith((_ZIP, _OLD_WORKBOOK))


def read(file: OpenFile) -> Iterator[Table]:
    """The sheets' tables. Raises `InputError` if the file is no .xlsx workbook, or is empty."""
    import openpyxl

    with _opening(file):
        workbook = openpyxl.load_workbook(file.binary(), read_only=True, data_only=True)
    with closing(workbook):
        tables: dict[str, Table] = {}
        others: dict[str, Table] = {}
        for sheet in workbook.worksheets:
            rows = _rows(file, sheet)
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
        file.form = f"Excel ({', '.join(map(repr, tables))})"
        file.tally.notes += [f"left out the sheet {title!r}" for title in others]
        yield from tables.values()


def _rows(file: OpenFile, sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs state a wrong size, and rows beyond it would be lost
    rows = enumerate(sheet.iter_rows(), 1)
    while True:
        with _opening(file):
            batch = list(islice(rows, 1000))
        if not batch:
            return
        for number, row in batch:
            cells = list(map(_text, row))
            while cells and not cells[-1]:  # a style can stretch a row over the whole sheet
                cells.pop()
            if cells:
                yield Row(f"sheet {sheet.title!r}, row {number:,}", cells)


def _text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if cell.data_type == "e":  # such as #N/A, which must not become a reply
        return ""
    if isinstance(cell.value, int | float) and abs(cell.value) >= _EXACT_BELOW:
        return f"{cell.value:.14E}"
    return unescape(cell_text(cell.value)).replace("\r\n", "\n")


@contextmanager
def _opening(file: OpenFile) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and features that it drops
            yield
    except Exception as error:  # the library lets the errors of zip, XML and its own parsers through
        raise InputError(
            f"{file.tally.name} is not a whole .xlsx workbook ({error}); "
            "save it as .xlsx without a password or, if it is an archive, unpack it"
        ) from None
