"""Replacing a model folder atomically."""

import ctypes
import logging
import os
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from matcher.runtime.folder import CARD, WEIGHTS, ModelFolder
from matcher.runtime.outputs import keep_access, model_files
from matcher.runtime.termination import signals_deferred

from .derived import partial_files, removable_files, stale_exports

logger = logging.getLogger(__name__)

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@signals_deferred()
def publish(folder: ModelFolder, card: str, out: Path) -> None:
    """Write a draft beside `out`, which has passed `check_model_output`, then put it in its place.

    The user's other files in `out` are kept, and so are the files' modes. The single graph and the engines of the
    model that was there are not.
    """
    out = out.resolve()
    stale = stale_exports(out, folder.manifest.weights_fingerprint) if model_files(out) else {}
    removed = {export: removable_files(out, export) for export in stale}
    draft = out.with_name(f".{out.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)  # left by a killed export
    # It gets the mode of `out` once its files have theirs.
    draft.mkdir(0o700 if out.exists() else 0o777, parents=True)
    try:
        folder.manifest.write(draft)
        for name, content in (folder.files | {CARD: card.encode()}).items():
            (draft / name).write_bytes(content)
        for file in draft.iterdir():
            with file.open("r+b") as written:
                os.fsync(written.fileno())
            _keep_access(file, out)
        if out.exists():
            written_names = {file.name for file in draft.iterdir()}
            replaced = {out / name for name in model_files(out) | written_names}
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
            _restore_folder(draft, out, [draft / path.relative_to(out) for path in replaced], written_names)
        else:
            draft.rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    for export, format in stale.items():
        outcome, command = "so it was removed", f"matcher export {out} --format {format}"
        if not removed[export]:
            outcome, command = "and does not fit the new one", f"{command} --out {export}"
        logger.warning(
            "%s was exported from the previous model, %s; to build it again, run: %s", export, outcome, command
        )


def _keep_access(file: Path, out: Path) -> None:
    """Give a new file the mode and the owner of the one that it replaces, or else those of the old weights."""
    before = next((path for path in (out / file.name, out / WEIGHTS) if path.exists()), None)
    if before:
        keep_access(file, before)


def _restore_folder(original: Path, out: Path, replaced: Iterable[Path], written: Iterable[str]) -> None:
    """Bring the original folder up to date and swap it back in, since it may be a shell's working directory."""
    for path in replaced:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.is_file() or path.is_symlink():
            path.unlink()
    for name in written:
        _link_or_copy(out / name, original / name)
    _swap(original, out)


def _link_or_copy(source: str | Path, target: str | Path) -> None:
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
