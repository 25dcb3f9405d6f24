"""A vector and a rarity for each word. They ship with the reader, so they are the same under every model."""

import math
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...text.terms import stem

UNKNOWN = 0  # the row of a word that the lexicon lacks; its vector is zero
_CACHED_WORDS = 32_768


@dataclass(frozen=True, slots=True, eq=False)
class Word:
    row: int  # in the lexicon
    stem: int  # hashed
    rarity: float  # from 0 for "the" to 1 for an unknown word
    vector: bytes  # float32, of unit length; an unknown word's stands for its spelling
    length: float  # of its vector in the lexicon


def vectors_of(words: Collection[Word]) -> np.ndarray:
    return np.frombuffer(b"".join([word.vector for word in words]), np.float32).reshape(len(words), -1)


def bag_of(words: Sequence[Word]) -> np.ndarray:
    """A unit vector for all the words, in which rare ones count most."""
    total = np.array([word.rarity**2 for word in words], np.float32).dot(vectors_of(words))
    total /= max(math.sqrt(total.dot(total)), 1e-6)
    return total


def pairs_of(words: Sequence[Word]) -> list[int]:
    """For each word, a hash of its stem and the one before it."""
    return [words[0].stem] + [word.stem + 31 * before.stem for before, word in pairwise(words)]


class Lexicon:
    def __init__(self, words: Sequence[str], vectors: np.ndarray, rarity: np.ndarray) -> None:
        """`vectors` are int8. The first row of each array is for unknown words."""
        self.words, self.vectors, self.rarity = words, vectors, rarity.astype(np.float32)
        self.rows = {word: row for row, word in enumerate(words)}
        self._look_up = lru_cache(_CACHED_WORDS)(self._word)

    def __reduce__(self) -> tuple[type, tuple[Sequence[str], np.ndarray, np.ndarray]]:
        """Training hands it to other processes, without its cache."""
        return Lexicon, (self.words, self.vectors, self.rarity)

    @classmethod
    def load(cls, path: Path) -> "Lexicon":
        with np.load(path) as arrays:
            return cls(arrays["words"].tobytes().decode().split("\n"), arrays["vectors"], arrays["rarity"])

    def save(self, path: Path) -> None:
        words = np.frombuffer("\n".join(self.words).encode(), np.uint8)
        np.savez_compressed(path, words=words, vectors=self.vectors, rarity=self.rarity.astype(np.float16))

    def read(self, words: Sequence[str]) -> list[Word]:
        """An empty text is read as one word that matches nothing."""
        return list(map(self._look_up, words or [""]))

    def _word(self, word: str) -> Word:
        root = stem(word)
        row = self.rows.get(word) or self.rows.get(root, UNKNOWN)
        vector = self.vectors[row].astype(np.float32)
        length = norm = math.sqrt(vector.dot(vector))
        if row == UNKNOWN:
            padded = f" {word[:40]} "
            for start in range(len(padded) - 2):
                code = zlib.crc32(padded[start : start + 3].encode(errors="replace"))
                vector[code % len(vector)] += 1 if code >> 31 else -1
            norm = math.sqrt(vector.dot(vector))
        return Word(row, hash(root) >> 8, float(self.rarity[row]), (vector / max(norm, 1e-6)).tobytes(), length)
