"""Matching whole messages with the examples of an FAQ: each reply's questions, and then its own text.

The main match is a kernel ridge regression from the examples to their replies. It learns which differences tell two
replies apart, which the nearest question cannot. It is solved once, so a message costs a few products.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...graphs.products import MOST_WITH_ONE_VECTOR, products
from ...text.wording import Wording, gram_vectors
from .answers import Answer

# The rows of a message's scores. The first three are with a reply's nearest question.
COSINE, SPELLING, BAG, TEXT_COSINE, OVERLAP, REGRESSION, MEAN_COSINE, TEXT_SPELLING, SENTENCE_BAG = range(9)
# The kernel's weights for the model's vectors, the spelling and the bag of words, chosen on validation questions.
_BY_VECTOR, _BY_SPELLING, _BY_BAG = 1.0, 0.3, 0.2
_SHARPNESS, _REGULARISATION = 1.5, 0.1
_COLUMNS = 1024  # that character n-grams are hashed to
_KERNEL = BAG + 1  # the row that follows a message's three similarities
_IN_PLACE_OF_A_TEXT = np.array([0, 0, 0, -1], np.float32)[:, None, None]  # in those rows, so that only questions count
# They make a text's kernel with itself 1: for one that the model cannot read, and for any other.
_SCALES = np.array([_BY_SPELLING + _BY_BAG, _BY_VECTOR + _BY_SPELLING + _BY_BAG], np.float32) ** -0.5


class Regression:
    def __init__(self, answers: Sequence[Answer]) -> None:
        self._sizes = np.array([len(answer.wordings) for answer in answers])
        self.starts, self._texts = self._sizes.cumsum() - self._sizes, self._sizes.cumsum() - 1  # among the examples
        self._question_counts = np.maximum(self._sizes - 1, 1).astype(np.float32)
        self.wordings = [wording for answer in answers for wording in answer.wordings]
        self._places = np.arange(len(self.wordings), dtype=np.int32)
        self._gram_weights = _gram_weights(self.wordings)
        spellings = gram_vectors(self.wordings, self._gram_weights, _COLUMNS)
        self._spellings = np.ascontiguousarray(spellings.T)
        self._vectors = np.concatenate([answer.vectors for answer in answers])
        self._bags = np.concatenate([answer.bags for answer in answers] + [answer.sentence_bags for answer in answers])
        self._sentence_starts = np.cumsum([len(self.wordings)] + [len(answer.sentence_bags) for answer in answers[:-1]])
        self._scales = _scales(self._vectors)

        bags, cosines = self._bags[: len(self.wordings)], self._vectors @ self._vectors.T
        kernel = _kernel(cosines, spellings @ spellings.T, bags @ bags.T)
        kernel *= self._scales
        kernel *= self._scales[:, None]
        self.reply_facts = self._reply_facts(answers, cosines, kernel)
        kernel[np.diag_indices(len(kernel))] += _REGULARISATION
        targets = np.eye(len(answers), dtype=np.float32).repeat(self._sizes, axis=0)
        self._coefficients = np.ascontiguousarray(np.linalg.solve(kernel, targets).T)  # [replies, examples]

    def match(
        self, wordings: Sequence[Wording], vectors: np.ndarray, bags: np.ndarray, scores: np.ndarray
    ) -> np.ndarray:
        """Fill in some messages' `scores` [rows, messages, replies], but for the overlap.

        Returns each reply's nearest example, [messages, replies]: one of its questions, or its text if it has none.
        """
        count, by_bag = len(self.wordings), products(bags, self._bags)
        rows = np.empty((_KERNEL + 1, len(wordings), count), np.float32)
        rows[COSINE], rows[BAG] = products(vectors, self._vectors), by_bag[:, :count]
        for place, wording in enumerate(wordings):
            rows[SPELLING, place] = self._by_spelling(wording)
        kernel = np.multiply(_kernel(rows[COSINE], rows[SPELLING], rows[BAG]), self._scales, out=rows[_KERNEL])
        scores[REGRESSION] = products(kernel, self._coefficients) * _scales(vectors)[:, None]
        scores[SENTENCE_BAG] = np.maximum.reduceat(by_bag, self._sentence_starts, axis=1)
        scores[TEXT_COSINE], scores[TEXT_SPELLING] = rows[:BAG].take(self._texts, axis=2)

        rows[:, :, self._texts] = _IN_PLACE_OF_A_TEXT
        best = np.maximum.reduceat(rows, self.starts, axis=2)
        scores[:_KERNEL] = best[:_KERNEL]
        scores[MEAN_COSINE] = np.add.reduceat(rows[COSINE], self.starts, axis=1) / self._question_counts
        is_best = kernel == best[_KERNEL].repeat(self._sizes, axis=1)
        return np.maximum.reduceat(is_best * self._places, self.starts, axis=1)

    def _by_spelling(self, wording: Wording) -> np.ndarray:
        """The cosines of `gram_vectors`, from only the columns that the message has."""
        spelling = np.bincount(wording.grams % _COLUMNS, self._gram_weights.take(wording.grams))
        (columns,) = spelling.nonzero()
        weights = (spelling.take(columns) / max(math.sqrt(spelling.dot(spelling)), 1e-6)).astype(np.float32)
        step, total = MOST_WITH_ONE_VECTOR // len(self.wordings), np.zeros(len(self.wordings), np.float32)
        for start in range(0, len(columns), step):
            total += weights[start : start + step].dot(self._spellings.take(columns[start : start + step], axis=0))
        return total

    def _reply_facts(self, answers: Sequence[Answer], cosines: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        """[8, replies]: what tells the reader how much a match with this reply, under this model, is worth."""
        counts, is_question = self._question_counts, np.ones(len(kernel), np.float32)
        is_question[self._texts] = 0

        def between_replies(similarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The mean similarity of a reply's own questions, and of its questions with each other reply's."""
            rows = np.add.reduceat(similarities * is_question, self.starts, axis=1)
            sums = np.add.reduceat(rows * is_question[:, None], self.starts)
            with_itself = np.add.reduceat(similarities.diagonal() * is_question, self.starts)
            own = (sums.diagonal() - with_itself) / np.maximum(counts * (counts - 1), 1)
            np.fill_diagonal(sums, 0)
            return own, sums / counts / counts[:, None]

        own_cosine, other_cosines = between_replies(cosines)
        own_kernel, other_kernels = between_replies(kernel)
        sizes = [(len(answer.questions), answer.question_length, len(answer.wordings[-1].plain)) for answer in answers]
        typical = other_cosines.sum(axis=1) / max(1, len(answers) - 1)
        similarities = own_cosine, other_cosines.max(axis=1), typical, own_kernel, other_kernels.max(axis=1)
        return np.array([*np.log1p(sizes).T / 4, *similarities], np.float32)


def _scales(vectors: np.ndarray) -> np.ndarray:
    return _SCALES.take(vectors.any(axis=1))


def _kernel(cosines: np.ndarray, spellings: np.ndarray, bags: np.ndarray) -> np.ndarray:
    """It is 0 for unrelated texts, so that a pool of few replies does not share them out among its own."""
    by_vector = np.expm1(_SHARPNESS * cosines) * (_BY_VECTOR / math.expm1(_SHARPNESS))
    return by_vector + _BY_SPELLING * spellings + _BY_BAG * bags * np.abs(bags)


def _gram_weights(wordings: Sequence[Wording]) -> np.ndarray:
    """For each hash of a character n-gram, its rarity among the examples."""
    holding = np.bincount(np.concatenate([wording.grams for wording in wordings]), minlength=2**16)
    by_count = 1 + np.log((len(wordings) + 1) / np.arange(1, len(wordings) + 2), dtype=np.float32)
    weights = by_count[holding]
    weights[2**15 :] *= -1  # so that the grams that share a column cancel out
    return weights
