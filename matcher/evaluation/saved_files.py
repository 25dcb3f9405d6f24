"""The JSON files that `--save` writes and `--compare` reads."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matcher.runtime.errors import InputError
from matcher.runtime.outputs import Kind, check_output, write_outputs

_LARGEST = 256 * 2**20


def check_saved(path: Path, key: str, inputs: Iterable[object]) -> None:
    """`check_output` for a saved run, which replaces only another that has this key."""

    def is_saved_run(file: Path) -> bool:
        try:
            return file.stat().st_size < _LARGEST and {"format_version", key} <= set(json.loads(file.read_bytes()))
        except (ValueError, TypeError, RecursionError):
            return False

    check_output(path, inputs, Kind("a saved run of this command", is_saved_run))


def write_saved(path: Path, version: int, content: dict[str, Any], indent: int | None = 1) -> None:
    text = json.dumps({"format_version": version} | content, indent=indent) + "\n"
    write_outputs({path: text.encode()})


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
