"""Reading a misspelt word as the pool's word that is one typo away."""

import re
import string
from collections.abc import Callable, Container

_WORD = re.compile(r"(?<![\w'\u2019@./-])[A-Za-z]{4,16}(?![\w'\u2019@])")
_MOST_CORRECTED = 3


def corrected(text: str, is_word: Callable[[str], bool], stored: Container[str]) -> str:
    """The text with its first few unknown words replaced, where one of the `stored` words is near."""
    unknown = [word for word in map(str.lower, _WORD.findall(text)) if word not in stored and not is_word(word)]
    replacements = {}
    for word in unknown[:_MOST_CORRECTED]:
        near = [other for other in _one_typo_away(word) if other in stored]
        if near:
            replacements[word] = max(near, key=is_word)
    return _WORD.sub(lambda word: replacements.get(word[0].lower(), word[0]), text) if replacements else text


def _one_typo_away(word: str) -> list[str]:
    """The word with two letters swapped, or one added, dropped or changed. A short one is too near to other words."""
    cuts = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    found = [left + right[1] + right[0] + right[2:] for left, right in cuts[:-2]]
    found += [left + letter + right for left, right in cuts[1:] for letter in string.ascii_lowercase]
    if len(word) > 4:
        found += [left + right[1:] for left, right in cuts[:-1]]
        found += [left + letter + right[1:] for left, right in cuts[1:-1] for letter in string.ascii_lowercase]
    return found
