"""What the pool's commands do beyond `Pool`'s own methods: importing and reindexing."""

from matcher.runtime.pool import importing
from matcher.runtime.pool.importing import Contents
from matcher.runtime.pool.pool import Pool, backend_of


def load(pool: Pool, contents: Contents, min_count: int, keep_details: bool = False) -> None:
    """Add all that some files hold, in one transaction."""
    with backend_of(pool).writing() as (db, writer):
        importing.load(db, writer, contents, backend_of(pool).engine, min_count, keep_details)
        writer.note_model()


def reindex(pool: Pool, drop_others: bool) -> None:
    with backend_of(pool).writing() as (_, writer):
        writer.reindex()
        writer.note_model()
        if drop_others:
            writer.drop_other_models()
