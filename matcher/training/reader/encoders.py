"""Stand-ins for the models and the languages that users bring, so that the reader learns how far to trust a match."""

import random
import string
from collections.abc import Sequence

import numpy as np

from matcher.runtime.pool.faq.encoding import Encoder

_VOWELS = "aeiou"
_CONSONANTS = "".join(letter for letter in string.ascii_lowercase if letter not in _VOWELS)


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
        self.there = str.maketrans(letters + letters.upper(), swapped + swapped.upper())
        self.back = {after: before for before, after in self.there.items()}


class Multilingual:
    """A model that reads the cipher as well as it reads English."""

    def __init__(self, encoder: Encoder, cipher: Cipher) -> None:
        self._encoder, self._back = encoder, cipher.back
        self.is_transformer = encoder.is_transformer

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        return self._encoder.vectors([text.translate(self._back) for text in texts])

    def tokens_per_word(self, words: Sequence[str]) -> float:
        return 1.25 * self._encoder.tokens_per_word([word.translate(self._back) for word in words])
