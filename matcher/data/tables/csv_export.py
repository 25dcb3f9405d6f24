"""A pool's replies, written as CSV."""

import csv
import json
import re
from collections.abc import Iterable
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
        cells = [entry.id, entry.text, _lines(entry.questions), json.dumps(entry.metadata, ensure_ascii=False)]
        cells += [str(entry.count), *(_lines(getattr(entry, name)) for name in extras)]
        writer.writerow(f"'{cell}" if FORMULA.match(cell) else cell for cell in cells)


def _lines(texts: Iterable[str]) -> str:
    return "\n".join(" ".join(text.split()) for text in texts)
