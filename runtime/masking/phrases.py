"""Finding phrases in a chat, however they are spaced, punctuated or capitalised."""

from collections.abc import Iterable, Iterator

from ..threads.deadlines import stop_if_abandoned
from .tokens import BREAK, Tokens

LONGEST_PHRASE = 100  # letters and digits
_MOST_MARKS = 3  # in a row, inside a phrase


class Phrases:
    def __init__(self, keys: Iterable[str]) -> None:
        """A key is a phrase's folded words, joined with nothing between them."""
        self._keys = {key for key in keys if 0 < len(key) <= LONGEST_PHRASE}
        self._starts = {key[:length] for key in self._keys for length in range(1, len(key) + 1)}

    def find(self, chat: Tokens) -> Iterator[tuple[int, int, str]]:
        """The first token, the one after the last, and the key of each. They may overlap."""
        words, starts = chat.words, self._starts
        for first in [place for place, word in enumerate(words) if word in starts] if starts else ():
            stop_if_abandoned()
            key, marks = "", 0
            for place in range(first, len(words)):
                key, marks = key + words[place], 0 if words[place] else marks + 1
                if key not in starts or marks > _MOST_MARKS or chat.text[chat.starts[place]] == BREAK:
                    break
                if key in self._keys and not marks:
                    yield first, place + 1, key
