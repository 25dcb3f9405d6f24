"""`matcher pool export`."""

import gzip
import io
import json
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, TextIO

from typer import Option

from matcher.cli.options import PoolArgument, Where
from matcher.data.tables.csv_export import EXPORT_COLUMNS, write_csv
from matcher.runtime.errors import InputError
from matcher.runtime.outputs import Kind, check_output, open_output
from matcher.runtime.pool.edit import exports
from matcher.runtime.pool.scope import parse_where
from matcher.runtime.pool.store import open_store

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".parquet")
# How each format's first line begins.
_STARTS = {
    "csv": re.compile(",".join(EXPORT_COLUMNS)),
    "jsonl": re.compile(r'\{"(id": .*"min_chats|waiting|chat": .*"digest|model|erased)": '),
    "feedback": re.compile(r'\{"messages": .*"candidates": .*"labels": '),
}
_DATA = re.compile(r"[,;\t{\0\ufffd]")  # a table's separator, JSON, or what is no text
_LONGEST_LINE = 2**24


def export(
    location: PoolArgument,
    out: Annotated[Path | None, Option(metavar="FILE", help="[default: standard output]")] = None,
    format: Annotated[
        str | None,
        Option(help="jsonl, which has all but the history; csv; or feedback, for `train`  [default: by FILE's name]"),
    ] = None,
    where: Where = None,
    force: Annotated[bool, Option("--force", help="Replace a file that is no earlier export in this format")] = False,
) -> None:
    """Write the pool as a file that `add` reads, or its feedback as one that `train` reads."""
    format = format or ("csv" if out and out.name.lower().endswith((".csv", ".csv.gz")) else "jsonl")
    if format not in ("jsonl", "csv", "feedback"):
        raise InputError(f"the format must be jsonl, csv or feedback, not {format!r}")
    if out and out.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"an export is JSON Lines or CSV, which a spreadsheet opens; name the file {out.stem}.csv")
    if out:
        earlier = Kind(f"an export in the format {format} (--force replaces it)", partial(_may_be_replaced, format))
        check_output(out, [location], None if force else earlier)
    with closing(open_store(location, create=False)) as store, _output(out, format) as file:
        if format == "csv":
            write_csv(exports.listed_entries(store, parse_where(where)), file)
        else:
            read = exports.training_records if format == "feedback" else exports.export_records
            records = read(store, parse_where(where))
            file.writelines(json.dumps(record) + "\n" for record in records)


def _may_be_replaced(format: str, path: Path) -> bool:
    """Not another table, log or document, which may hold what the pool does not."""
    for opener in (gzip.open, open):
        with suppress(OSError, EOFError), opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            line = file.readline(_LONGEST_LINE)
            return bool(_STARTS[format].match(line)) or not _DATA.search(line)
    return False


@contextmanager
def _output(out: Path | None, format: str) -> Iterator[TextIO]:
    if out is None:
        yield sys.stdout
        return
    # A spreadsheet needs the byte-order mark to read UTF-8.
    encoding = "utf-8-sig" if format == "csv" else "utf-8"
    with (
        open_output(out, private=True) as file,  # it holds customers' text
        gzip.GzipFile("", "wb", fileobj=file) if out.suffix.lower() == ".gz" else nullcontext(file) as stream,
    ):
        text = io.TextIOWrapper(stream, encoding, newline="")
        yield text
        text.detach()  # flushes it, and leaves the file open to be named
