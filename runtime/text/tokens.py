"""Text to token ids, for training and serving alike."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import TypeVar

import numpy as np
from tokenizers import Tokenizer

from matcher.runtime.text.messages import well_formed

T = TypeVar("T")

WORD_BYTES = 400  # a kept word of a few tokens, with its ids
_LONGEST_KEPT = 24


class TextTokenizer:
    """Id 0 is padding, and no text yields it. Threads can share one."""

    def __init__(self, definition: str, max_tokens: int, kept_words: int = 200_000) -> None:
        self.definition = definition
        self.max_tokens = max_tokens
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # "[PAD]" in a message is text
        # Where no token spans a space, a known word's ids are ten times quicker to look up than to work out.
        added = "".join(token.content for token in self._tokenizer.get_added_tokens_decoder().values())
        self._by_word = "BertPreTokenizer" in repr(self._tokenizer.pre_tokenizer) and " " not in added
        self._word_ids = lru_cache(kept_words)(partial(_encode, self._tokenizer))

    @property
    def vocabulary_size(self) -> int:
        return self._tokenizer.get_vocab_size()

    def ids(self, text: str) -> tuple[list[int], bool]:
        """The ids that the model reads, and whether any were cut."""
        words = text.split(" ", self.max_tokens)
        if self._by_word and text.isascii() and max(map(len, words)) <= _LONGEST_KEPT:
            ids = list(chain.from_iterable(map(self._word_ids, words)))
        else:
            ids = _encode(self._tokenizer, text)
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


def _encode(tokenizer: Tokenizer, text: str) -> list[int]:
    # A pretrained Unigram vocabulary holds its special tokens as ordinary pieces.
    return [token for token in tokenizer.encode(well_formed(text), add_special_tokens=False).ids if token]


def pad_ids(rows: Sequence[Sequence[int]], length: int) -> np.ndarray:
    ids = np.zeros((len(rows), length), np.int64)
    for row, tokens in zip(ids, rows, strict=True):
        row[: len(tokens)] = tokens
    return ids
