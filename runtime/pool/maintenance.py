"""What the pool's commands do beyond `Pool`'s own methods: importing, syncing, masking and reindexing."""

from matcher.runtime.pool import cleaning, importing, syncing
from matcher.runtime.pool.entries import NewReply
from matcher.runtime.pool.importing import Contents
from matcher.runtime.pool.pool import Pool, backend_of


def load(pool: Pool, contents: Contents, min_count: int, keep_details: bool = False) -> None:
    """Add all that some files hold, in one transaction."""
    with backend_of(pool).writing() as (db, writer):
        importing.load(db, writer, contents, backend_of(pool).engine, min_count, keep_details)
        writer.note_model()


def sync(pool: Pool, wanted: dict[str, NewReply], removes: bool = True) -> syncing.Changes:
    """Make the canned replies equal to these, in one transaction."""
    with backend_of(pool).writing() as (db, writer):
        writer.note_model()
        return syncing.sync(db, writer, wanted, removes)


def mask(pool: Pool) -> cleaning.Cleaning:
    """Mask what was mined, in one transaction, and then take the old text out of the files."""
    with backend_of(pool).writing() as (db, writer):
        done = cleaning.clean(db, writer)
    backend_of(pool).source.scrub()
    return done


def reindex(pool: Pool, drop_others: bool) -> None:
    with backend_of(pool).writing() as (_, writer):
        writer.reindex()
        writer.note_model()
        if drop_others:
            writer.drop_other_models()
