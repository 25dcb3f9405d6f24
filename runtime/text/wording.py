"""How alike two texts are by their spelling alone."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .tfidf import clip, fold, words

KEPT_TEXTS = 8192
NEGATIONS = frozenset({"not", "never", "nicht", "kein", "keine", "pas", "nao", "niet", "не", "不", "没"})

_LONGEST_GRAM = 5
_READ_CHARACTERS = 400
_COLUMNS = 2048
_MIX, _FINAL_MIX = np.array(0x9E3779B1, np.uint32), np.array(0x85EBCA6B, np.uint32)
_SIGNS = np.array([-1, 1], np.float32).repeat(2**15)  # by a gram's hash, so that grams in one column cancel out
_NEGATED = re.compile(r"\b(?:(ca|wo|do|does|did|is|are|was|were|has|have|had|could|would|should)n'?t|(ca)nnot)\b")
_CONTRACTED = re.compile(r"(?<=\w)'(m|re|ve|ll|d)\b|\b(it|that|what|where|how|who|when|there|here)'s\b")
_IN_FULL = {"ca": "can", "wo": "will", "m": "am", "re": "are", "ve": "have", "ll": "will", "d": "would"}
# "Isn't parking free?" asks the same as "Is parking free?".
_NEGATIVE_QUESTION = re.compile(r"(?:(?:is|are) not|(?:can|do|does|will|could|would) not (?:i|we|you|it|the|my)) ")
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
_DIGITS = {
    word: str(number)
    for number, word in enumerate("two three four five six seven eight nine ten eleven twelve".split(), 2)  # noqa: SIM905
}


class Wording(NamedTuple):
    plain: str  # its `plain_words`, with spaces between them
    grams: np.ndarray  # 16-bit hashes of its distinct runs of two to five characters
    negated: bool
    numbers: tuple[str, ...]

    @property
    def words(self) -> list[str]:
        return self.plain.split()


def read_wording(text: str) -> Wording:
    return _read_wording(clip(text))


@lru_cache(KEPT_TEXTS)
def _read_wording(text: str) -> Wording:
    found = plain_words(text) or text.split()
    plain = " ".join(found)
    characters = np.frombuffer(f" {plain[:_READ_CHARACTERS]} ".encode("utf-32-le", "replace"), np.uint32)
    runs = [characters]
    for length in range(2, _LONGEST_GRAM + 1):
        runs.append((runs[-1][:-1] * _MIX) ^ characters[length - 1 :])
    grams = ((np.concatenate(runs[1:]) * _FINAL_MIX) >> 16).astype(np.uint16)
    grams.sort()
    grams = np.concatenate([grams[:1], grams[1:][grams[1:] != grams[:-1]]])  # twice as quick as `np.unique`
    only_asks = text.rstrip().endswith("?") and _NEGATIVE_QUESTION.match(plain)
    return Wording(plain, grams, not (only_asks or NEGATIONS.isdisjoint(found)), numbers_in(text, found))


forget_wordings = _read_wording.cache_clear


def numbers_in(text: str, its_words: Iterable[str]) -> tuple[str, ...]:
    return (*_NUMBER.findall(text), *(_DIGITS[word] for word in its_words if word in _DIGITS))


def plain_words(text: str) -> list[str]:
    """Folded, with contractions spelled out. Folding can lengthen a text many times, so it is clipped after."""
    text = _NEGATED.sub(lambda found: f"{_IN_FULL.get(found[1] or found[2], found[1])} not", clip(fold(text)))
    return words(_CONTRACTED.sub(lambda found: f" {_IN_FULL[found[1]]}" if found[1] else f"{found[2]} is", text))


def spelling_vectors(texts: Sequence[str]) -> np.ndarray:
    """Unit vectors of character n-grams, [texts, columns]."""
    return gram_vectors([read_wording(text) for text in texts], _SIGNS, _COLUMNS)


def gram_vectors(wordings: Sequence[Wording], weights: np.ndarray, columns: int) -> np.ndarray:
    """Unit vectors, [wordings, columns], to which each n-gram adds the weight that is listed for its hash."""
    grams = np.concatenate([wording.grams for wording in wordings])
    rows = np.arange(len(wordings)).repeat([len(wording.grams) for wording in wordings])
    vectors = np.zeros((len(wordings), columns), np.float32)
    np.add.at(vectors.reshape(-1), rows * columns + grams % columns, weights[grams])
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-6)[:, None]
    return vectors
