"""Times, read only to put a chat's messages in order."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from dateutil import parser

from matcher.runtime.errors import InputError

DATE_ORDERS = ("dmy", "mdy")
KEEP_ORDER = "or keep the file's order with --column time="
_DAY, _WEEK, _YEAR = 86_400, 7 * 86_400, 366 * 86_400
_LONGEST = 100  # characters
_SPREADSHEET_START = datetime(1899, 12, 30)
_NO_DATE = datetime(1004, 1, 1)  # a leap year that no file means
# Hours from UTC. CST, IST and BST are missing because each names several zones.
_ZONES = {"WET": 0, "WEST": 1, "CET": 1, "MEZ": 1, "CEST": 2, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}

_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d\d?)?")
_ROUNDED = re.compile(r"\d([.,]\d{1,7})?E\+(09|1\d)")
_DAY_AND_MONTH = re.compile(r"(?<![\d:./+-])(\d{1,2})([./-])(\d{1,2})(\2\d{2,4}|(?=\.?\s+\d+:))")
_FRACTION = re.compile(r"0([.,]\d+)?")
_CLOCK = r"\d{1,2}((:\d\d){1,2}([.,]\d+)?|(?=\s*[AP]\.?M))\s*([AP]\.?M\.?)?\s*[A-Z]{0,5}\s*([+-][\d:]+)?"
_TIME_OF_DAY = re.compile(rf"{_CLOCK}|0[.,]\d+", re.IGNORECASE)
_TIME_OF_WEEK = re.compile(rf"[A-Z]+,? {_CLOCK}", re.IGNORECASE)
_BARE_CLOCK = re.compile(r"(\d{1,2})[.h]?(\d\d)\.?(\d\d)?")
_DATE = re.compile(r"(\d{1,4}[./-]\w{1,9}[./-]\d{2,4}|(\w+,? ){2,3}\d{4})([ T]00:00(:00)?)?")
# dateutil reads GMT+0100 as POSIX does, an hour behind; everyone else means ahead. A zone's long name only repeats it.
_NOISE = re.compile(r"(GMT|UTC)\s*(?=[+-]\d)|\([^\d()]{6,}\)|[()]")


class Time(NamedTuple):
    """Two times can be compared only if their zone and their period are the same."""

    seconds: float
    zone: str = ""  # "UTC" if the offset is known, a zone's name if it is not, "#" for a bare number; else empty
    period: int = 0  # after which it starts again, if it lacks the date or the year


def is_time_of_day(text: str) -> bool:
    """Whether a text is a time without a date: 09:30, or a spreadsheet's fraction of a day."""
    return len(text) <= _LONGEST and bool(_TIME_OF_DAY.fullmatch(text))


def is_date(text: str) -> bool:
    """Whether a text is a date without a time, or with the midnight that a spreadsheet adds."""
    return bool(_DATE.fullmatch(text))


def join_times(*cells: str) -> str:
    """One time from its cell, or from the cells of its date and its time of day."""
    if len(cells) < 2:
        return "".join(cells)
    date, time_of_day = cells
    if _NUMBER.fullmatch(date) and _FRACTION.fullmatch(time_of_day):
        return str(_number(date) + _number(time_of_day))
    bare = _BARE_CLOCK.fullmatch(time_of_day)
    if bare:
        time_of_day = ":".join(filter(None, bare.groups()))
    if re.fullmatch(r"\d{5}", date):  # a spreadsheet's count of days
        date = str((_SPREADSHEET_START + timedelta(int(date))).date())
    if not date or not time_of_day:
        return ""  # half a time cannot be placed, so the message stays with the one above it
    found = _DATE.fullmatch(date)
    return f"{found[1] if found else date} {time_of_day}"


def read_time(text: str) -> dict[str, Time]:
    """A time under each order of day and month that can read it: 13/01/2024 only has the day first.

    Raises:
        InputError: If the text is no time, or a spreadsheet has rounded it.
    """
    if _ROUNDED.fullmatch(text):
        raise InputError(f"the time {text} was rounded by a spreadsheet; export the file again, {KEEP_ORDER}")
    try:
        if len(text) > _LONGEST:
            raise ValueError
        if _NUMBER.fullmatch(text):
            return dict.fromkeys(DATE_ORDERS, _read_number(_number(text)))
        date = _DAY_AND_MONTH.search(text)
        if date is None:
            return dict.fromkeys(DATE_ORDERS, _parse(text, day_first=False))
        months = {"dmy": int(date[3]), "mdy": int(date[1])}
        orders = [order for order in DATE_ORDERS if months[order] <= 12] or DATE_ORDERS
        return {order: _parse(text, day_first=order == "dmy") for order in orders}
    except (ValueError, ArithmeticError):
        raise InputError(f"cannot read the time {text[:40]!r}; write it as 2024-01-31 09:30, {KEEP_ORDER}") from None


def sort_keys(times: Sequence[Time]) -> list[float]:
    """Numbers that sort as one chat's times do.

    Raises:
        InputError: If the times do not determine an order.
    """
    seconds = [time.seconds for time in times]
    as_in_file = all(earlier <= later for earlier, later in pairwise(seconds))
    zones, periods = {time.zone for time in times}, {time.period for time in times}
    unknown = zones - {"", "UTC", "#"}
    if unknown and len(zones) > 1:
        raise InputError(
            f"the zone {min(unknown)} is unknown or ambiguous; write an offset such as +01:00, {KEEP_ORDER}"
        )
    if len(periods) > 1 or (len(zones) > 1 and ("#" in zones or not as_in_file)):
        raise InputError(
            f"some of this chat's times have a date or a zone that others lack; write them in one form, {KEEP_ORDER}"
        )
    period = max(periods, default=0)
    if period:
        # Without a date, 00:01 comes just after 23:59.
        near_first = [(value - seconds[0] + period / 2) % period for value in seconds]
        if max(near_first) - min(near_first) <= period / 6:
            return near_first
        if not as_in_file:
            lacking = "year" if period == _YEAR else "date"
            raise InputError(
                f"the order of this chat depends on the {lacking}, which its times lack; add it, {KEEP_ORDER}"
            )
    return seconds


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _read_number(number: float) -> Time:
    """A small number is a turn or a spreadsheet's date. A large one counts seconds since 1970, or parts of them."""
    if number < 1e8:
        return Time(number, "#")
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        number = number / 1000 if number >= 1e11 else number
    return Time(number, "UTC")


def _parse(text: str, day_first: bool) -> Time:
    zone = ""

    def offset_of(name: str | None, offset: int | None) -> int | None:
        nonlocal zone
        zone = name or ""
        return 3600 * _ZONES[zone] if offset is None and zone in _ZONES else offset

    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = parser.parse(_NOISE.sub(" ", text), default=_NO_DATE, dayfirst=day_first, tzinfos=offset_of)
    period = 0
    if moment.year == _NO_DATE.year:
        period = _DAY if is_time_of_day(text) else _WEEK if _TIME_OF_WEEK.fullmatch(text) else _YEAR
    if moment.utcoffset() is None:
        return Time(moment.replace(tzinfo=UTC).timestamp(), zone, period)
    return Time(moment.timestamp(), "UTC", period)
