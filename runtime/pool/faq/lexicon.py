"""A vector and a rarity for each word. They ship with the reader, so they are the same under every model."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...text.terms import stem

UNKNOWN = 0  # the row of a word that the lexicon lacks; its vector is zero
_CACHED_WORDS = 32_768


class Words(NamedTuple):
    """Each array has an entry for each word."""

    rows: np.ndarray  # in the lexicon
    stems: np.ndarray  # hashed
    pairs: np.ndarray  # a hash of its stem and the one before it
    vectors: np.ndarray  # of unit length; an unknown word's stands for its spelling
    rarity: np.ndarray  # from 0 for "the" to 1 for an unknown word

    @property
    def bag(self) -> np.ndarray:
        """A unit vector for all the words, in which rare ones count most."""
        total = np.square(self.rarity) @ self.vectors
        return total / max(float(np.sqrt(total @ total)), 1e-6)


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

    def read(self, words: Sequence[str]) -> Words:
        """An empty text is read as one word that matches nothing."""
        rows, stems, vectors = zip(*map(self._look_up, words or [""]), strict=True)
        found = np.array(rows)
        pairs = [stem + 31 * before for stem, before in zip(stems, (0, *stems), strict=False)]
        return Words(found, np.array(stems), np.array(pairs), np.array(vectors), self.rarity[found])

    def _word(self, word: str) -> tuple[int, int, np.ndarray]:
        root = stem(word)
        row = self.rows.get(word) or self.rows.get(root, UNKNOWN)
        vector = self.vectors[row].astype(np.float32)
        if row == UNKNOWN:
            padded = f" {word[:40]} "
            for start in range(len(padded) - 2):
                code = zlib.crc32(padded[start : start + 3].encode(errors="replace"))
                vector[code % len(vector)] += 1 if code >> 31 else -1
        return row, hash(root) >> 8, vector / max(float(np.sqrt(vector @ vector)), 1e-6)
