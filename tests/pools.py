"""Looking at what a pool has stored, and putting a stored pool in place."""

import gzip
import json
import shutil
from contextlib import closing
from pathlib import Path

import psycopg

from matcher.runtime.pool.edit import exports
from matcher.runtime.pool.store import open_store

FIXTURES = Path(__file__).with_name("fixtures")


def restore(version, location):
    """Put the fixture of a pool format at a SQLite path, or into an empty database. Returns its export's records."""
    folder = FIXTURES / f"pool-format-{version}"
    if isinstance(location, Path):
        shutil.copy(folder / "pool.db", location)
    else:
        with psycopg.connect(location) as connection:
            connection.execute(gzip.decompress((folder / "postgres.sql.gz").read_bytes()))
    return [json.loads(line) for line in (folder / "export.jsonl").read_bytes().splitlines()]


def exported(location, where=None):
    with closing(open_store(location, create=False)) as store:
        return json.loads(json.dumps(list(exports.export_records(store, where))))


def stored_text(location):
    """In lower case: every byte of a SQLite pool's files, or every row of a PostgreSQL pool's tables."""
    if isinstance(location, Path):
        files = [file for file in location.parent.glob(f"{location.name}*") if not file.name.endswith("-shm")]
        return b"".join(file.read_bytes() for file in files).decode("latin-1").lower()
    with psycopg.connect(location) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'matcher'").fetchall()
        rows = " UNION ALL ".join(f"SELECT t::text FROM matcher.{table} t" for (table,) in tables)
        return str(connection.execute(rows).fetchall()).lower()
