"""Mined messages that are no reply by themselves."""

from functools import lru_cache

from ...text.tfidf import words
from ..placeholders import PLACEHOLDER

_LEADS_ON = (":", ",", "\uff1a", "\uff0c")
_CACHED_TEXTS = 4096
_LONGEST_FRAGMENT = 200  # characters, unless it leads on


def is_fragment(text: str) -> bool:
    """Whether a text is one word, only placeholders, or the lead-in to another message: "yes", "{code}", "It is:"."""
    return text.endswith(_LEADS_ON) or (len(text) <= _LONGEST_FRAGMENT and _says_too_little(text))


@lru_cache(_CACHED_TEXTS)
def _says_too_little(text: str) -> bool:
    said, blanks = PLACEHOLDER.subn(" ", text)
    count = sum(word[0].isalnum() for word in words(said))  # Chinese gives its characters and their pairs
    return not count or count + blanks < 2
