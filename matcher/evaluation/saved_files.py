"""The JSON files that `--save` writes and `--compare` reads."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from matcher.runtime.errors import InputError

_LARGEST = 256 * 2**20


def check_target(path: Path, key: str) -> None:
    """Raises `InputError` unless saving to `path` would replace nothing but a saved run, which has this key."""
    if not path.parent.is_dir():
        raise InputError(f"cannot save to {path}: there is no folder {path.parent}")
    size = path.stat().st_size if path.is_file() else 0
    if size:
        with suppress(ValueError, TypeError, RecursionError):
            if size < _LARGEST and {"format_version", key} <= set(json.loads(path.read_bytes())):
                return
        raise InputError(
            f"{path} is not a saved run of this command, so --save will not replace it; choose another file"
        )


def write_saved(path: Path, version: int, content: dict[str, Any], indent: int | None = 1) -> None:
    path.write_text(json.dumps({"format_version": version} | content, indent=indent) + "\n", encoding="utf-8")


@contextmanager
def read_saved(path: Path, version: int, command: str) -> Iterator[dict[str, Any]]:
    """The file's content. What the block finds wrong with it becomes an `InputError` too."""
    try:
        saved = json.loads(path.read_bytes())
        if saved["format_version"] > version:
            raise ValueError(f"its format is {saved['format_version']}, newer than this release's")
        yield saved
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise InputError(f"cannot compare with {path} ({cause}); write it with `matcher {command} --save`") from None
