"""Messages to learn meanings from, and variations of them."""

import heapq
import random
import re
import zlib
from collections.abc import Iterable, Sequence

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_LONG_WORD = re.compile(r"[^\W\d_]{4,}")
_LONGEST_MESSAGE = 160  # characters; what is longer costs the teacher most and is least like a question
_SWAPPED_EVERY = 3


def sample_messages(messages: Iterable[str], count: int) -> list[str]:
    """Distinct messages, chosen by their checksums so that their order in the file does not matter."""
    distinct = {message for message in messages if 0 < len(message) <= _LONGEST_MESSAGE}
    return heapq.nsmallest(count, distinct, key=lambda message: (_checksum(message), message))


def with_other_words(messages: Sequence[str], words: Sequence[str]) -> list[str]:
    """Some of the messages with words swapped for any of `words`, which teaches subjects that the chats lack."""
    swapped = []
    for message in messages[::_SWAPPED_EVERY]:
        rng = random.Random(_checksum(message))
        for word in sorted(_LONG_WORD.findall(message), key=len)[-2:]:
            message = message.replace(word, words[int(len(words) * rng.random() ** 2)])  # common words more often
        swapped.append(message)
    return swapped


def mistype(text: str, rng: random.Random) -> str:
    """The text with one slip in one word, or typed without its punctuation."""
    words = list(_LONG_WORD.finditer(text))
    if not words or rng.random() < 0.2:
        return re.sub(r"['’,.?!]", "", text) or text
    word = max(rng.choices(words, k=2), key=lambda match: len(match[0]))
    at = rng.randrange(word.start() + 1, word.end() - 1)
    first, second = text[at], text[at + 1]
    slips = (second + first, second, first, first * 2 + second, rng.choice(_LETTERS) + second)
    return text[:at] + rng.choice(slips) + text[at + 2 :]


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode())
