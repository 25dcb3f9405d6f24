"""Bringing a stored pool up to date as it is opened: to the current format, and to the current starter model."""

from matcher.runtime.engine import Engine
from matcher.runtime.pool.entries import opening
from matcher.runtime.pool.schema import FORMAT_VERSION
from matcher.runtime.pool.store import Store, Transaction, find_model, settings
from matcher.runtime.pool.writer import Progress, Writer

_FIRST_STARTER = "a749934427e0d8a7"
_PAGE = 5000


def is_due(db: Transaction, engine: Engine) -> bool:
    """Whether the pool is meant for this model, and must be migrated before the model can use it."""
    fingerprint, version = engine.manifest.fingerprint, settings(db)["format_version"]
    if version == FORMAT_VERSION and find_model(db, fingerprint):
        return False
    models = db.run("SELECT fingerprint, path FROM models")
    if not settings(db)["documents"]:
        return version < FORMAT_VERSION
    knew_a_starter = any(not path or name.endswith(_FIRST_STARTER) for name, path in models)
    is_starter = not engine.folder.location
    return any(name.endswith(fingerprint) for name, _ in models) or (is_starter and knew_a_starter)


def up_to_date(store: Store, engine: Engine) -> Store:
    """The store, with its tables upgraded and its texts indexed for this model if that is due, in one transaction."""
    with store.transaction() as db:
        if not is_due(db, engine):
            return store
    with store.transaction(write=True) as db:
        if is_due(db, engine):  # unless another process was quicker
            writer = start_writing(store, db, engine, lambda done, total: None)
            writer.reindex()
            writer.finish()
    return store


def start_writing(store: Store, db: Transaction, engine: Engine, progress: Progress) -> Writer:
    """A writer for this transaction, which first upgrades a pool of format 1."""
    if settings(db)["format_version"] == FORMAT_VERSION:
        return Writer(store, db, engine, progress)
    db.upgrade_tables()
    after = 0
    while rows := db.run("SELECT key, text FROM replies WHERE key > ? ORDER BY key LIMIT ?", after, _PAGE):
        db.run_many("UPDATE replies SET opening = ? WHERE key = ?", [(opening(text), key) for key, text in rows])
        after = rows[-1][0]
    writer = Writer(store, db, engine, progress)
    writer.documents.split_again()
    return writer
