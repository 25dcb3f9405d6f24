"""What the tagger knows of a word before training: a teacher's vector, and how common it is."""

from collections.abc import Callable, Container
from pathlib import Path
from typing import NamedTuple

import numpy as np
import wordfreq

from matcher.runtime.masking.tokens import split
from matcher.runtime.text.tfidf import fold

# How many of each language's commonest words are taken. Chinese and Japanese are read by the character.
_WORDS = {"en": 50_000, "de": 14_000, "es": 9000, "fr": 9000, "pt": 7000, "it": 7000, "nl": 7000, "zh": 12_000}
_WORDS |= dict.fromkeys(["sv", "da", "pl", "tr", "id", "ru", "ja"], 3500)
_SIZE = 128
_IN_ENGLISH, _IN_LOWER_CASE = -4, -2  # columns of the vectors


class Lexicon(NamedTuple):
    words: list[str]  # folded, the commonest first
    vectors: np.ndarray  # with a first row of zeros, for unknown words

    @classmethod
    def load(cls, path: Path) -> "Lexicon":
        with np.load(path) as arrays:
            return cls(arrays["words"].tolist(), arrays["vectors"])

    def in_lower_case(self) -> set[str]:
        """The words that are commonly written so."""
        return {self.words[row] for row in np.flatnonzero(self.vectors[1:, _IN_LOWER_CASE])}

    def as_written(self) -> list[str]:
        """The words, with a capital for each in Latin letters that is seldom written without."""
        lower_case = self.in_lower_case()
        return [word.capitalize() if word.isascii() and word not in lower_case else word for word in self.words]

    def unlike(self, names: Container[str]) -> list[str]:
        """Rarer English words that are hardly names: the half that a linear fit puts furthest from those given."""
        is_name, vectors = np.array([word in names for word in self.words]), self.vectors[1:].astype(np.float32)
        scores = vectors @ np.linalg.solve(vectors.T @ vectors + np.eye(vectors.shape[1]), vectors.T @ is_name)
        rows = np.flatnonzero((vectors[:, _IN_ENGLISH] > 0) & ~is_name)[len(self.words) // 100 :]
        return [self.words[row] for row in rows[scores[rows] <= np.median(scores[rows])]]

    def save(self, path: Path) -> None:
        np.savez_compressed(path, words=self.words, vectors=self.vectors)


def build_lexicon(encode: Callable[[list[str]], np.ndarray], count_pieces: Callable[[list[str]], list[int]]) -> Lexicon:
    """`count_pieces` is a cased tokenizer's: it splits a name less with its capital, and other words less without."""
    spellings: dict[str, str] = {}
    zipfs: dict[str, list[float]] = {}  # in English, and in the other language that uses it most
    for language, count in _WORDS.items():
        frequencies = wordfreq.get_frequency_dict(language)
        for entry in wordfreq.top_n_list(language, count):
            pieces = split(entry)
            for piece in filter(str.isalpha, pieces if language in ("zh", "ja") or len(pieces) == 1 else []):
                spellings.setdefault(fold(piece), piece)
                both = zipfs.setdefault(fold(piece), [0, 0])
                both[language != "en"] = max(both[language != "en"], 9 + np.log10(frequencies[entry]))
    words = sorted(spellings, key=lambda word: -max(zipfs[word][0], zipfs[word][1] - 1))
    texts = [spellings[word] for word in words]

    vectors = encode(texts)
    vectors = vectors - vectors.mean(axis=0)
    _, axes = np.linalg.eigh(vectors.T @ vectors)
    vectors = vectors @ axes[:, -_SIZE:]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    is_whole = [np.array(count_pieces(forms)) == 1 for forms in (texts, [text.title() for text in texts])]
    facts = np.column_stack([np.ones(len(words)), np.array([zipfs[word] for word in words]) / 4, *is_whole])
    return Lexicon(words, np.pad(np.hstack([3 * vectors, facts]), ((1, 0), (0, 0))).astype(np.float16))
