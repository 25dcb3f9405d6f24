"""Values with types, from JSON, Excel or Parquet, as the text that a CSV file would hold."""

import json
import re
from datetime import datetime, time, timedelta

from matcher.runtime.errors import InputError

_EXACT_BELOW = 2**53
_SCIENTIFIC = re.compile(r"(\d)(?:[.,](\d+)[Ee]|E)\+(\d\d)")


def cell_text(value: object) -> str:
    """A value as text. A number that has lost digits is written as a spreadsheet shows it, so that it is noticed."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if value != value:
            return ""
        case float() if value.is_integer():
            return str(int(value)) if abs(value) < _EXACT_BELOW else f"{value:.14E}"
        case datetime() if value.time() == time() and not value.tzinfo:
            return str(value.date())
        case timedelta():
            return str(value.total_seconds() / 86_400)
        case list() | dict():
            return json.dumps(value, ensure_ascii=False, default=str) if value else ""
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)


def exact_id(text: str, name: str) -> str:
    """An id without a spreadsheet's exponent. Raises `InputError` if it has lost digits to that."""
    number = _SCIENTIFIC.fullmatch(text)
    if number is None:
        return text
    first, rest, exponent = number[1], number[2] or "", int(number[3])
    if len(rest) < exponent:
        raise InputError(
            f"the {name!r} {text} was rounded by a spreadsheet, which makes different ids alike; "
            "export the file again, and keep that column as text"
        )
    return first + rest[:exponent] if not rest[exponent:].strip("0") else text
