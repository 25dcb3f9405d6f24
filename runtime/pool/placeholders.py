"""Placeholders such as `{name}`: telling them from plain braces, and filling them.

A canned reply is a template, in our syntax or a help desk's. A mined reply is what an agent sent, so its only
placeholders are those that masking puts in.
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
_IN_TEMPLATE = re.compile(
    r"""
      \{\{\s?(?P<quote>["'])(?P<literal>(?:(?!(?P=quote)).){0,200})(?P=quote)\s?\}\}     # {{"{kept}"}}
    | \{{2,3}-?(?P<expression>[^{}\n]{1,200}?)-?\}{2,3}                                  # {{ a.b | default: "x" }}
    | \{(?P<name>[^\W\d][\w.]{0,79}(?:[ -]\w{1,20}){0,2})(?:\ ?\|(?P<fallback>[^{}\n]{0,200}))?\}  # {name|x}
    | \{%(?P<field>[\w.]{1,80})(?:,fallback=(?P<field_fallback>[^{}%\n]{0,200}))?%\}     # {%a.b,fallback=x%}
    | \{(?P<logic>%[^{}\n]{1,200}%)\}                                                    # {% if a %}, never filled
    """,
    re.VERBOSE,
)
# Liquid's `| default: "x"`, Jinja's `| default("x")`, Intercom's `| fallback: "x"` and Chatwoot's `|| "x"`.
_FALLBACK = re.compile(r"""\|(?:\||\s*(?:default|fallback)\s*[:(])\s*(["'])(.*?)\1""")
_MOST_VALUES = 100
_LONGEST_VALUE = 1000


class Filled(NamedTuple):
    text: str
    blanks: tuple[str, ...]  # still open


class Placeholder(NamedTuple):
    name: str  # empty for text that is written to stay as it is
    fallback: str | None = None

    @classmethod
    def read(cls, found: re.Match[str]) -> "Placeholder":
        if found["quote"]:
            return cls("", found["literal"])
        if found["expression"]:
            fallback = _FALLBACK.search(found["expression"])
            return cls(found["expression"].partition("|")[0].strip(), fallback[2] if fallback else None)
        if found["name"]:
            return cls(found["name"], found["fallback"] and found["fallback"].strip())
        return cls(found["field"] or found["logic"], found["field_fallback"])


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

    def can_fill(self, text: str, blanks: str, is_canned: bool) -> bool:
        return "{" not in text or self.fill(text, blanks, is_canned) is not None

    def fill(self, text: str, blanks: str, is_canned: bool) -> Filled | None:
        """A stored reply as the caller gets it, or None if a placeholder would be left open against its wish."""
        if "{" not in text:
            return Filled(text, ())
        values, still_open = self.values or {}, {}

        def filled(found: re.Match[str]) -> str:
            name, fallback = Placeholder.read(found)
            if not (is_canned or name in values or name in masking.KINDS or name in blanks.split()):
                return found[0]
            value = values.get(name, fallback) if name else fallback
            if value is None and name:
                still_open[name] = True
                return f"{{{name}}}"
            return found[0] if value is None else value

        text = _IN_TEMPLATE.sub(filled, text)
        return Filled(text, tuple(still_open)) if self.allow_blanks or not still_open else None


def names_in(text: str) -> tuple[str, ...]:
    """The names of a template's placeholders, in their order."""
    return tuple(dict.fromkeys(filter(None, (Placeholder.read(found).name for found in _IN_TEMPLATE.finditer(text)))))


def needs_values(template: str) -> bool:
    """Whether a canned reply is held back from a caller who gives no values."""
    return Filling().fill(template, "", is_canned=True) is None
