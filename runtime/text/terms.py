"""The terms by which a pool's keyword index knows a text. Pools store them, so they are part of its format."""

import re

from .tfidf import clip, fold, words

_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|es|e|(?<!s)s)$")


def terms(text: str) -> list[str]:
    return [stem(word) for word in words(clip(fold(clip(text))))]  # folding can lengthen a text many times


def stem(word: str) -> str:
    return _ENDING.sub("", word[:40])
