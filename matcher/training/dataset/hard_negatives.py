"""Hard negatives: wrong replies that share the conversation's words.

Replies from other chats differ in subject, so they teach a model nothing else. These say nothing, or the wrong thing.
"""

import random
import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from matcher.runtime.text.messages import Turn
from matcher.runtime.text.tfidf import UNSPACED

# A number, or a capitalised word inside a sentence.
_DETAIL = re.compile(r"\b\d+\b|(?<=[a-z,] )[A-Z][a-z]{2,}\b")
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\W\d_{UNSPACED}]+(?:'[a-z]+)?")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_END_MARKS = " .!?"
_READ_CHARACTERS = 400  # of a message, so that a very long one costs no more
_KEPT_REPLIES, _KEPT_WORDS = 500, 50_000
_EMPTY_SHARE, _OFF_THE_POINT_SHARE = 0.45, 0.2
_FRAMES = Path(__file__).with_name("empty_sentences.txt")


class HardNegative(NamedTuple):
    text: str
    is_empty: bool  # it says nothing, so it is wrong in any conversation


class HardNegatives:
    """Other chats' words, names and replies are drawn from those that it has seen before."""

    def __init__(self, seed: int = 0) -> None:
        self._rng = random.Random(seed)
        self._frames = _FRAMES.read_text(encoding="utf-8").splitlines()
        self._names: deque[str] = deque(maxlen=200)
        self._replies: deque[str] = deque(maxlen=_KEPT_REPLIES)
        self._reply_with: dict[str, str] = {}  # by its longest word

    def for_reply(self, turns: Sequence[Turn], reply: str) -> HardNegative | None:
        """One wrong reply of a random kind."""
        keywords, draw = self._keywords(turns), self._rng.random()
        self._remember(reply)
        if not keywords or draw > _EMPTY_SHARE + _OFF_THE_POINT_SHARE:
            text = self.wrong_detail(turns, reply) or self.near_copy(turns, reply)
            return HardNegative(text, is_empty=False) if text else None
        is_empty = draw < _EMPTY_SHARE
        text = self.empty_reply(keywords, reply) if is_empty else self.off_the_point(keywords[0])
        return None if _words(text.casefold()) == _words(reply.casefold()) else HardNegative(text, is_empty)

    def empty_reply(self, keywords: list[str], reply: str) -> str:
        """The user's words, repeated, listed, or among random ones; or the right reply's words in no order."""
        rng, keyword, kind = self._rng, keywords[0], self._rng.randrange(8)
        if kind < 2 and keyword.isascii():
            return rng.choice(self._frames).format(word=keyword, number=self._number())
        if kind == 2 and len(words := _words(reply)) > 5:
            rng.shuffle(words)
        elif kind == 3 and len(keywords) > 2:
            words = keywords[: rng.randint(3, 6)]
        elif kind < 5:
            words = [keyword] * rng.choice((2, 3, 3, 4, 5, 6, 9))
        else:
            words = [self._any_word() for _ in range(rng.randint(2, 6))]
            words.insert(rng.randint(0, len(words)), keyword)
        text = ("" if _UNSPACED.match(keyword) else rng.choice((" ", " ", " ", " ", ", "))).join(words)
        return text + rng.choice(("", "", ".", ".", "?", "!"))

    def off_the_point(self, keyword: str) -> str:
        """A reply of another chat that has this word, or that gets it in place of its own longest one."""
        if self._rng.random() < 0.5 and keyword.casefold() in self._reply_with:
            return self._reply_with[keyword.casefold()]
        other = self._rng.choice(self._replies)
        words = _words(other)
        return other.replace(max(words, key=len), keyword, 1) if words else keyword

    def wrong_detail(self, turns: Sequence[Turn], reply: str) -> str | None:
        """The reply with one name or number of the conversation changed, or None if it has none."""
        details = _DETAIL.findall(reply)
        if not details:
            return None
        said = " ".join(turn.text for turn in turns).lower()
        words = set(re.findall(r"\w+", said))
        details = [detail for detail in details if detail.lower() in words]
        if not details:
            return None
        detail = self._rng.choice(details)
        if detail.isdigit():
            place = self._rng.randrange(len(detail))
            other = detail[:place] + self._rng.choice("123456789") + detail[place + 1 :]
        else:
            self._names.append(detail)
            other = self._rng.choice(self._names)
        return None if other.lower() in words else re.sub(rf"\b{detail}\b", other, reply)

    def near_copy(self, turns: Sequence[Turn], reply: str) -> str | None:
        """A turn, most often a late one, with other punctuation at its end. None if the reply really repeats it."""
        turn = self._late_turn(turns)
        bare = turn.rstrip(_END_MARKS)
        if bare.casefold() == reply.rstrip(_END_MARKS).casefold():
            return None
        return bare + self._rng.choice([end for end in ("", ".", "!", "?") if bare + end != turn])

    def _keywords(self, turns: Sequence[Turn]) -> list[str]:
        """The words of a late turn, most often of the one who is answered. Long ones tend to come first."""
        asked = [turn for turn in turns if turn.speaker == turns[-1].speaker or self._rng.random() < 0.5]
        words = dict.fromkeys(_words(self._late_turn(asked)))
        return sorted(words, key=lambda word: -len(word) * self._rng.uniform(0.5, 1))

    def _late_turn(self, turns: Sequence[Turn]) -> str:
        return turns[max(-len(turns), -1 - int(self._rng.expovariate(0.6)))].text

    def _remember(self, reply: str) -> None:
        """A reply is indexed only as it leaves the recent ones, so that its own chat is over by then."""
        if len(self._reply_with) > _KEPT_WORDS:
            self._reply_with.clear()
        if len(self._replies) == _KEPT_REPLIES and (words := _words(self._replies[0])):
            self._reply_with[max(words, key=len).casefold()] = self._replies[0]
        self._replies.append(reply)

    def _any_word(self) -> str:
        words = _words(self._rng.choice(self._replies))
        return self._rng.choice(words) if words and self._rng.random() > 0.1 else self._number()

    def _number(self) -> str:
        return str(self._rng.randrange(10 ** self._rng.randint(1, 3)))


def _words(text: str) -> list[str]:
    """In a script without spaces, two characters count as a word."""
    return _WORD.findall(text[:_READ_CHARACTERS])
