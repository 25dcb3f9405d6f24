"""The terms by which a pool's keyword index knows a text. Pools store them, so they are part of its format."""

from functools import lru_cache

from Stemmer import Stemmer

from .tfidf import clip, fold, words

_LONGEST_WORD = 40
_CACHED_WORDS = 32_768


def terms(text: str) -> list[str]:
    return [stem(word) for word in words(clip(fold(clip(text))))]  # folding can lengthen a text many times


def stem(word: str) -> str:
    """Snowball's English stem of a folded word. Words of other scripts stay as they are."""
    return _stem(word[:_LONGEST_WORD])


@lru_cache(_CACHED_WORDS)
def _stem(word: str) -> str:
    return Stemmer("english", 0).stemWord(word)  # threads cannot share one
