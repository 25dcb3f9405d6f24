"""Parquet files, whose rows are either records as in JSON or the rows of a table."""

import io
from collections.abc import Iterator
from typing import Any

from matcher.data.files.limits import check_unpacked
from matcher.data.files.streams import OpenFile
from matcher.data.formats.json_records import MESSAGE_KEYS, read_items
from matcher.data.products import help_desks
from matcher.data.records import Item
from matcher.data.tables.table import Table, table_of_records
from matcher.runtime.errors import InputError

_BATCH_BYTES = 64_000_000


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
            for batch in _batches(pyarrow.parquet.ParquetFile(stream), file.tally.name, size):
                for record in batch.to_pylist(maps_as_pydicts="lossy"):
                    number += 1
                    yield f"row {number:,}", {key: _without_nulls(value) for key, value in record.items()}
        except InputError:
            raise
        except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
            raise _damaged(file, error) from None

    file.tally.form, stream = "Parquet", file.binary()
    size = stream.seek(0, io.SEEK_END)
    try:
        schema = pyarrow.parquet.read_schema(stream)
    except (pyarrow.ArrowException, OSError) as error:
        raise _damaged(file, error) from None
    if any(
        field.name in (*MESSAGE_KEYS, *help_desks.MESSAGE_KEYS) and (field.name == "messages" or field.type.num_fields)
        for field in schema
    ):
        yield from read_items(records(), file.wanted, file.layout, file.tally)
    else:
        keys = [name for name in schema.names if not name.startswith("__index_level_")]  # a data frame's index
        yield table_of_records(file, "the columns", keys, records())


def _batches(parquet: Any, name: str, file_size: int) -> Iterator[Any]:
    """Batches of rows, within the limit on unpacking. A value that is stored once may stand in every row."""
    import pyarrow

    groups = [parquet.metadata.row_group(index) for index in range(parquet.metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    check_unpacked(name, sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks), file_size)
    longest_value = max((chunk.total_uncompressed_size for chunk in chunks), default=0)
    schema, unpacked = pyarrow.schema(map(_in_microseconds, parquet.schema_arrow)), 0
    for batch in parquet.iter_batches(min(max(_BATCH_BYTES // (longest_value + 1), 16), 1000), use_threads=False):
        unpacked += batch.nbytes
        check_unpacked(name, unpacked, file_size)
        yield batch.cast(schema, safe=False)


def _in_microseconds(field: Any) -> Any:
    """Python's times cannot hold nanoseconds, at any depth."""
    import pyarrow as arrow

    kind = field.type
    if arrow.types.is_timestamp(kind):
        kind = arrow.timestamp("us", kind.tz)
    elif arrow.types.is_duration(kind) or arrow.types.is_time64(kind):
        kind = arrow.duration("us") if arrow.types.is_duration(kind) else arrow.time64("us")
    elif arrow.types.is_struct(kind):
        kind = arrow.struct(map(_in_microseconds, kind))
    elif arrow.types.is_map(kind):
        kind = arrow.map_(kind.key_field, _in_microseconds(kind.item_field))
    elif hasattr(kind, "value_field"):  # any kind of list
        kind = arrow.large_list(_in_microseconds(kind.value_field))
    return field.with_type(kind)


def _without_nulls(value: Any) -> Any:
    """Parquet gives each object the keys of all the others."""
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _damaged(file: OpenFile, error: Exception) -> InputError:
    return InputError(f"{file.tally.name} is not a whole Parquet file ({error}); copy or write it again")
