"""Text to token ids, for training and serving alike."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from tokenizers import Tokenizer

from matcher.runtime.messages import well_formed

T = TypeVar("T")


class TextTokenizer:
    """Id 0 is padding, and no text yields it. Nothing changes after construction, so threads can share one."""

    def __init__(self, definition: str, max_tokens: int) -> None:
        self.definition = definition
        self.max_tokens = max_tokens
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # "[PAD]" in a message is text

    @property
    def vocabulary_size(self) -> int:
        return self._tokenizer.get_vocab_size()

    def ids(self, text: str) -> tuple[list[int], bool]:
        """The ids that the model reads, and whether any were cut."""
        ids = self._tokenizer.encode(well_formed(text), add_special_tokens=False).ids
        if 0 in ids:  # a pretrained Unigram vocabulary holds its special tokens as ordinary pieces
            ids = [token for token in ids if token]
        return self._cut(ids), len(ids) > self.max_tokens

    def pieces(self, text: str) -> list[str]:
        """The part of the text behind each id, to label an axis with."""
        text = well_formed(text)
        encoding = self._tokenizer.encode(text, add_special_tokens=False)
        spans = zip(encoding.ids, encoding.offsets, strict=True)
        return self._cut([text[start:end].strip() for token, (start, end) in spans if token])

    def spell(self, token: int) -> str:
        return self._tokenizer.decode([token])

    def _cut(self, tokens: list[T]) -> list[T]:
        """A long message keeps its start and its end."""
        if len(tokens) <= self.max_tokens:
            return tokens
        head = self.max_tokens // 2
        return tokens[:head] + tokens[head - self.max_tokens :]


def pad_ids(rows: Sequence[Sequence[int]], length: int) -> np.ndarray:
    ids = np.zeros((len(rows), length), np.int64)
    for row, tokens in zip(ids, rows, strict=True):
        row[: len(tokens)] = tokens
    return ids
