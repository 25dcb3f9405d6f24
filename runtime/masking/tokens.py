"""A chat as one row of tokens, and what the tagger is told of each."""

import zlib
from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
import regex

from ..text.messages import USER, Turn
from ..text.tfidf import UNSPACED, fold
from ..threads.deadlines import stop_if_abandoned

BREAK = "\0"  # a token before each message, and after the last
UNKNOWN = 0  # the row of a word that the vocabulary lacks
FEATURES = 8192  # the tagger has a vector for each; 0 stands for none
FEATURES_PER_TOKEN = 11  # the last is the chat's evidence
_FIRST_SHAPE, FIRST_TRIGRAM = 32, 2048
_EVERYDAY_WORDS = 5000
_CACHED_TOKENS = 65_536
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
# A placeholder, a word or any one character, with the spaces before it. No character is left out.
_TOKEN = regex.compile(
    rf"(?sV1)[^\S\n]{{0,8}}(?:\{{[a-z_]{{1,30}}(?:_\d{{1,3}})?\}}|[[\p{{L}}\p{{M}}\p{{N}}\p{{Cf}}]--[{UNSPACED}]]{{1,64}}|.)"
)
_SPELLED = regex.compile(r"\d{1,4}\pL{1,4}|\D+")


class Token(NamedTuple):
    word: str  # folded; empty for a mark or a placeholder
    numbers: bytes  # as int32: its length, its spaces, a hash of the word, its row, and its own features


class Vocabulary:
    """The words that the tagger has vectors for, the commonest first. Names and the like have a capital."""

    def __init__(self, words: Sequence[str]) -> None:
        self.rows = {word.casefold(): row for row, word in enumerate(words, 1)}
        self.everyday = frozenset(word for word in words[:_EVERYDAY_WORDS] if word == word.casefold())
        self.token = lru_cache(_CACHED_TOKENS)(self.read)

    def read(self, piece: str, as_unknown: bool = False) -> Token:
        text = piece.lstrip() or piece[-1]
        word = _word(text)
        row = UNKNOWN if as_unknown else self.rows.get(word, UNKNOWN)
        spaces = len(piece) - len(text)
        features = [_FIRST_SHAPE + _hash(fact) % (FIRST_TRIGRAM - _FIRST_SHAPE) for fact in _shape(text, word, spaces)]
        if row == UNKNOWN and word and not word.isdigit():
            features += [FIRST_TRIGRAM + _hash(part) % (FEATURES - FIRST_TRIGRAM) for part in _trigrams(word)]
        features += [0] * (FEATURES_PER_TOKEN - len(features))
        return Token(word, array("i", [len(piece), spaces, _hash(word), row, *features]).tobytes())


def _word(text: str) -> str:
    return fold(text) if text[:1] != "{" and any(map(str.isalnum, text)) else ""


def key_of(phrase: str) -> str:
    """Its words, as `Tokens` has them, with nothing between them."""
    return "".join(_word(piece.lstrip()) for piece in split(phrase))


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace")) >> 1


def _shape(text: str, word: str, spaces: int) -> list[str]:
    if not word:
        return [f"mark {text if len(text) == 1 else '{}'}", f"mark {spaces > 0}"]
    classes = ("9" if one.isdigit() else "A" if one.isupper() else "a" if one.islower() else "-" for one in text)
    runs = "".join(name for name, _ in groupby(classes))
    content = "digits" if runs == "9" else "mixed" if "9" in runs else "letters"
    facts = [f"{runs[:4]} {spaces > 0}", f"{content} {min(len(text), 20)}"]
    if runs == "9":  # for round amounts, years, and the zeros that lead an id
        facts += [f"zeros {min(3, len(word) - len(word.rstrip('0')))}", f"starts {word[0]} {len(word) == 4}"]
    return facts


def _trigrams(word: str) -> list[str]:
    """The letters among digits are chance, unless they are a short unit, as in "145cm"."""
    is_code = not _SPELLED.fullmatch(word)
    padded = " " + "".join("9" if one.isdigit() else "a" if is_code else one for one in word) + " "
    trigrams = [padded[start : start + 3] for start in range(len(padded) - 2)]
    return trigrams[:4] + trigrams[4:][-4:]


def joined(turns: Sequence[Turn]) -> str:
    """The messages between `BREAK`s, each character in its place, and full-width forms as plain ones."""
    text = BREAK.join(["", *(turn.text.replace(BREAK, " ") for turn in turns), ""])
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def split(text: str) -> list[str]:
    return _TOKEN.findall(text)


class Tokens(NamedTuple):
    """Each list and array has an entry for each token of a chat."""

    turns: Sequence[Turn]
    text: str  # as `joined` gives it
    words: Sequence[str]
    starts: np.ndarray  # in the text
    ends: np.ndarray
    hashes: np.ndarray
    rows: np.ndarray
    features: np.ndarray
    messages: np.ndarray  # the number of its message
    by_customer: np.ndarray

    @classmethod
    def read(cls, turns: Sequence[Turn], vocabulary: Vocabulary) -> "Tokens":
        stop_if_abandoned()
        text = joined(turns)
        return cls.of(turns, text, list(map(vocabulary.token, split(text))))

    @classmethod
    def of(cls, turns: Sequence[Turn], text: str, tokens: Sequence[Token]) -> "Tokens":
        words, packed = zip(*tokens, strict=True)
        numbers = np.frombuffer(bytearray().join(packed), np.int32).reshape(len(tokens), -1)
        ends = numbers[:, 0].cumsum()
        starts = ends - numbers[:, 0] + numbers[:, 1]
        breaks = np.cumsum([len(turn.text) + 1 for turn in turns])
        messages = np.searchsorted(breaks, starts, side="right")
        by_customer = np.array([*(turn.speaker == USER for turn in turns), False])[messages]
        return cls(
            turns, text, words, starts, ends, numbers[:, 2], numbers[:, 3], numbers[:, 4:], messages, by_customer
        )

    def between(self, start: int, end: int) -> tuple[int, int]:
        """The first token in a stretch of the text, and the one after the last."""
        return int(self.ends.searchsorted(start, side="right")), int(self.starts.searchsorted(end))
