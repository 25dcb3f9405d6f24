"""What the matcher's model makes of a message."""

import re
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ...engine import Engine
from ...text.tfidf import UNSPACED, words

_UNSPACED = re.compile(f"[{UNSPACED}]")
_CHECKED_WORDS, _CHECKED_CHARACTERS = 20, 200


class Encoder(Protocol):
    is_transformer: bool  # a pretrained one, whose matches deserve more trust

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        """Unit vectors, [texts, size]. A text that the model cannot read has zeros."""

    def tokens_per_word(self, words: Sequence[str]) -> float:
        """It is high for a language that the model was not trained on."""


class ModelEncoder:
    def __init__(self, engine: Engine) -> None:
        self._engine, self.is_transformer = engine, engine.manifest.has_transformer

    def vectors(self, texts: Sequence[str]) -> np.ndarray:
        if not self._engine.manifest.vector_size:
            return np.zeros((len(texts), 1), np.float32)
        return self.without_unread(texts, self._engine.vectors(texts, "turn"))

    def without_unread(self, texts: Sequence[str], vectors: np.ndarray) -> np.ndarray:
        can_read = list(map(self._can_read, texts))
        return vectors if all(can_read) else vectors * np.array(can_read)[:, None]

    def tokens_per_word(self, words: Sequence[str]) -> float:
        if self._engine.tokenizer.is_multilingual:
            return 1
        checked = words[:_CHECKED_WORDS]
        ids, _ = self._engine.tokenizer.for_meanings.ids(" ".join(checked))
        return len(ids) / max(1, len(checked))

    def _can_read(self, text: str) -> bool:
        """Whether the model has tokens for most of a text. To it, all emoji or all Tamil words may look the same."""
        if text.isascii():
            return any(map(str.isalnum, text))
        found = words(text[:_CHECKED_CHARACTERS])[:_CHECKED_WORDS]
        tokenizer, unread = self._engine.tokenizer.for_meanings, 0
        for word in found:
            if not word.isascii():
                ids, _ = tokenizer.ids(word)
                may_be_in_pieces = _UNSPACED.match(word) or (tokenizer.is_multilingual and word[0].isalpha())
                unread += tokenizer.has_unknown(ids) or (len(ids) > 0.6 * len(word) and not may_be_in_pieces)
        return 3 * unread < len(found)
