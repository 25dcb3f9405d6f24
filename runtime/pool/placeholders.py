"""Placeholders such as `{name}`: telling them from plain braces, and filling them.

A reply declares its placeholders in `blanks`, which mining does by itself. Any other braces are plain text to a caller
who passes neither `values` nor `allow_blanks`, since such a caller may fill them in its own way.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .. import masking
from ..checks import checked_flag, describe
from ..errors import InputError
from ..text.messages import check_length

PLACEHOLDER = re.compile(r"(?<!\{)\{([^\W\d]\w{0,39})\}(?!\})")
_MOST_VALUES = 100
_LONGEST_VALUE = 1000


class Filled(NamedTuple):
    text: str
    blanks: tuple[str, ...]  # still open


@dataclass(frozen=True)
class Filling:
    """What a request says about placeholders."""

    values: Mapping[str, str] | None = None
    allow_blanks: bool = False

    @classmethod
    def read(cls, values: object, allow_blanks: object) -> "Filling":
        """Check `reply`'s options of these names. A value that is None or blank counts as not given."""
        allow_blanks = checked_flag(allow_blanks, "allow_blanks")
        if values is None:
            return cls(None, allow_blanks)
        if not isinstance(values, Mapping) or len(values) > _MOST_VALUES:
            raise InputError(f"values must be an object of at most {_MOST_VALUES} names, not {describe(values)}")
        for name, value in values.items():
            if not isinstance(name, str) or isinstance(value, bool) or not isinstance(value, str | int | float | None):
                raise InputError(f"values must give a string for each name; {describe(name)} has {describe(value)}")
            check_length(str(value), "one of the values", _LONGEST_VALUE)
        given = {name: str(value) for name, value in values.items() if value is not None and str(value).strip()}
        return cls(given, allow_blanks)

    def fill(self, text: str, blanks: str) -> Filled | None:
        """A stored reply as the caller gets it, or None if a placeholder would be left open against its wish."""
        if self.values is None and not self.allow_blanks:
            return None if blanks else Filled(text, ())
        values, placeholders = self.values or {}, masking.KINDS.union(blanks.split())
        still_open = [name for name in names_in(text) if name in placeholders and name not in values]
        if still_open and not self.allow_blanks:
            return None
        return Filled(PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text), tuple(still_open))


def names_in(text: str) -> tuple[str, ...]:
    """The names that stand in single braces, in their order."""
    return tuple(dict.fromkeys(PLACEHOLDER.findall(text)))
