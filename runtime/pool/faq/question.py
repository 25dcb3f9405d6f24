"""A text that the user has asked, as the pool compares it with stored ones."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...engine import Engine
from ...text.terms import stem
from ...text.tfidf import UNSPACED, words
from ...text.wording import Wording, read_wording, wording_vectors
from ..store import Example, View

# What a question is compared by. Each has its own weights.
BY_MEANINGS, BY_TOPICS, BY_SPELLING = "meanings", "topics", "spelling"
_VECTOR_SHARE = {BY_MEANINGS: 0.75, BY_TOPICS: 0.5, BY_SPELLING: 0.0}  # in `likeness`
_OPPOSITE = 0.1  # what `likeness` loses if only one of two texts is negated
_UNSPACED = re.compile(f"[{UNSPACED}]")
_CHECKED_WORDS, _CHECKED_CHARACTERS = 20, 200
_WORD = re.compile(r"(?<![\w'\u2019@./-])[A-Za-z]{4,16}(?![\w'\u2019@])")
_MOST_MENDED = 3


@dataclass(frozen=True)
class Question:
    typed: str
    text: str  # with its slips mended
    wording: Wording
    vector: np.ndarray | None
    compared: str

    @classmethod
    def read(cls, view: View, typed: str) -> "Question":
        engine, text = view.engine, _mended(view, typed)
        if view.index is None or not can_read(engine, text):
            return cls(typed, text, read_wording(text), None, BY_SPELLING)
        compared = BY_MEANINGS if engine.manifest.meanings else BY_TOPICS
        return cls(typed, text, read_wording(text), engine.vectors([text], "turn")[0], compared)

    def likeness(self, examples: Sequence[Example]) -> np.ndarray:
        """To each example: 1 for the same words, and about 0.5 for another question of the same form."""
        wordings = [read_wording(one.text) for one in examples]
        spellings = wording_vectors([*wordings, self.wording], by_rarity=False)
        likeness = spellings[:-1] @ spellings[-1]
        if self.vector is not None:
            cosines = np.array([0 if one.vector is None else one.vector @ self.vector for one in examples])
            likeness += _VECTOR_SHARE[self.compared] * (cosines - likeness)
        return likeness - _OPPOSITE * np.array([one.negated != self.wording.negated for one in wordings])


def can_read(engine: Engine, text: str) -> bool:
    """Whether the model has tokens for most of a text. To it, all emoji or all Tamil words may look the same."""
    if text.isascii():
        return any(map(str.isalnum, text))
    found = words(text[:_CHECKED_CHARACTERS])[:_CHECKED_WORDS]
    tokenizer, unread = engine.tokenizer.for_meanings, 0
    for word in found:
        if not word.isascii():
            ids, _ = tokenizer.ids(word)
            spelled_out = len(ids) > 0.6 * len(word) and not _UNSPACED.match(word)
            unread += spelled_out or not all(map(tokenizer.spell, ids))
    return 3 * unread < len(found)


def _mended(view: View, text: str) -> str:
    """Replace each word that neither the model nor the pool knows with one of the pool's that is one slip away."""
    tokenizer = view.engine.tokenizer.for_meanings

    def is_token(word: str) -> bool:
        ids, _ = tokenizer.ids(word)
        return len(ids) == 1 and bool(tokenizer.spell(ids[0]))

    def held(candidates: Sequence[str]) -> dict[str, int]:
        stems = [stem(word) for word in candidates]
        documents = view.document_counts(stems)
        return {word: documents[term] for word, term in zip(candidates, stems, strict=True) if term in documents}

    rare = [word for word in dict.fromkeys(map(str.lower, _WORD.findall(text)[:50])) if not is_token(word)]
    known, mended = held(rare), {}
    for word in [word for word in rare if word not in known][:_MOST_MENDED]:
        if found := held(_slips(word)):
            mended[word] = max(found, key=lambda other: (is_token(other), sorted(other) == sorted(word), found[other]))
    return _WORD.sub(lambda word: mended.get(word[0].lower(), word[0]), text) if mended else text


def _slips(word: str) -> list[str]:
    """The word with two letters swapped, or one dropped, added or changed. A short one is too near to other words."""
    cuts = [(word[:place], word[place:]) for place in range(len(word) + 1)]
    found = [left + right[1] + right[0] + right[2:] for left, right in cuts[:-2]]
    found += [left + letter + right for left, right in cuts[1:] for letter in string.ascii_lowercase]
    if len(word) > 4:
        found += [left + right[1:] for left, right in cuts[:-1]]
        found += [left + letter + right[1:] for left, right in cuts[1:-1] for letter in string.ascii_lowercase]
    return found
