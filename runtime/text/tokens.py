"""Text to token ids, for training and serving alike."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import TypeVar

import numpy as np
from tokenizers import Encoding, Tokenizer, models

from .messages import well_formed
from .pairs import TokenizerPair, paired_ids

T = TypeVar("T")

WORD_BYTES = 400  # a cached word of a few tokens, with its ids
_LONGEST_CACHED = 24
_CHARACTERS_PER_TOKEN = 8  # a text with more than this for each token that is read is cut before it is tokenized
_MULTILINGUAL_TOKENS = 100_000

# Cutting a text does not change the tokens that lie this many characters away. WordPiece gives up on a word at 100.
_MARGIN = 104
# BPE splits a run such as "aaaa…" by its length, so characters leave a word in multiples of the tokens' usual lengths.
_STRIDE = 96
_LONGEST_TOKEN = 32
_BLANKS = re.compile(r"[ \t\r\n]{2,}")
_LONG_RUN = re.compile(r"\b[a-zA-Z0-9]{256,}|([^a-zA-Z0-9])\1{255,}+")


class _WordIds(dict[str, list[int]]):
    """The ids of recent ASCII words. It starts again when it is full, since keeping an order would slow each hit."""

    def __init__(self, tokenizer: Tokenizer, most: int) -> None:
        self._tokenizer, self._most = tokenizer, most
        added = tokenizer.get_added_tokens_decoder().values()
        self._takes_whole_words = isinstance(tokenizer.model, models.WordPiece) and all(one.special for one in added)

    def __missing__(self, word: str) -> list[int]:
        whole = self._takes_whole_words and word.isalpha() and word.islower() and self._tokenizer.token_to_id(word)
        ids = [whole] if whole else _without_padding(self._tokenizer.encode(word, add_special_tokens=False))
        if len(self) >= self._most:
            self.clear()
        if self._most and len(word) <= _LONGEST_CACHED:
            self[word] = ids
        return ids


class TextTokenizer:
    """Id 0 is padding, and no text yields it. Threads can share one.

    For a `TokenizerPair`, `ids` holds the tokens of both, and the other methods are the small model's.
    """

    def __init__(self, definition: str, max_tokens: int, kept_words: int = 200_000) -> None:
        self.definition = definition
        self.max_tokens = max_tokens
        self._encoder = None
        pair = TokenizerPair.read(definition)
        if pair:
            definition, kept_words = pair.own, kept_words // 2
            self._encoder = TextTokenizer(pair.encoder, pair.encoder_max_tokens, kept_words)
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # "[PAD]" in a message is text
        # Where no token spans a space, a known word's ids are ten times quicker to look up than to work out.
        added = self._tokenizer.get_added_tokens_decoder()
        has_spaces = any(" " in token.content for token in added.values())
        self._by_word = "BertPreTokenizer" in repr(self._tokenizer.pre_tokenizer) and not has_spaces
        self._special_ids = {id for id, token in added.items() if token.special}
        self._word_ids = _WordIds(self._tokenizer, kept_words)

    @property
    def vocabulary_size(self) -> int:
        return self._tokenizer.get_vocab_size()

    @property
    def is_learned_from_chats(self) -> bool:
        """Whether each token longer than a byte occurred in the training data. A teacher's words need not have."""
        return isinstance(self._tokenizer.model, models.BPE)

    @cached_property
    def is_multilingual(self) -> bool:
        """So large a vocabulary spells every language in pieces, and a word of many tokens is no sign of ignorance."""
        return self.for_meanings.vocabulary_size >= _MULTILINGUAL_TOKENS

    @property
    def for_meanings(self) -> "TextTokenizer":
        """The tokenizer whose vocabulary decides what the model can understand."""
        return self._encoder or self

    def ids(self, text: str) -> tuple[list[int], bool]:
        """The ids that the model reads, and whether any were cut."""
        if self._by_word and text.isascii() and len(text) <= _CHARACTERS_PER_TOKEN * self.max_tokens:
            ids = list(chain.from_iterable(map(self._word_ids.__getitem__, text.split(" "))))
        else:
            _, encoding = self._encode_ends(text)
            ids = _without_padding(encoding)
        if self._encoder:
            encoder_ids, encoder_cut = self._encoder.ids(text)
            return paired_ids(self._cut(ids), encoder_ids), encoder_cut or len(ids) > self.max_tokens
        return (ids, False) if len(ids) <= self.max_tokens else (self._cut(ids), True)

    def is_cut(self, text: str) -> bool:
        return self.ids(text)[1]

    def spellings(self, text: str) -> list[str]:
        """The part of the text behind each id, to label an axis with."""
        text, encoding = self._encode_ends(text)
        spans = zip(encoding.ids, encoding.offsets, strict=True)
        return self._cut([text[start:end].strip() for token, (start, end) in spans if token])

    def has_unknown(self, ids: Sequence[int]) -> bool:
        """A text yields no special token but the one for what the vocabulary lacks."""
        return not self._special_ids.isdisjoint(ids)

    def spell(self, token: int) -> str:
        return self._tokenizer.decode([token])

    def _encode_ends(self, text: str) -> tuple[str, Encoding]:
        """The text without the part of its middle that the model would not read anyway, and its encoding."""
        keep = _MARGIN + self.max_tokens * (4 if text.isascii() else 1)
        while len(text) > 3 * keep:
            ends = well_formed(_ends(text, keep))
            encoding = self._tokenizer.encode(ends, add_special_tokens=False)
            if self._reads_only(encoding, keep - _MARGIN, len(ends)):
                return ends, encoding
            if self._by_word and keep > 10 * self.max_tokens:  # prose would have given enough tokens by now
                text = _without_filler(text, _MARGIN + _LONGEST_TOKEN * self.max_tokens // 2)
            keep *= 4
        text = well_formed(text)
        return text, self._tokenizer.encode(text, add_special_tokens=False)

    def _reads_only(self, encoding: Encoding, reach: int, length: int) -> bool:
        """Whether tokens are cut, and those that stay lie within `reach` characters of the ends of the text."""
        positions = [position for position, token in enumerate(encoding.ids) if token]
        if len(positions) <= self.max_tokens:
            return False
        head = self.max_tokens // 2
        _, head_end = encoding.token_to_chars(positions[max(head - 1, 0)]) or (0, length)
        tail_start, _ = encoding.token_to_chars(positions[head - self.max_tokens]) or (0, length)
        return head_end <= reach and tail_start >= length - reach

    def _cut(self, tokens: list[T]) -> list[T]:
        """A long message keeps its start and its end."""
        if len(tokens) <= self.max_tokens:
            return tokens
        head = self.max_tokens // 2
        return tokens[:head] + tokens[head - self.max_tokens :]


def _ends(text: str, keep: int) -> str:
    """The first and the last `keep` characters, and between them the start of the word in which the last begin."""
    tail = len(text) - keep
    word = max(text.rfind(" ", 0, tail), keep)
    dropped = max(tail - word - _LONGEST_CACHED, 0) // _STRIDE * _STRIDE
    return text[:keep] + text[word : tail - dropped] + text[tail:]


def _without_filler(text: str, keep: int) -> str:
    """Shorten what can be long and give few tokens: blank space, and the inside of a word or a repetition."""

    def shorten(run: re.Match[str]) -> str:
        dropped = max(len(run[0]) - 2 * keep, 0) // _STRIDE * _STRIDE
        return run[0][:keep] + run[0][keep + dropped :]

    return _LONG_RUN.sub(shorten, _BLANKS.sub(" ", text))


def _without_padding(encoding: Encoding) -> list[int]:
    # A pretrained Unigram vocabulary holds its special tokens as ordinary pieces.
    return [token for token in encoding.ids if token]


def pad_ids(rows: Sequence[Sequence[int]], length: int) -> np.ndarray:
    padding, flat = [0] * length, list[int]()
    for tokens in rows:
        flat += tokens
        flat += padding[len(tokens) :]
    return np.fromiter(flat, np.int64, len(flat)).reshape(len(rows), length)
