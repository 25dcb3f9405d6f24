"""Small files that would take minutes or gigabytes are refused, and large or odd ones are read or explained."""

import gzip
import io
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from matcher import InputError
from matcher.data.files import streams
from matcher.data.formats import excel_files


def workbook(edit=lambda sheet: None, rewrite=lambda part: part):
    book, saved, rewritten = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    for row in (["reply"], ["Hello"], ["Bye"]):
        book.active.append(row)
    edit(book.active)
    book.save(saved)
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(rewritten, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, rewrite(old.read(name)))
    return rewritten.getvalue()


def parquet(table):
    pyarrow.parquet.write_table(table, saved := io.BytesIO(), compression="gzip")
    return saved.getvalue()


def test_styled_empty_cells_are_not_read(for_pool, monkeypatch):
    def stretch(sheet):
        for row in range(1, 300):
            sheet[f"XFD{row}"].font = openpyxl.styles.Font(bold=True)

    read = []
    monkeypatch.setattr(excel_files, "_text", lambda value: read.append(value) or value)
    assert len(for_pool(workbook(stretch), "a.xlsx").replies) == 2 and len(read) == 3


STRICT = (b"schemas.openxmlformats.org/officeDocument/2006", b"purl.oclc.org/ooxml/officeDocument")
REFUSED = {
    "one long line": (lambda: gzip.compress(b"a" * 20_000_000), "unpacks to more than 400 times"),
    "many lines": (lambda: gzip.compress(b"\n" * 20_000_000), "unpacks to more than 400 times"),
    "a plain long line": (lambda: b"Hello\n" + b"a" * 10_000_001, "line 2: .*limit of 10,000,000 characters"),
    "wide rows": (lambda: b"reply,id," + b"a," * 100_000, "line 1: .*over the limit of 2,000 columns"),
    "a padded sheet": (lambda: workbook(rewrite=lambda part: part + b" " * 2_000_000), "unpacks to more"),
    "a far column": (lambda: workbook(lambda sheet: sheet.cell(2, 16_000, "x")), "row 2: .*2,000 columns"),
    "a far row": (lambda: workbook(rewrite=lambda part: part.replace(b'r="3"', b'r="2000000000"')), "past Excel's"),
    "a strict workbook": (lambda: workbook(rewrite=lambda part: part.replace(*STRICT)), "Strict Open XML"),
    "one value in every row": (lambda: parquet(pyarrow.table({"reply": ["a" * 50_000] * 500})), "unpacks to more"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_file_past_a_limit_is_refused_with_it(for_pool, kind):
    content, cause = REFUSED[kind]
    with pytest.raises(InputError, match=cause):
        for_pool(content(), "a.txt")


@pytest.mark.parametrize("name", ["a.md", "a.yml", "a.html"])
def test_a_document_that_is_parsed_whole_has_a_limit(for_pool, monkeypatch, name):
    monkeypatch.setattr(streams, "MAX_DOCUMENT", 1000)
    with pytest.raises(InputError, match="limit of 1,000 characters"):
        for_pool("# When?\nAt nine.\n" * 100, name)


def test_json_may_stand_on_one_long_line(for_pool, monkeypatch):
    monkeypatch.setattr(streams, "MAX_LINE", 10)
    assert len(for_pool('["Hello there", "Goodbye"]\n', "a.json").replies) == 2


def test_nanoseconds_inside_messages(for_pool):
    message = pyarrow.struct({"role": pyarrow.string(), "content": pyarrow.string(), "at": pyarrow.timestamp("ns")})
    messages = [[{"role": "user", "content": "Hi", "at": 1_700_000_000_123_456_789}]]
    table = pyarrow.table({"messages": pyarrow.array(messages, pyarrow.list_(message))})
    assert for_pool(parquet(table), "a.parquet").chats[0].turns == ((1, "Hi"),)
