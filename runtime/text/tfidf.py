"""Words and their TF-IDF weights, for the pool's keywords and the baseline that evaluation prints."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Japanese, Chinese, Korean
READ_CHARACTERS = 2000
# Accents, Hebrew's and Arabic's optional vowels, invisible joiners, and what only styles an emoji.
_OPTIONAL = re.compile("[\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u200b-\u200d\ufe00-\ufe0f\U0001f3fb-\U0001f3ff]")
_PLAIN_LETTERS = str.maketrans("\u0111\u00f8\u0142\u0131\u2018\u2019", "doli''")
_ASCII_WORD = re.compile("[a-z0-9]+")
_EMOJI = "\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff"


def clip(text: str) -> str:
    """A long text's start and end, which is more than a model reads of it."""
    half = READ_CHARACTERS // 2
    return text if len(text) <= READ_CHARACTERS else f"{text[: half - 1]} {text[-half:]}"


def fold(text: str) -> str:
    """The text in lower case and without accents, so that the ways to type it compare equal."""
    if text.isascii():
        return text.lower()
    bare = _OPTIONAL.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).casefold().translate(_PLAIN_LETTERS)


def words(text: str) -> list[str]:
    """Folded words. An emoji is a word, and a script without spaces gives its characters and their pairs."""
    text = fold(text)
    if text.isascii():
        return _ASCII_WORD.findall(text)
    found = []
    for match in _word_pattern().finditer(text):
        if match[1]:
            run = match[1].replace(" ", "")
            found += [*run, *(run[start : start + 2] for start in range(len(run) - 1))]
        else:
            found.append(match[0])
    return found


@cache
def _word_pattern() -> re.Pattern[str]:
    """`\\w` leaves out combining marks, which is how the scripts of India write most vowels."""
    marks = "".join(mark for mark in map(chr, range(0x300, 0x2000)) if unicodedata.category(mark).startswith("M"))
    letter = f"[^\\W_{UNSPACED}]"
    return re.compile(f"([{UNSPACED}](?: ?[{UNSPACED}])*)|{letter}(?:{letter}|[{marks}])*|[{_EMOJI}]")


def idf(documents: int, frequency: int) -> float:
    return math.log((documents + 1) / (frequency + 1)) + 1


class TfIdf:
    def __init__(self, documents: Iterable[str]) -> None:
        distinct = set(documents)
        self._documents = len(distinct)
        self._frequencies = Counter(word for text in distinct for word in set(words(text)))

    def score(self, context: Sequence[str], candidates: Sequence[str]) -> np.ndarray:
        """The cosine of the whole context with each candidate."""
        query = self._vector("\n".join(context))
        vectors = map(self._vector, candidates)
        return np.array([sum(weight * query.get(word, 0.0) for word, weight in one.items()) for one in vectors])

    def _vector(self, text: str) -> dict[str, float]:
        counts = Counter(words(text))
        weights = {w: (1 + math.log(n)) * idf(self._documents, self._frequencies[w]) for w, n in counts.items()}
        norm = math.hypot(*weights.values())
        return {word: weight / norm for word, weight in weights.items()}
