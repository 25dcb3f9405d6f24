"""Checks of arguments, with errors that name the argument."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Integral, Real
from typing import Any

from .errors import InputError

# Each request passes these tests. The built-in types come first, since a test for an abstract class is slow.
_LISTS, _WHOLE_NUMBERS, _NUMBERS = (list, tuple), (int, Integral), (int, float, Real)


def as_list(values: object, name: str, of: str) -> Sequence[Any]:
    """Any ordered collection, as a sequence. Strings, mappings and sets are refused, though they are iterable."""
    if isinstance(values, _LISTS):
        return values
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list of {of}, not {describe(values)}")
    return list(values)


def check_count(value: object, name: str, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, _WHOLE_NUMBERS) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {describe(value)}")


def check_range(value: object, name: str, low: float, high: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, _NUMBERS) or not low <= value <= high or value == math.inf:  # type: ignore[operator]
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a number {span}, not {describe(value)}")


def checked_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {describe(value)}")
    return value


def describe(value: object) -> str:
    """A value for an error message: short, however large the value is."""
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"
