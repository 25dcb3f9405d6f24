"""Parquet files, whose rows are either records as in JSON or the rows of a table."""

from collections.abc import Iterator
from typing import Any

from matcher.data.files.streams import OpenFile
from matcher.data.formats.json_records import MESSAGE_KEYS, read_items
from matcher.data.records import Item
from matcher.data.tables.table import Table, table_of_records
from matcher.runtime.errors import InputError


def fits(file: OpenFile) -> bool:
    return file.magic.startswith(b"PAR1\x15")


def read(file: OpenFile) -> Iterator[Item | Table]:
    """The file's records, or its table. Raises `InputError` if it is damaged, or if pyarrow is not installed."""
    try:
        import pyarrow.parquet
    except ModuleNotFoundError:
        raise InputError(
            f"{file.tally.name} is Parquet, which needs the `parquet` extra; "
            'in a checkout, run: pip install ".[parquet]"'
        ) from None

    def records() -> Iterator[tuple[str, Any]]:
        number = 0
        try:
            for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(1000, use_threads=False):
                for record in batch.cast(_in_microseconds(batch.schema), safe=False).to_pylist(maps_as_pydicts="lossy"):
                    number += 1
                    yield f"row {number:,}", {key: _without_nulls(value) for key, value in record.items()}
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise _damaged(file, error) from None

    file.form, stream = "Parquet", file.binary()
    try:
        schema = pyarrow.parquet.read_schema(stream)
    except (pyarrow.ArrowException, OSError) as error:
        raise _damaged(file, error) from None
    if any(field.name in MESSAGE_KEYS and (field.name == "messages" or field.type.num_fields) for field in schema):
        yield from read_items(records(), file.wanted, file.layout, file.tally)
    else:
        keys = [name for name in schema.names if not name.startswith("__index_level_")]  # a data frame's index
        yield table_of_records(file, "the columns", keys, records())


def _in_microseconds(schema: Any) -> Any:
    """Python's times cannot hold nanoseconds."""
    import pyarrow

    return pyarrow.schema(
        field.with_type(pyarrow.timestamp("us", field.type.tz)) if pyarrow.types.is_timestamp(field.type) else field
        for field in schema
    )


def _without_nulls(value: Any) -> Any:
    """Parquet gives each object the keys of all the others."""
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _damaged(file: OpenFile, error: Exception) -> InputError:
    return InputError(f"{file.tally.name} is not a whole Parquet file ({error}); copy or write it again")
