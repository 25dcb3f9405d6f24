"""Noticing text in a language that a model was not trained on, by how few of its words the tokenizer knows."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import count

from .messages import Turn
from .tfidf import UNSPACED
from .tokens import TextTokenizer

logger = logging.getLogger(__name__)

# Letters between spaces or punctuation, so no address or code. Without spaces, two characters are a word.
_LETTER = r"[^\s\x00-@\[-`{-¿\u2000-\u303f\ufe00-\uffef\U0001f000-\U0001faff]"  # \w lacks vowel signs
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|(?<![^\s¿¡'’\"(]){_LETTER}++(?![\w@/]|\.\w)")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_READ_CHARACTERS, _READ_TEXTS = 200, 40
_FEWEST_UNKNOWN = 3  # words; fewer could be a name or typos
_FOREIGN_SHARE = 0.55  # of what the tokenizer knew of its training data
_GLANCE = 60  # characters
_FIRST_REQUESTS, _THEN_ONE_IN = 32, 16  # that are looked at, since a look takes a tenth of a short request's time


def share_of_known_words(tokenizer: TextTokenizer, texts: Iterable[str]) -> float:
    """The share of the texts' letters that are in words of a single token."""
    words = _words(texts)
    return sum(len(word) for word in words if _is_known(tokenizer, word)) / max(1, sum(map(len, words)))


class LanguageCheck:
    """Warns once for each loaded model. Threads can share it."""

    def __init__(self, trained_share: float | None) -> None:
        """`trained_share` is `share_of_known_words` on the model's training data, if its folder has that."""
        self._limit = _FOREIGN_SHARE * (trained_share or 0)
        self._requests = count()

    def stop(self) -> None:
        self._limit = 0

    def look_at_request(self, tokenizer: TextTokenizer, turns: Sequence[Turn], candidates: Sequence[str]) -> None:
        """The start of the last message settles most requests."""
        number = next(self._requests)
        if not self._limit or (number >= _FIRST_REQUESTS and number % _THEN_ONE_IN):
            return
        if share_of_known_words(tokenizer, [turns[-1].text[:_GLANCE]]) < self._limit:
            self.look_at(tokenizer, [*(turn.text for turn in turns[-4:]), *candidates[:4]])

    def look_at(self, tokenizer: TextTokenizer, texts: Sequence[str]) -> None:
        if not self._limit:
            return
        texts = texts[:: 1 + len(texts) // _READ_TEXTS]
        share = share_of_known_words(tokenizer, texts)
        if share < self._limit and sum(not _is_known(tokenizer, word) for word in _words(texts)) >= _FEWEST_UNKNOWN:
            self.stop()
            if not tokenizer.is_multilingual:
                logger.warning(
                    "this text seems to be in a language that the model does not read: it knows %.0f%% of the words, "
                    "so its answers will be poor; use the model starter-multilingual, or train one on such text",
                    100 * share,
                )


def _words(texts: Iterable[str]) -> list[str]:
    """Each once for each text, so that a repeated name does not outweigh the rest."""
    return [word for text in texts for word in set(_WORD.findall(text[:_READ_CHARACTERS]))]


def _is_known(tokenizer: TextTokenizer, word: str) -> bool:
    tokens = len(tokenizer.ids(word)[0])
    if _UNSPACED.match(word):  # the starter has a token for each common character, and has never read one
        return tokenizer.is_learned_from_chats and tokens <= len(word)
    return tokens == 1
