"""Values with types, from JSON, Excel or Parquet, as the text that a CSV file would hold."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, time, timedelta
from itertools import chain, islice
from typing import Any

from matcher.data.files import HEAD_LINES, OpenFile
from matcher.data.tables import Row, Table

_EXACT_BELOW = 2**53


def cell_text(value: object) -> str:
    """A value as text. A number that has lost digits is written as a spreadsheet shows it, so that it is noticed."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if value != value:
            return ""
        case float() if value.is_integer():
            return str(int(value)) if abs(value) < _EXACT_BELOW else f"{value:.15E}"
        case datetime() if value.time() == time() and not value.tzinfo:
            return str(value.date())
        case timedelta():
            return str(value.total_seconds() / 86_400)
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str) if value else ""
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)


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
