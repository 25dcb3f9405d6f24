"""What a team says about masking: words to keep, and patterns of its own details."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import regex

from ..checks import as_list, describe
from ..errors import InputError
from ..text.messages import check_length, well_formed
from .details import Detail
from .phrases import LONGEST_PHRASE, Phrases
from .tokens import BREAK, Tokens, key_of

_MOST_KEPT, _MOST_PATTERNS, _LONGEST_PATTERN = 10_000, 100, 1000
_PATTERN_SECONDS = 2  # for one message, which a sound pattern searches in microseconds
_KIND = regex.compile(r"[^\W\d]\w{0,29}")


@dataclass(frozen=True)
class TeamRules:
    keep: tuple[str, ...] = ()
    mask: Mapping[str, str] = field(default_factory=dict)  # a pattern for each placeholder's name

    @classmethod
    def read(cls, keep: object, mask: object) -> "TeamRules":
        """Check the options of these names, of which None is none. Raises `InputError`."""
        phrases = [] if keep is None else as_list(keep, "keep", "words")
        for place, phrase in enumerate(phrases):
            if not isinstance(phrase, str) or not key_of(phrase):
                raise InputError(f"keep[{place}] must be a word or a phrase, not {describe(phrase)}")
            check_length(phrase, f"keep[{place}]", LONGEST_PHRASE)
        if not isinstance(mask, Mapping | None):
            raise InputError(f'mask must map names to patterns, as {{"member": "M[0-9]+"}} does, not {describe(mask)}')
        given = cls(tuple(well_formed(phrase).strip() for phrase in phrases), dict(mask or {}))
        rules = cls().joined(given)
        return cls(rules.keep, {name: _checked_pattern(name, pattern) for name, pattern in rules.mask.items()})

    def joined(self, newer: "TeamRules") -> "TeamRules":
        """Both, where a newer pattern replaces the one of its name. Raises `InputError` past the limits."""
        keep, mask = {key_of(phrase): phrase for phrase in self.keep + newer.keep}, {**self.mask, **newer.mask}
        if len(keep) > _MOST_KEPT or len(mask) > _MOST_PATTERNS:
            raise InputError(
                f"a pool takes {_MOST_KEPT:,} words to keep and {_MOST_PATTERNS} patterns to mask, at most"
            )
        return TeamRules(tuple(keep.values()), mask)

    def without(self, rule: str) -> "TeamRules":
        """Less the word to keep, or the pattern of this name."""
        keep = tuple(phrase for phrase in self.keep if key_of(phrase) != key_of(rule))
        return TeamRules(keep, {name: pattern for name, pattern in self.mask.items() if name != rule})

    def as_dict(self) -> dict[str, Any]:
        return {"keep": list(self.keep), "mask": dict(self.mask)}

    def __bool__(self) -> bool:
        return bool(self.keep or self.mask)

    def kept(self, chat: Tokens) -> np.ndarray:
        """For each token, whether it is part of a phrase to keep."""
        is_kept = np.zeros(len(chat.words), bool)
        for first, end, _ in self._phrases.find(chat):
            is_kept[first:end] = True
        return is_kept

    def details(self, chat: Tokens) -> Iterator[Detail]:
        """What the patterns match, widened to whole words. Raises `InputError` for a pattern that stalls."""
        for name, pattern in self._patterns.items():
            start = len(BREAK)
            for _, message in chat.turns:
                try:
                    matches = list(pattern.finditer(message, timeout=_PATTERN_SECONDS))
                except (TimeoutError, MemoryError):
                    raise InputError(f"the pattern of {name!r} takes too long on a message; simplify it") from None
                for match in matches:
                    first, end = chat.between(start + match.start(), start + match.end())
                    if any(chat.words[first:end]):
                        yield Detail.at(chat, first, end, name, 1.0)
                start += len(message) + 1

    @cached_property
    def _phrases(self) -> Phrases:
        return Phrases(map(key_of, self.keep))

    @cached_property
    def _patterns(self) -> dict[str, regex.Pattern[str]]:
        return {name: regex.compile(pattern, regex.IGNORECASE) for name, pattern in self.mask.items()}


NO_RULES = TeamRules()


def _checked_pattern(name: object, pattern: object) -> str:
    if not isinstance(name, str) or not _KIND.fullmatch(name):
        raise InputError(f"mask: {describe(name)} cannot name a placeholder; use up to 30 letters, digits and _")
    text = pattern.pattern if isinstance(pattern, re.Pattern) else pattern
    if not isinstance(text, str) or getattr(pattern, "flags", 0) & ~(re.IGNORECASE | re.UNICODE):
        raise InputError(
            f"mask: the pattern of {name!r} must be a string, with any flags in it, not {describe(pattern)}"
        )
    check_length(text, f"the pattern of {name!r}", _LONGEST_PATTERN)
    try:
        matches_nothing = regex.compile(text).fullmatch("", timeout=_PATTERN_SECONDS)
    except Exception as error:  # the library raises many kinds
        raise InputError(f"mask: the pattern of {name!r} is no regular expression: {error}") from None
    if matches_nothing:
        raise InputError(f"mask: the pattern of {name!r} matches an empty text; make it need a character")
    return well_formed(text)
