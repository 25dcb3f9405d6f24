"""JSON Lines, and JSON documents that hold an array."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from matcher.runtime.errors import InputError


def read_json(path: Path, lines: Iterable[str], strings_are_messages: bool = True) -> Iterator[tuple[str, Any]]:
    """Each record with its place in the file. An array holds records, unless its items are one chat's messages."""
    for place, value in _values(path, lines):
        if isinstance(value, dict) and len(value) == 1 and "messages" not in value:
            (inner,) = value.values()
            value = inner if isinstance(inner, list) else value  # {"chats": [...]}
        first = value[0] if isinstance(value, list) and value else None
        is_chat = (isinstance(first, str) and strings_are_messages) or (isinstance(first, dict) and "role" in first)
        if isinstance(value, list) and not is_chat:
            for number, item in enumerate(value, 1):
                yield f"item {number:,} of the array at {place}", item
        else:
            yield place, value


def _values(path: Path, lines: Iterable[str]) -> Iterator[tuple[str, Any]]:
    numbered = enumerate(lines, 1)
    started = False
    for number, line in numbered:
        if not line.strip():
            continue
        try:
            value = _parse(path, line, number)
        except InputError:
            if started:
                raise
            # A first line that is not a whole value opens a document of many lines.
            yield from _documents(path, "\n" * (number - 1) + line + "".join(rest for _, rest in numbered))
            return
        started = True
        yield f"line {number:,}", value


def _parse(path: Path, line: str, number: int) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise _broken(path, number, error) from None


def _documents(path: Path, text: str) -> Iterator[tuple[str, Any]]:
    """One value, or several in a row as `jq` prints them."""
    decoder, at, number = json.JSONDecoder(), 0, 1
    while (start := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
        number += text.count("\n", at, start)
        try:
            value, at = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _broken(path, getattr(error, "lineno", number), error) from None
        yield f"line {number:,}", value
        number += text.count("\n", start, at)


def _broken(path: Path, number: int, error: Exception) -> InputError:
    cause = getattr(error, "msg", "it is nested too deeply, or a number is too long")
    return InputError(f"{path}, line {number:,}: this is not valid JSON ({cause}); mend or remove the line")
