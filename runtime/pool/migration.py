"""Bringing a stored pool up to date as it is opened: to the current format, and to the current starter model."""

import logging

from matcher.runtime.engine import Engine
from matcher.runtime.pool.entries import opening
from matcher.runtime.pool.schema import FORMAT_VERSION
from matcher.runtime.pool.store import Store, Transaction, find_model, settings
from matcher.runtime.pool.writer import Progress, Writer

logger = logging.getLogger(__name__)

_FIRST_STARTER = "a749934427e0d8a7"
_PAGE = 5000


def is_due(db: Transaction, engine: Engine) -> bool:
    """Whether the pool is meant for this model, and must be migrated before the model can use it."""
    fingerprint, stored = engine.manifest.fingerprint, settings(db)
    if find_model(db, fingerprint):
        return False
    if not stored["documents"]:
        return stored["format_version"] < FORMAT_VERSION
    models = db.run("SELECT fingerprint, path FROM models")
    paths = {"" if name.endswith(_FIRST_STARTER) else path for name, path in models}
    is_a_newer_starter = engine.folder.is_bundled and engine.folder.location in paths
    return is_a_newer_starter or any(name.endswith(fingerprint) for name, _ in models)


def migrate(store: Store, engine: Engine) -> None:
    """Upgrade the tables and index the texts for this model if that is due, in one transaction."""
    with store.transaction() as db:
        if not is_due(db, engine):
            return
    with store.transaction(write=True) as db:
        if is_due(db, engine):  # unless another process was quicker
            start_writing(store, db, engine, lambda done, total: None).finish()


def start_writing(store: Store, db: Transaction, engine: Engine, progress: Progress) -> Writer:
    """A writer for this transaction, which has upgraded the pool and indexed it for the model where needed."""
    was_indexed = find_model(db, engine.manifest.fingerprint) is not None
    is_old = settings(db)["format_version"] < FORMAT_VERSION
    if is_old:
        _upgrade_tables(db)
    writer = Writer(store, db, engine, progress)
    if is_old:
        writer.documents.split_again()
    if not was_indexed:
        writer.reindex()
    return writer


def _upgrade_tables(db: Transaction) -> None:
    db.upgrade_tables()
    after = 0
    while rows := db.run("SELECT key, text FROM replies WHERE key > ? ORDER BY key LIMIT ?", after, _PAGE):
        db.run_many("UPDATE replies SET opening = ? WHERE key = ?", [(opening(text), key) for key, text in rows])
        after = rows[-1][0]
    if db.run("SELECT 1 FROM chats LIMIT 1"):
        logger.warning("this pool was mined without masking; `matcher pool mask` takes customers' details out of it")
