"""How alike two texts are by their spelling alone, and the small words that set alike texts apart."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from matcher.runtime.text.tfidf import clip, fold, words

_LONGEST_GRAM = 5
_READ_CHARACTERS = 400
_COLUMNS = 2048
_KEPT_TEXTS = 8192

_NEGATED = re.compile(r"\b(?:(ca|wo|do|does|did|is|are|was|were|has|have|had|could|would|should)n'?t|(ca)nnot)\b")
_CONTRACTED = re.compile(r"(?<=\w)'(m|re|ve|ll|d)\b|\b(it|that|what|where|how|who|when|there|here)'s\b")
_IN_FULL = {"ca": "can", "wo": "will", "m": "am", "re": "are", "ve": "have", "ll": "will", "d": "would"}
NEGATIONS = frozenset({"not", "never", "nicht", "kein", "keine", "pas", "nao", "niet", "не", "不", "没"})
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
_NAME = re.compile(r"(?<=[\w,] )[A-Z\u00c0-\u00de\u0391-\u03a9\u0410-\u042f]\w+")  # capitalised inside a sentence


class Wording(NamedTuple):
    words: tuple[str, ...]  # folded, with contractions spelled out
    grams: np.ndarray  # 16-bit hashes of its distinct runs of two to five characters


class Facts(NamedTuple):
    """What must agree for two texts to say the same, however alike they are."""

    numbers: tuple[str, ...]
    negated: bool
    names: frozenset[str]

    def contradict(self, other: "Facts") -> bool:
        if self.numbers != other.numbers or self.negated != other.negated:
            return True
        return not (self.names <= other.names or other.names <= self.names)


def read_wording(text: str) -> Wording:
    return _read_wording(clip(text))


def read_facts(text: str) -> Facts:
    return _read_facts(clip(text))


@lru_cache(_KEPT_TEXTS)
def _read_wording(text: str) -> Wording:
    found = _plain_words(text) or text.split()
    spelled = f" {' '.join(found)[:_READ_CHARACTERS]} "
    characters = np.frombuffer(spelled.encode("utf-32-le", "replace"), np.uint32)
    runs = [characters]
    for length in range(2, _LONGEST_GRAM + 1):
        runs.append((runs[-1][:-1] * np.uint32(0x9E3779B1)) ^ characters[length - 1 :])
    hashes = (np.concatenate(runs[1:]) * np.uint32(0x85EBCA6B)) >> 16
    return Wording(tuple(found), np.array(list(set(hashes.tolist())), np.uint16))


@lru_cache(_KEPT_TEXTS)
def _read_facts(text: str) -> Facts:
    negated = not NEGATIONS.isdisjoint(_plain_words(text))
    return Facts(tuple(_NUMBER.findall(text)), negated, frozenset(map(fold, _NAME.findall(text))))


def _plain_words(text: str) -> list[str]:
    text = _NEGATED.sub(lambda found: f"{_IN_FULL.get(found[1] or found[2], found[1])} not", fold(text))
    return words(_CONTRACTED.sub(lambda found: f" {_IN_FULL[found[1]]}" if found[1] else f"{found[2]} is", text))


def wording_vectors(wordings: Sequence[Wording], *, by_rarity: bool = True) -> np.ndarray:
    """Unit vectors of character n-grams, [texts, columns]. `by_rarity` weighs each by its idf among these texts."""
    grams = np.concatenate([wording.grams for wording in wordings]).astype(np.intp)
    rows = np.arange(len(wordings)).repeat([len(wording.grams) for wording in wordings])
    weights = np.ones(len(grams), np.float32)
    if by_rarity:
        weights += np.log((len(wordings) + 1) / (np.bincount(grams)[grams] + 1), dtype=np.float32)
    # Grams that share a column have random signs, so their collisions cancel out.
    vectors = np.zeros(len(wordings) * _COLUMNS, np.float32)
    np.add.at(vectors, rows * _COLUMNS + grams % _COLUMNS, np.where(grams & 0x8000, weights, -weights))
    vectors = vectors.reshape(-1, _COLUMNS)
    return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors)).clip(1e-6)[:, None]
