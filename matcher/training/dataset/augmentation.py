"""Sampling messages for distillation, and augmenting them with other words and typos."""

import heapq
import random
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, cycle

import numpy as np

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_WORD = re.compile(r"[^\W\d_]{3,}")
_LONG_WORD = re.compile(r"[^\W\d_]{4,}")
_LONGEST_MESSAGE = 160  # characters; what is longer costs the teacher most and is least like a question
_STOP_WORDS = 100  # this many of the commonest words are never swapped
_FLAT_RANKS = 400  # words are drawn by Zipf's law, but about this many of the commonest are about equally likely
_MESSAGES_PER_TOPIC, _NEAR_WORDS, _FOCUS = 16, 300, 5.0
_SWAPPED, _ELSEWHERE = 0.75, 0.25  # the share of words that are swapped, and of those, for one on any topic


def sample_messages(messages: Iterable[str], count: int) -> list[str]:
    """Distinct messages, chosen by their checksums so that their order in the file does not matter."""
    distinct = {message for message in messages if 0 < len(message) <= _LONGEST_MESSAGE}
    return heapq.nsmallest(count, distinct, key=lambda message: (_checksum(message), message))


def swap_content_words(messages: Sequence[str], words: Sequence[str], vectors: np.ndarray) -> list[str]:
    """The messages with most of their words swapped for others, which teaches topics that the chats lack.

    `words` come commonest first, each with its vector. Each block of messages draws its new words near one random word,
    since a model must learn to tell apart the texts of one topic.
    """
    if not words:  # a small vocabulary has no whole word
        return []
    rng, stop_words = np.random.default_rng(0), set(_commonest_words(messages))
    vectors = vectors.astype(np.float32) - vectors.mean(axis=0, dtype=np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
    shares = _normalized(1 / (np.arange(len(words)) + _FLAT_RANKS))
    firsts = range(0, len(messages), _MESSAGES_PER_TOPIC)
    topics = rng.choice(len(words), len(firsts), p=shares)
    anywhere = rng.choice(len(words), (len(firsts), 8 * _MESSAGES_PER_TOPIC), p=shares)
    chunks = np.array_split(topics, 1 + len(topics) // 256)
    all_cosines = chain.from_iterable(vectors[chunk] @ vectors.T for chunk in chunks)
    swapped = []
    for first, cosines, others in zip(firsts, all_cosines, anywhere, strict=True):
        near = np.argpartition(-cosines, min(_NEAR_WORDS, len(words) - 1))[:_NEAR_WORDS]
        on_topic = rng.choice(near, len(others), p=_normalized(shares[near] * np.exp(_FOCUS * cosines[near])))
        drawn = cycle(np.where(rng.random(len(others)) < _ELSEWHERE, others, on_topic).tolist())

        def swap(word: re.Match[str], drawn: Iterator[int] = drawn) -> str:
            return word[0] if word[0].lower() in stop_words or rng.random() > _SWAPPED else words[next(drawn)]

        swapped += [_WORD.sub(swap, message) for message in messages[first : first + _MESSAGES_PER_TOPIC]]
    return swapped


def add_typo(text: str, rng: random.Random) -> str:
    """The text with one typo in one word, or typed without its punctuation."""
    words = list(_LONG_WORD.finditer(text))
    if not words or rng.random() < 0.2:
        return re.sub(r"['’,.?!]", "", text) or text
    word = max(rng.choices(words, k=2), key=lambda match: len(match[0]))
    at = rng.randrange(word.start() + 1, word.end() - 1)
    first, second = text[at], text[at + 1]
    typos = (second + first, second, first, first * 2 + second, rng.choice(_LETTERS) + second)
    return text[:at] + rng.choice(typos) + text[at + 2 :]


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def _commonest_words(messages: Sequence[str]) -> list[str]:
    counts = Counter(word for message in messages for word in _WORD.findall(message.lower()))
    return [word for word, _ in counts.most_common(min(_STOP_WORDS, len(counts) // 10))]


def _normalized(weights: np.ndarray) -> np.ndarray:
    return weights / weights.sum()
