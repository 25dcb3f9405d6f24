"""A pool's replies, written as CSV."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TextIO

from matcher.runtime.results import PoolEntry

# An export starts with these columns, and its cells are read just as they stand.
EXPORT_COLUMNS = ("id", "text", "questions", "metadata", "count")
# A spreadsheet runs a cell that starts like this. An apostrophe before it keeps it text.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_csv(entries: Iterable[PoolEntry], file: TextIO) -> None:
    """Write replies as a table that `read_replies` reads back, and in which a spreadsheet runs nothing."""
    entries, writer = list(entries), csv.writer(file)
    extras = [name for name in ("counterexamples", "blanks") if any(getattr(entry, name) for entry in entries)]
    writer.writerow([*EXPORT_COLUMNS, *extras])
    for entry in entries:
        cells = [entry.id, entry.text, _texts_cell(entry.questions), json.dumps(entry.metadata, ensure_ascii=False)]
        cells += [str(entry.count), *(_texts_cell(getattr(entry, name)) for name in extras)]
        writer.writerow(f"'{cell}" if FORMULA.match(cell) else cell for cell in cells)


def read_texts_cell(cell: str, is_exported: bool = False) -> list[str]:
    """A JSON list, or else a text on each line. Outside an export, " | " parts texts too."""
    if cell.startswith('["'):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
    return [text.strip() for text in re.split("\n" if is_exported else r"\n| \| ", cell)]


def _texts_cell(texts: Sequence[str]) -> str:
    """A text on each line, unless that would not be read back as the same texts."""
    lines = "\n".join(texts)
    is_exact = "\r" not in lines and read_texts_cell(lines) == list(texts)
    return lines if is_exact or not texts else json.dumps(texts, ensure_ascii=False)
