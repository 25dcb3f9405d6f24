"""A column of times, read only to put messages in order."""

import re
import warnings
from datetime import UTC, datetime

from dateutil import parser

from matcher.runtime.errors import InputError

DATE_ORDERS = ("dmy", "mdy")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./-])(\d{1,2})([./-])(\d{1,2})\2\d{2,4}")


def possible_orders(text: str) -> set[str]:
    """13/01/2024 can only be day first; 01/02/2024 and 2024-02-01 rule nothing out."""
    date = _DAY_AND_MONTH.search(text)
    if date and int(date[1]) > 12:
        return {"dmy"}
    if date and int(date[3]) > 12:
        return {"mdy"}
    return set(DATE_ORDERS)


def read_time(text: str, order: str) -> float:
    """A number that sorts as the time does. Numbers stand for themselves: epochs, serial dates and turn numbers."""
    if _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        try:
            with warnings.catch_warnings(action="ignore"):
                moment = parser.parse(text, dayfirst=order == "dmy" and bool(_DAY_AND_MONTH.search(text)))
        except (ValueError, OverflowError):
            raise InputError(
                f"cannot read the time {text[:40]!r}; write it as 2024-01-31 09:30, "
                "or keep the file's order with --column time="
            ) from None
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
