"""Matching whole messages with every reply of an FAQ.

The main match is a kernel ridge regression from the example questions to their replies. It learns which differences
tell two replies apart, which the nearest question cannot. It is solved once, so a message costs a few products.
"""

import math
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ...text.wording import Wording, gram_vectors, read_wording
from ...threads.forks import reset_after_fork
from ...threads.products import product
from . import typos
from .answers import Answer
from .encoding import Encoder
from .lexicon import Lexicon, Words

# The rows of `Match.scores`. The first three are with a reply's nearest question.
COSINE, SPELLING, BAG, TEXT_COSINE, OVERLAP, REGRESSION, MEAN_COSINE, TEXT_SPELLING, SENTENCE_BAG = range(9)
MOST_WORDS = 32  # of a message, that are matched one by one
# The kernel's weights for the model's vectors, the spelling and the bag of words, chosen on validation questions.
_BY_VECTOR, _BY_SPELLING, _BY_BAG = 1.0, 0.3, 0.2
_SHARPNESS, _REGULARISATION = 1.5, 0.1
_COLUMNS = 1024  # that character n-grams are hashed to
_CAPITALISED = re.compile(r"(?<=\w )[A-Z]\w+")  # inside a sentence
_CACHED_MATCHES = 1024
_CACHED_SCORES = 40_000  # the cached matches times the replies, so that a large FAQ keeps fewer


class Match(NamedTuple):
    """One message against every reply."""

    wording: Wording  # with its typos corrected
    words: Words
    vector: np.ndarray
    tokens_per_word: float
    word_facts: np.ndarray  # [words, 4]: its rarity among the replies; whether any has it; a number; capitalised
    scores: np.ndarray  # [9, replies]
    nearest: np.ndarray  # [replies]: the place of its nearest question among its examples


class Faq:
    """Threads can share one."""

    def __init__(self, answers: Sequence[Answer], encoder: Encoder, lexicon: Lexicon) -> None:
        self.answers, self._encoder, self._lexicon = answers, encoder, lexicon
        self.has_transformer = encoder.is_transformer
        sizes = np.array([len(answer.wordings) for answer in answers])
        self._starts, self._texts = sizes.cumsum() - sizes, sizes.cumsum() - 1  # of each reply's examples
        self._owners = np.arange(len(answers)).repeat(sizes)
        self._question_counts = np.maximum(sizes - 1, 1).astype(np.float32)
        self._is_question = np.ones(sizes.sum(), np.float32)
        self._is_question[self._texts] = 0
        self._index_words()
        self._index_examples()
        self._matches: LRUCache[str, Match] = LRUCache(
            min(_CACHED_MATCHES, len(self) + 64, _CACHED_SCORES // len(answers) + 32)
        )
        self._lock = threading.Lock()
        reset_after_fork(self)

    def after_fork(self) -> None:
        if self._lock.locked():  # then the cache may be half updated
            self._matches, self._lock = LRUCache(self._matches.maxsize), threading.Lock()

    def __len__(self) -> int:
        """The number of examples."""
        return len(self._owners)

    def match(self, texts: Sequence[str]) -> list[Match]:
        """Matches are cached, since each of a conversation's requests brings its earlier messages again."""
        with self._lock:
            known = {text: self._matches[text] for text in texts if text in self._matches}
        new = [text for text in dict.fromkeys(texts) if text not in known]
        if new:
            found = dict(zip(new, self._match(new), strict=True))
            with self._lock:
                self._matches.update(found)
            known |= found
        return [known[text] for text in texts]

    def _index_words(self) -> None:
        holders = defaultdict(list)
        for place, answer in enumerate(self.answers):
            for stem in set(answer.words.stems.tolist()):
                holders[stem].append(place)
        self._holders = dict(holders)
        self._vocabulary = set().union(*(answer.vocabulary for answer in self.answers))
        # It is 1 for a word of one reply, and near 0 for a word of all.
        self._rarity_here = {stem: 1 - math.log(len(own), len(self.answers) + 1) for stem, own in holders.items()}
        self.key_weights = []  # how much each of a reply's words says that it is this reply which is meant
        for answer in self.answers:
            rarity_here = np.array([self._rarity_here[stem] for stem in answer.words.stems.tolist()], np.float32)
            self.key_weights.append(answer.shares * answer.words.rarity * rarity_here)
        self.by_question: dict[str, list[int]] = {}  # the replies that have a question with these words
        for place, answer in enumerate(self.answers):
            for plain in {wording.plain for wording in answer.wordings[:-1]}:
                self.by_question.setdefault(plain, []).append(place)

    def _index_examples(self) -> None:
        answers = self.answers
        wordings = [wording for answer in answers for wording in answer.wordings]
        holding = np.bincount(np.concatenate([wording.grams for wording in wordings]), minlength=2**16)
        by_count = 1 + np.log((len(wordings) + 1) / np.arange(1, len(wordings) + 2), dtype=np.float32)
        self._gram_weights = by_count[holding]
        self._gram_weights[2**15 :] *= -1  # so that the grams that share a column cancel out
        spellings = self._spelling(wordings)
        self._spellings = np.ascontiguousarray(spellings.T)
        self._vectors = np.concatenate([answer.vectors for answer in answers])
        self._bags = np.concatenate([answer.bags for answer in answers])
        self._sentence_bags = np.concatenate([answer.sentence_bags for answer in answers])
        self._sentence_starts = np.cumsum([0] + [len(answer.sentence_bags) for answer in answers[:-1]])
        self._scales = _scales(self._vectors)

        cosines = self._vectors @ self._vectors.T
        kernel = self._kernel((cosines, spellings @ spellings.T, self._bags @ self._bags.T), self._scales)
        self.reply_facts = self._reply_facts(cosines, kernel)
        kernel[np.diag_indices(len(kernel))] += _REGULARISATION
        targets = (self._owners[:, None] == np.arange(len(answers))).astype(np.float32)
        self._coefficients = np.ascontiguousarray(np.linalg.solve(kernel, targets).T)  # [replies, examples]

    def _reply_facts(self, cosines: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        """[replies, 8]: what tells the reader how much a match with this reply, under this model, is worth."""
        answers, counts = self.answers, self._question_counts

        def between_replies(similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The mean similarity of a reply's own questions, and of its questions with each other reply's."""
            rows = np.add.reduceat(similarities * self._is_question, self._starts, axis=1)
            sums = np.add.reduceat(rows * self._is_question[:, None], self._starts)
            with_itself = np.add.reduceat(similarities.diagonal() * self._is_question, self._starts)
            own = (sums.diagonal() - with_itself) / np.maximum(counts * (counts - 1), 1)
            np.fill_diagonal(sums, 0)
            return own, sums / counts / counts[:, None]

        own_cosine, other_cosines = between_replies(cosines)
        own_kernel, other_kernels = between_replies(kernel)
        sizes = [(len(answer.questions), answer.question_length, len(answer.wordings[-1].plain)) for answer in answers]
        typical = other_cosines.sum(axis=1) / max(1, len(answers) - 1)
        similarities = own_cosine, other_cosines.max(axis=1), typical, own_kernel, other_kernels.max(axis=1)
        return np.column_stack([np.log1p(sizes) / 4, *similarities]).astype(np.float32)

    def _match(self, typed: Sequence[str]) -> list[Match]:
        texts = [typos.corrected(text, self._lexicon.rows.__contains__, self._vocabulary) for text in typed]
        wordings, vectors = [read_wording(text) for text in texts], self._encoder.vectors(texts)
        spelled = [_two_ends(wording.words) for wording in wordings]
        words = [self._lexicon.read(its_words) for its_words in spelled]
        scores, nearest = self._match_whole(wordings, vectors, np.array([one.bag for one in words]))
        matches = []
        for place, text in enumerate(texts):
            facts = self._word_facts(text, spelled[place], words[place])
            scores[place, OVERLAP] = self._overlap(words[place], facts[:, 0])
            tokens_per_word = self._encoder.tokens_per_word(spelled[place])
            found = vectors[place], tokens_per_word, facts, scores[place].copy(), nearest[place].copy()
            matches.append(Match(wordings[place], words[place], *found))
        return matches

    def _match_whole(
        self, wordings: Sequence[Wording], vectors: np.ndarray, bags: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`Match.scores` but for the overlap, and `Match.nearest`, for each of some messages."""
        similarities = np.empty((3, len(wordings), len(self)), np.float32)  # in the order of the first three scores
        similarities[COSINE], similarities[BAG] = product(self._vectors, vectors.T).T, product(self._bags, bags.T).T
        for row, spelling in zip(similarities[SPELLING], self._spelling(wordings), strict=True):
            columns = spelling.nonzero()[0]
            row[:] = spelling[columns] @ self._spellings[columns]
        kernel = self._kernel(similarities, _scales(vectors))
        with_questions = similarities * self._is_question

        scores = np.zeros((9, len(wordings), len(self.answers)), np.float32)
        scores[: BAG + 1] = np.maximum.reduceat(with_questions, self._starts, axis=2)
        scores[TEXT_COSINE], scores[TEXT_SPELLING] = similarities[:2, :, self._texts]
        scores[REGRESSION] = product(self._coefficients, kernel.T).T
        scores[MEAN_COSINE] = np.add.reduceat(with_questions[COSINE], self._starts, axis=1) / self._question_counts
        scores[SENTENCE_BAG] = np.maximum.reduceat(product(self._sentence_bags, bags.T), self._sentence_starts).T

        kernel[:, self._texts] = -1
        is_best = kernel == np.maximum.reduceat(kernel, self._starts, axis=1)[:, self._owners]
        nearest = np.maximum.reduceat(is_best * np.arange(len(self)), self._starts, axis=1) - self._starts
        return scores.transpose(1, 0, 2), nearest

    def _word_facts(self, text: str, spelled: Sequence[str], words: Words) -> np.ndarray:
        capitalised = {word.lower() for word in _CAPITALISED.findall(text)}
        facts = [
            (self._rarity_here.get(stem, 1), stem in self._holders, word.isdigit(), word in capitalised)
            for word, stem in zip(spelled or [""], words.stems.tolist(), strict=True)
        ]
        return np.array(facts, np.float32)

    def _overlap(self, words: Words, rarity_here: np.ndarray) -> np.ndarray:
        """For each reply, the share of a message's words that it has, by their weight."""
        weights, holders = words.rarity * rarity_here, [self._holders.get(stem, ()) for stem in words.stems.tolist()]
        replies = np.fromiter(chain.from_iterable(holders), np.intp)
        shared = np.bincount(replies, weights.repeat(list(map(len, holders))), len(self.answers))
        return shared / max(weights.sum(), 1e-6)

    def _kernel(self, similarities: Iterable[np.ndarray], scales: np.ndarray) -> np.ndarray:
        """It is 0 for unrelated texts, so that a pool of few replies does not share them out among its own."""
        cosines, spellings, bags = similarities
        by_vector = np.expm1(_SHARPNESS * cosines) * (_BY_VECTOR / math.expm1(_SHARPNESS))
        return (by_vector + _BY_SPELLING * spellings + _BY_BAG * bags * np.abs(bags)) * scales[:, None] * self._scales

    def _spelling(self, wordings: Sequence[Wording]) -> np.ndarray:
        """A unit vector of each text's character n-grams, which are weighed by their rarity among the examples."""
        return gram_vectors(wordings, self._gram_weights, _COLUMNS)


def _two_ends(words: list[str]) -> list[str]:
    return words if len(words) <= MOST_WORDS else words[: MOST_WORDS // 2] + words[-MOST_WORDS // 2 :]


def _scales(vectors: np.ndarray) -> np.ndarray:
    """They make a text's kernel with itself 1, whether the model can read it or not."""
    return np.power(_BY_VECTOR * vectors.any(axis=1) + _BY_SPELLING + _BY_BAG, -0.5, dtype=np.float32)
