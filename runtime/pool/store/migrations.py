"""Bringing a stored pool up to date: to the current format, and to the current starter model."""

import json
import logging

from ...engine import Engine
from ...errors import PoolError
from ..approval import is_approved
from ..entries import opening
from ..placeholders import needs_values
from .database import CannotWriteError, Store, Transaction, find_model, settings
from .schema import FOR_REVIEW, FORMAT_VERSION, UNAPPROVED
from .work import Progress, Work

logger = logging.getLogger(__name__)

_FIRST_STARTER = "a749934427e0d8a7"
_PAGE = 5000


def migrate(store: Store, engine: Engine) -> None:
    """Upgrade the tables and index the texts for this model if that is due, in one transaction."""
    with store.transaction() as db:
        if not _is_due(db, engine):
            return
    try:
        with store.transaction(write=True) as db:
            if _is_due(db, engine):  # unless another process was quicker
                start_writing(db, engine, lambda done, total: None, "migrate").finish()
    except CannotWriteError as error:
        raise PoolError(
            "this pool is from an earlier release, and cannot be upgraded from here; "
            f"run `matcher pool reindex` on it where it can be written ({error})"
        ) from None


def start_writing(db: Transaction, engine: Engine, progress: Progress, command: str) -> Work:
    """The work of this transaction, which has upgraded the pool and indexed it for the model where needed."""
    version = settings(db)["format_version"]
    if version < FORMAT_VERSION:
        db.upgrade_tables(version)
    if version == 1:
        _fill_columns_of_format_2(db)
    was_indexed = find_model(db, engine.manifest.fingerprint) is not None
    work = Work(db, engine, progress, command)
    if version < FORMAT_VERSION:
        work.documents.split_again()
        _hold_unapproved(db)
        _name_templates(db)
    if not was_indexed:
        work.reindex()
        if db.run("SELECT 1 FROM calibrations LIMIT 1"):
            logger.warning("this pool was calibrated for other weights; run `matcher pool calibrate` again for these")
    return work


def _is_due(db: Transaction, engine: Engine) -> bool:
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


def _fill_columns_of_format_2(db: Transaction) -> None:
    after = 0
    while rows := db.run("SELECT key, text FROM replies WHERE key > ? ORDER BY key LIMIT ?", after, _PAGE):
        db.run_many("UPDATE replies SET opening = ? WHERE key = ?", [(opening(text), key) for key, text in rows])
        after = rows[-1][0]
    if db.run("SELECT 1 FROM chats LIMIT 1"):
        logger.warning("this pool was mined without masking; `matcher pool mask` takes customers' details out of it")


def _name_templates(db: Transaction) -> None:
    """Older formats sent a canned reply's placeholders raw, unless its `blanks` named them."""
    rows = db.run("SELECT id, text FROM replies WHERE min_chats = 0 AND blanks = '' ORDER BY key")
    ids = [id for id, text in rows if needs_values(text)]
    if ids:
        logger.warning(
            "replies with placeholders are now given only with values for them: %s%s. "
            'Write braces that are text as {{"{name}"}}',
            *(", ".join(ids[:10]), ", …" if ids[10:] else ""),
        )


def _hold_unapproved(db: Transaction) -> None:
    """Older formats served drafts, and text from feedback among canned replies."""
    rows = db.run("SELECT key, metadata, min_chats FROM replies")
    drafts = [key for key, metadata, _ in rows if not is_approved(json.loads(metadata))]
    mined = [key for key, _, min_chats in rows if min_chats]
    from_feedback = mined if len(mined) < len(rows) and not db.run("SELECT 1 FROM chats LIMIT 1") else []
    for reason, keys in ((UNAPPROVED, drafts), (FOR_REVIEW, from_feedback)):
        db.run("UPDATE replies SET held = ? WHERE key IN ?", reason, keys)
    if drafts or from_feedback:
        logger.warning(
            "%d replies are drafts or archived, and %d from feedback wait for review; they are no longer given",
            *(len(drafts), len(from_feedback)),
        )
