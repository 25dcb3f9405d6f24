"""An FAQ's words: which replies have each, and how much it says that one of them is meant."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .answers import Answer, KeyWords
from .lexicon import Word, vectors_of


class Stem(NamedTuple):
    replies: np.ndarray  # the places of those that have it
    rarity: float  # 1 for a word of one reply or none, and near 0 for a word of all


NEW_STEM = Stem(np.zeros(0, np.intp), 1)


class WordTable(NamedTuple):
    """The words of each reply's questions, or of its text. A row is padded with its first word, at no weight."""

    words: np.ndarray  # [replies, K]: places in the index
    weights: np.ndarray  # [replies, 3, K]: its `stem_roots`; its part of the row's weight; its weight as a key word
    lengths: list[int]

    def rows(self, replies: list[int], places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of some replies, given as a list and as an array, with no more padding than they need."""
        length = max(map(self.lengths.__getitem__, replies))
        return self.words[places, :length], self.weights[places, :, :length]


class WordIndex:
    def __init__(self, answers: Sequence[Answer]) -> None:
        self._replies = len(answers)
        self.spellings = set().union(*(answer.vocabulary for answer in answers))
        self._holders: dict[int, list[int]] = defaultdict(list)
        for place, answer in enumerate(answers):
            for stem in answer.stems:
                self._holders[stem].append(place)
        self._asked: dict[int, Stem] = {}
        in_questions, in_texts = [one.question_words for one in answers], [one.text_words for one in answers]
        words = dict.fromkeys(chain.from_iterable(own.words for own in (*in_questions, *in_texts)))
        self.vectors, self.stems = vectors_of(words), np.array([word.stem for word in words])
        places = dict(zip(words, count()))
        holding = np.array([len(self._holders[word.stem]) for word in words])
        rarity = (np.array([word.rarity for word in words]) * self._rarity(holding)).astype(np.float32)
        self.questions, self.texts = _table(in_questions, places, rarity), _table(in_texts, places, rarity)
        self._pairs = np.sort(np.concatenate([answer.pairs ^ place for place, answer in enumerate(answers)]))

    def stem_of(self, word: Word) -> Stem:
        """It is made when a message first has it, since a large pool's part is indexed for one request."""
        if word.stem not in self._holders:
            return NEW_STEM
        if word.stem not in self._asked:
            replies = self._holders[word.stem]
            self._asked[word.stem] = Stem(np.array(replies), float(self._rarity(len(replies))))
        return self._asked[word.stem]

    def overlap(self, words: Sequence[Word], stems: Sequence[Stem]) -> np.ndarray:
        """For each reply, the share of a message's words that it has, by their weight."""
        weights = [word.rarity * stem.rarity for word, stem in zip(words, stems, strict=True)]
        holders, total = [stem.replies for stem in stems], max(sum(weights), 1e-6)
        shares = np.array([weight / total for weight in weights]).repeat(list(map(len, holders)))
        return np.bincount(np.concatenate(holders), shares, self._replies)

    def has_pairs(self, pairs: np.ndarray, replies: np.ndarray) -> np.ndarray:
        """Whether each of the replies has each of the `pairs_of` some words, on one more axis."""
        wanted = pairs[..., None] ^ replies
        return self._pairs.take(self._pairs.searchsorted(wanted), mode="clip") == wanted

    def _rarity(self, holding: ArrayLike) -> np.ndarray:
        return 1 - np.log(holding) / np.log(self._replies + 1)


def _table(replies: Sequence[KeyWords], places: dict[Word, int], rarity: np.ndarray) -> WordTable:
    lengths = [len(own.words) for own in replies]
    is_word = np.arange(max(lengths)) < np.array(lengths)[:, None]
    words, (shares, roots) = np.zeros(is_word.shape, np.int64), np.zeros((2, *is_word.shape), np.float32)
    words[is_word] = [places[word] for own in replies for word in own.words]
    shares[is_word] = np.concatenate([own.shares for own in replies])
    roots[is_word] = np.concatenate([own.stem_roots for own in replies])
    words = np.where(is_word, words, words[:, :1])
    weights = shares * rarity[words]
    parts = weights / weights.sum(axis=1, keepdims=True).clip(1e-6)
    return WordTable(words, np.stack([roots, parts, weights], axis=1), lengths)
