"""What an output may not replace: an input, a pool, a model or a checkpoint."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, ModelError
from ..folder import CARD, CONFIG, bundled_names, read_manifest
from .links import is_stream, link_chain

# What a command reads. Anything but the path of a file or of a model folder is ignored.
Inputs = Iterable[object]

_SQLITE_LOGS = ("-wal", "-shm", "-journal")
_OTHER_FORMATS = (".png", ".jpg", ".jpeg", ".svg", ".pdf", ".json", ".jsonl", ".csv")


class Kind(NamedTuple):
    """A kind of output that replaces only files of the same kind."""

    name: str
    fits: Callable[[Path], bool]


def check_output(path: Path, inputs: Inputs = (), kind: Kind | None = None) -> None:
    """Raises `InputError` if the file cannot be written, or would replace something that it must not."""
    with _naming_errors(path):
        if path.is_dir():
            raise InputError(f"{path} is a folder; give a file's name")
        if path.exists() and not path.is_file():
            return
        _refuse(path, _part_of_model(path) or _input_or_pool(path, inputs) or _weights(path))
        if is_stream(path):
            return
        if kind and path.exists() and path.stat().st_size and not kind.fits(path):
            _refuse(path, f"is not {kind.name}")
        _check_writable(path)


def check_page(path: Path, inputs: Inputs = ()) -> None:
    """`check_output` for an HTML page, whose name must not promise another format."""
    check_output(path, inputs, Kind("an HTML page", _is_page))
    if path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"this writes an HTML page; name the file {path.with_suffix('.html')}")


def check_work_file(path: Path, inputs: Inputs) -> None:
    """For a training run's own checkpoint and caches, which may replace earlier ones."""
    with _naming_errors(path):
        cause = _input_or_pool(path, inputs)
    if cause:
        raise InputError(f"training writes {path}, which {cause}; move it, or choose another --out")


def check_model_output(out: Path, force: bool, weights_fingerprint: str | None = None) -> None:
    """Raises `InputError` unless `out` is free, empty or holds these weights. With `force` it may hold any model."""
    with _naming_errors(out):
        if not out.is_dir():
            _refuse(out, _part_of_model(out) or _input_or_pool(out, ()) or _weights(out))
        out.resolve().parent.mkdir(parents=True, exist_ok=True)
        if not os.access(out.resolve().parent, os.W_OK) or os.path.ismount(out):
            raise InputError(f"cannot replace {out} as a whole; choose a new folder inside a writable one")
    if model_files(out) and not force and read_manifest(out).weights_fingerprint != weights_fingerprint:
        raise InputError(
            f"{out} holds another model, which pools may be indexed with; choose a new folder, or add --force"
        )


def model_files(out: Path) -> set[str]:
    """The model's own files in `out`. Raises `InputError` unless `out` is free, empty or a model folder."""
    with _naming_errors(out):
        if not out.exists() or not any(out.iterdir()):
            return set()
    try:
        return {CONFIG, CARD, *read_manifest(out).files}
    except ModelError:
        raise InputError(f"{out} holds files and is not a model folder; choose a new or empty folder") from None


@contextmanager
def _naming_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _refuse(path: Path, cause: str | None) -> None:
    if cause:
        raise InputError(f"{path} {cause}, so it will not be replaced; choose another name")


def _check_writable(path: Path) -> None:
    target = link_chain(path)[-1]
    folder = next(parent for parent in target.parents if parent.exists())
    if target.is_symlink():
        raise InputError(f"cannot write {path}: its symbolic links form a loop")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: {folder} is not a writable folder")
    if target.exists() and not os.access(target, os.W_OK):
        _refuse(path, "is read-only")


def _input_or_pool(path: Path, inputs: Inputs) -> str | None:
    for given in (Path(one) for one in inputs if isinstance(one, str | os.PathLike)):
        files = [given, *(given / name for name in _listed_files(given))]
        if any(_is_same_file(path, file) for file in files):
            return "is an input of this command"
    for link in link_chain(path):
        if _is_sqlite(link):
            return "is a SQLite database, such as a pool"
        for suffix in _SQLITE_LOGS:
            database = Path(str(link).removesuffix(suffix))
            if database != link and _is_sqlite(database):
                return f"belongs to the SQLite database {database.name}"
    return None


def _part_of_model(path: Path) -> str | None:
    for link in link_chain(path):
        if link.parent in bundled_names() or link.name in _listed_files(link.parent):
            return f"is part of the model in {link.parent}"
    return None


def _listed_files(folder: Path) -> set[str]:
    """A model's files, even if this release cannot load it. Empty for any other folder."""
    try:
        config = json.loads((folder / CONFIG).read_bytes())
        return {CONFIG, CARD, *config["files"].keys()} if "format_version" in config else set()
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return set()


def _weights(path: Path) -> str | None:
    """A safetensors file starts with its header's length in eight bytes, and then that JSON."""
    return "is a checkpoint or a model's weights" if _first_bytes(path)[4:10] == b'\0\0\0\0{"' else None


def _is_sqlite(path: Path) -> bool:
    # Closing a file drops this process's locks on it, so a database that may be open is known by its log.
    has_log = path.is_file() and Path(f"{path}-shm").exists()
    return has_log or _first_bytes(path).startswith(b"SQLite format 3\0")


def _is_page(path: Path) -> bool:
    start = _first_bytes(path).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return start.startswith((b"<!doctype html", b"<html"))


def _is_same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:  # one of them is yet to be written
        return os.path.realpath(first) == os.path.realpath(second)


def _first_bytes(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(256)
