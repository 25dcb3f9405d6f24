"""Judging suggestions by meaning, with a sentence encoder that the pool does not use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from matcher.runtime.errors import InputError, ModelError

Judge = Callable[[list[str]], np.ndarray]  # one vector for each text

# Cosines, as set for all-mpnet-base-v2: a suggestion with the sent reply, and two suggestions with each other.
FITS, TWINS = 0.7, 0.8


@dataclass(frozen=True)
class Judged:
    """Shares of all turns, by meaning."""

    first_fits: float
    one_of_three_fits: float
    twins: float  # lists with two near-duplicate suggestions
    first_probability: float  # the mean, which should be near `first_fits`


def load_judge(name: str) -> Judge:
    """A Sentence Transformers model, by its name on the Hugging Face Hub or its folder."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError(f"--judge needs {error.name}; install the `encoder` extra of reply-matcher") from None
    try:
        model = SentenceTransformer(name)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelError(f"cannot load the judge {name}: {cause}; name a Sentence Transformers model") from None
    return lambda texts: np.asarray(model.encode(texts, show_progress_bar=False))


def judge_lists(
    judge: Judge, sent: Sequence[str], lists: Sequence[Sequence[str]], first_probabilities: np.ndarray
) -> tuple[Judged, np.ndarray]:
    """The figures, and for each turn whether its first suggestion fits what was sent."""
    texts = list(dict.fromkeys([*sent, *(text for suggestions in lists for text in suggestions)]))
    vectors = np.asarray(judge(texts), np.float32)
    unit = dict(zip(texts, vectors / np.linalg.norm(vectors, axis=1, keepdims=True), strict=True))
    fits = [[unit[text] @ unit[true] >= FITS for text in offered] for true, offered in zip(sent, lists, strict=True)]
    twins = [any(unit[one] @ unit[other] >= TWINS for one, other in combinations(offered, 2)) for offered in lists]
    first = np.array([any(row[:1]) for row in fits])
    shares = (first, [any(row) for row in fits], twins, first_probabilities)
    return Judged(*(float(np.mean(share)) for share in shares)), first
