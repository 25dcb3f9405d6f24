"""Words and their rarity: the pool's keywords, and the baseline that evaluation prints."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, Japanese, Chinese, Korean
_WORD = re.compile(f"([{_UNSPACED}](?: ?[{_UNSPACED}])*)|[^\\W_{_UNSPACED}]+")


def words(text: str) -> list[str]:
    """Lower-case words. A script without spaces gives its characters and their pairs."""
    found = []
    for match in _WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        if match[1]:
            run = match[1].replace(" ", "")
            found += [*run, *(run[at : at + 2] for at in range(len(run) - 1))]
        else:
            found.append(match[0])
    return found


def idf(documents: int, holding: int) -> float:
    return math.log((documents + 1) / (holding + 1)) + 1


class TfIdf:
    def __init__(self, documents: Iterable[str]) -> None:
        distinct = set(documents)
        self._documents = len(distinct)
        self._holding = Counter(word for text in distinct for word in set(words(text)))

    def score(self, context: Sequence[str], candidates: Sequence[str]) -> np.ndarray:
        """The cosine of the whole context with each candidate."""
        query = self._vector("\n".join(context))
        vectors = map(self._vector, candidates)
        return np.array([sum(weight * query.get(word, 0.0) for word, weight in own.items()) for own in vectors])

    def _vector(self, text: str) -> dict[str, float]:
        counts = Counter(words(text))
        weights = {w: (1 + math.log(n)) * idf(self._documents, self._holding[w]) for w, n in counts.items()}
        norm = math.hypot(*weights.values())
        return {word: weight / norm for word, weight in weights.items()}
