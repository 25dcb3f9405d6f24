"""A model folder appears whole or not at all."""

import ctypes
import logging
import os
import shutil
import sys
from pathlib import Path

from matcher.export.derived import partial_files, removable_files, stale_exports
from matcher.runtime.errors import InputError, ModelError
from matcher.runtime.folder import CARD, CONFIG, ModelFolder, read_manifest

logger = logging.getLogger(__name__)

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_destination(out: Path) -> set[str]:
    """The model's own files in `out`. Raises unless `out` is free, empty or a model folder."""
    try:
        out.resolve().parent.mkdir(parents=True, exist_ok=True)
        if not os.access(out.resolve().parent, os.W_OK) or os.path.ismount(out):
            raise InputError(f"cannot replace {out} as a whole; choose a new folder inside a writable one")
        if not out.exists() or not any(out.iterdir()):
            return set()
        return {CONFIG, CARD, *read_manifest(out).files}
    except ModelError:
        raise InputError(f"{out} holds files and is not a model folder; choose a new or empty folder") from None
    except OSError as error:
        raise InputError(f"cannot write a model to {out}: {error.strerror}") from None


def publish(folder: ModelFolder, card: str, out: Path) -> None:
    """Write a draft beside `out`, then put it in its place.

    The user's other files in `out` are kept. The single graph and the engines of the model that was there are not.
    """
    out = out.resolve()
    stale = stale_exports(out, folder.manifest.fingerprint) if check_destination(out) else {}
    removed = {export: removable_files(out, export) for export in stale}
    draft = out.with_name(f".{out.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)  # left by a killed export
    draft.mkdir()
    try:
        folder.manifest.write(draft)
        for name, content in (folder.files | {CARD: card.encode()}).items():
            (draft / name).write_bytes(content)
        for file in draft.iterdir():
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        if out.exists():
            replaced = {out / name for name in check_destination(out) | {file.name for file in draft.iterdir()}}
            replaced.update(partial_files(out), *removed.values())
            shutil.copytree(
                out,
                draft,
                symlinks=True,
                ignore=lambda folder, names: [name for name in names if Path(folder, name) in replaced],
                copy_function=_link_or_copy,
                dirs_exist_ok=True,
            )
            _swap(draft, out)
        else:
            draft.rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for export, format in stale.items():
        logger.warning(
            "%s was exported from the previous model, %s; to build it again, run: matcher export %s --format %s%s",
            export,
            "so it was removed" if removed[export] else "and does not fit the new one",
            *(out, format, "" if removed[export] else f" --out {export}"),
        )


def _link_or_copy(source: str, target: str) -> None:
    """A link keeps a file that is open, such as a pool, the same file."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _swap(first: Path, second: Path) -> None:
    exchange = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    if exchange and exchange(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0:
        return
    aside = second.with_name(f"{second.name}.old-{os.getpid()}")
    second.rename(aside)
    first.rename(second)
    aside.rename(first)
