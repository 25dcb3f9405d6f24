"""Checks of arguments, with errors that name the argument."""

import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from numbers import Integral, Real
from typing import Any

from .errors import InputError


def as_list(values: object, name: str, of: str) -> Sequence[Any]:
    """Any ordered collection, as a sequence. Strings, mappings and sets are refused, though they are iterable."""
    if isinstance(values, list | tuple):
        return values
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list of {of}, not {describe(values)}")
    return list(values)


def check_count(value: object, name: str, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {describe(value)}")


def check_range(value: object, name: str, low: float, high: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= value <= high or value == math.inf:  # type: ignore[operator]
        span = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a number {span}, not {describe(value)}")


def checked_flag(value: object, name: str) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {describe(value)}")
    return value


def describe(value: object) -> str:
    """A value for an error message: short, however large the value is."""
    return "None" if value is None else f"{type(value).__name__} {reprlib.repr(value)}"
