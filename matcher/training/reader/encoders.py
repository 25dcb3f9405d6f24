"""Stand-ins for the models and the languages that users bring, so that the reader learns how far to trust a match."""

import random
import re
import string
from collections.abc import Sequence

import numpy as np

from matcher.runtime.pool.faq.encoding import Encoder

_VOWELS = "aeiou"
_CONSONANTS = "".join(letter for letter in string.ascii_lowercase if letter not in _VOWELS)
_WORD = re.compile(r" ?([A-Za-z']+)")
_COMMON_CHARACTERS = range(0x4E10, 0x4F10)


class Remembering:
    """A model's vectors, each worked out once."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self.tokens_per_word = encoder, encoder.tokens_per_word
        self.is_transformer = encoder.is_transformer
        self._known: dict[str, np.ndarray] = {}

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        new = [text for text in dict.fromkeys(texts) if text not in self._known]
        if new:
            self._known.update(zip(new, self._encoder.vectors(new), strict=True))
        return np.array([self._known[text] for text in texts])


class Weakened:
    """A model that was trained on little: few dimensions, and a direction that all texts share. SMN has none."""

    is_transformer = False

    def __init__(self, encoder: Encoder, size: int, rng: random.Random) -> None:
        self._encoder, self.tokens_per_word = encoder, encoder.tokens_per_word
        numbers = np.random.default_rng(rng.getrandbits(32))
        width = encoder.vectors(["a"]).shape[1]
        self._projection = numbers.standard_normal((width, size), np.float32) / max(1, size) ** 0.5
        self._shared = rng.uniform(0, 1) * numbers.standard_normal(size, np.float32) / max(1, size) ** 0.5

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        vectors = self._encoder.vectors(texts) @ self._projection + self._shared
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)


class Cipher:
    """Another language: English with its letters swapped, so that only spelling is left to go by."""

    def __init__(self, rng: random.Random) -> None:
        letters = _VOWELS + _CONSONANTS
        swapped = "".join(rng.sample(_VOWELS, len(_VOWELS)) + rng.sample(_CONSONANTS, len(_CONSONANTS)))
        self._there = str.maketrans(letters + letters.upper(), swapped + swapped.upper())
        self._back = {after: before for before, after in self._there.items()}

    def write(self, text: str) -> str:
        return text.translate(self._there)

    def read(self, text: str) -> str:
        return text.translate(self._back)


class UnspacedCipher:
    """A language like Chinese: each word is a character of its own, and a long one has a common character after it."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = random.Random(rng.getrandbits(32))
        self._there: dict[str, str] = {}
        self._back = dict.fromkeys(_COMMON_CHARACTERS, "")

    def write(self, text: str) -> str:
        return _WORD.sub(lambda found: self._characters(found[1]), text)

    def read(self, text: str) -> str:
        return text.translate(self._back).strip()

    def _characters(self, word: str) -> str:
        if word.lower() not in self._there:
            own = _COMMON_CHARACTERS.stop + len(self._there)
            self._there[word.lower()] = chr(own) + chr(self._rng.choice(_COMMON_CHARACTERS)) * (len(word) > 3)
            self._back[own] = f" {word}"
        return self._there[word.lower()]


class Multilingual:
    """A model that reads a cipher as well as it reads English."""

    def __init__(self, encoder: Encoder, cipher: Cipher | UnspacedCipher, tokens: float = 1) -> None:
        """`tokens` is how many more of them a word takes in the cipher."""
        self._encoder, self._read, self._tokens = encoder, cipher.read, tokens
        self.is_transformer = encoder.is_transformer

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        return self._encoder.vectors([self._read(text) for text in texts])

    def tokens_per_word(self, words: Sequence[str]) -> float:
        return self._tokens * self._encoder.tokens_per_word([self._read(word) for word in words])
