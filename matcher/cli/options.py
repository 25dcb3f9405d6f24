"""Options that several commands have."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from matcher.data.layout import Layout
from matcher.runtime.errors import InputError

Files = Annotated[
    list[Path], Argument(metavar="DATA...", help="JSON, CSV, Excel, Parquet or benchmark files; - is standard input")
]
PoolArgument = Annotated[str, Argument(metavar="POOL", help="A SQLite file, or a postgresql:// address")]
Model = Annotated[Path | None, Option(metavar="DIR", help="A model folder  [default: the pool's, or the starter]")]
DeviceName = Annotated[str, Option("--device", help="auto, cpu, cuda, cuda:N, tensorrt or webgpu")]
AsJson = Annotated[bool, Option("--json", help="Print JSON")]
MessageTexts = Annotated[
    list[str] | None, Option("--message", "-m", help="A message, oldest first; they alternate, ending with the user")
]
Columns = Annotated[
    list[str] | None,
    Option("--column", metavar="KIND=NAME", help="A table's name for a column, such as text, speaker or question"),
]
Roles = Annotated[
    list[str] | None,
    Option("--role", metavar="NAME=ROLE", help="Who a speaker is: user, assistant or skip; * is all others"),
]
DateOrder = Annotated[str | None, Option(help="dmy or mdy, for dates such as 01/02/2024")]
Encoding = Annotated[str | None, Option(help="Of text files, such as windows-1252 or utf-16  [default: utf-8]")]
Format = Annotated[
    str | None, Option("--format", help="Of a text file whose name does not say: txt, csv, md, yaml, json or html")
]
SkipBadRows = Annotated[bool, Option("--skip-bad-rows", help="Name the rows that cannot be read, and go on")]
DryRun = Annotated[bool, Option("--dry-run", help="Only say what would change")]
Where = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="Keep to this metadata, such as a tenant; once for each value")
]
Force = Annotated[bool, Option("--force", help="Go ahead, even if that undoes others' work")]
TenantKey = Annotated[
    str | None, Option(metavar="KEY", help="From now on, keep tenants apart by this key of the metadata")
]
Strategy = Annotated[str, Option(help="How a pool retrieves: combined, or keywords as in the SMN paper")]


def pairs(values: list[str] | None, option: str) -> dict[str, str]:
    for value in values or ():
        if "=" not in value:
            raise InputError(f"{option} takes NAME=VALUE, not {value!r}")
    return dict(value.split("=", 1) for value in values or ())


def layout(
    columns: list[str] | None,
    roles: list[str] | None,
    date_order: str | None,
    encoding: str | None = None,
    skip_bad_rows: bool = False,
    format: str | None = None,
) -> Layout:
    """The options that say how to read files, as the readers take them."""
    return Layout(pairs(columns, "--column"), pairs(roles, "--role"), date_order, encoding, skip_bad_rows, (), format)
