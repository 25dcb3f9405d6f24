"""Vectors in which requests are near if they would get the same reply.

At a bank, being about a card makes no two requests alike. So the model's vectors are centred on the pool's questions,
and the directions in which one reply's questions differ are shrunk (within-class covariance normalisation).
"""

from collections.abc import Sequence

import numpy as np

from ...engine import Engine
from ...text.wording import spelling_vectors
from ..faq.encoding import ModelEncoder

_MOST_QUESTIONS = 2000
_FEW_QUESTIONS = 20  # what so many show counts half, since it is mostly noise
# Both were chosen on validation.
_SPELLING_SHARE = 0.25  # of a similarity; the model's vectors have the rest
_RIDGE = 3.0  # times the mean variance


class Embedder:
    def __init__(self, engine: Engine, questions: Sequence[tuple[str, str]]) -> None:
        """Each of the pool's questions comes after its reply's id."""
        self._encoder = ModelEncoder(engine)
        ids, texts = zip(*questions[:_MOST_QUESTIONS] or [("", "")], strict=True)
        vectors, owners = self._encoder.vectors(texts), np.unique(ids, return_inverse=True)[1]
        self._centre = vectors.sum(axis=0) / (len(vectors) + _FEW_QUESTIONS)

        means = np.array([vectors[owners == owner].mean(axis=0) for owner in range(owners.max() + 1)])
        deviations, count = vectors - means[owners], len(vectors) - len(means)
        variances, axes = np.linalg.eigh(deviations.T @ deviations)
        variances *= count / (count + len(variances)) / max(variances.mean(), 1e-9)
        self._whitening = axes / np.sqrt(variances + _RIDGE)

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors. A text that the model cannot read goes by its spelling alone."""
        meanings = self._encoder.vectors(texts)
        meanings = _unit((meanings - self._centre) @ self._whitening) * meanings.any(axis=1, keepdims=True)
        parts = meanings * (1 - _SPELLING_SHARE) ** 0.5, spelling_vectors(texts) * _SPELLING_SHARE**0.5
        return _unit(np.concatenate(parts, axis=1, dtype=np.float32))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-6)
