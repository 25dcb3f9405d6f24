"""The trained tagger, which ships with the package. `matcher/models/tagger.py` has its layers."""

import gzip
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..graphs.sessions import small_session
from ..threads.deadlines import stop_if_abandoned
from .tokens import Tokens, Vocabulary

FOLDER = Path(__file__).with_name("weights")
GRAPH, WORDS = "tagger.onnx", "words.txt.gz"
# What a token can be part of. The first is no detail.
TAGS = (
    *("", "name", "agent", "username", "password", "pin", "order", "account", "promo", "code"),
    *("address", "date", "phone", "email", "card", "link", "ip"),
)
_WINDOW, _MARGIN = 512, 64  # tokens of one run, and those at each end that only give context


class Inputs(NamedTuple):
    """The graph's inputs, without the axis of the batch."""

    rows: np.ndarray  # [tokens] in the vocabulary
    features: np.ndarray  # [tokens, features]
    words: np.ndarray  # [tokens] the same number for the same word
    messages: np.ndarray  # [tokens]
    neighbours: np.ndarray  # [messages, 3] the message before, the other speaker's last, and the next


def with_evidence(chat: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """The tokens' features with the last filled in, and a number for each word.

    That feature says who writes, who used the word first, and whether both use it.
    """
    _, first, words, counts = np.unique(chat.hashes, return_index=True, return_inverse=True, return_counts=True)
    by_customer = np.bincount(words, chat.by_customer)
    by_both = (by_customer > 0) & (by_customer < counts)
    of_word = (2 * chat.by_customer[first] + 4 * by_both)[words]
    features = chat.features.copy()
    features[:, -1] = 1 + chat.by_customer + np.where(chat.hashes == 0, 0, of_word)  # only marks have the hash 0
    return features, words


def inputs_of(chat: Tokens, features: np.ndarray, words: np.ndarray, window: slice) -> Inputs:
    """A message that lacks a neighbour has -1 for it."""
    messages = chat.messages[window] - chat.messages[window][0]
    speakers = np.zeros(messages[-1] + 1, int)
    speakers[messages] = chat.by_customer[window]
    numbers = np.arange(len(speakers))
    starts_a_run = np.diff(speakers, prepend=-1) != 0
    answered = np.maximum.accumulate(numbers * starts_a_run) - 1
    neighbours = np.stack([numbers - 1, answered, np.append(numbers[1:], -1)], axis=1)
    parts = chat.rows[window], features[window], words[window], messages, neighbours
    return Inputs(*(part.astype(np.int32) for part in parts))


class Tagger:
    """Threads can share it."""

    def __init__(self, folder: Path) -> None:
        self._session = small_session((folder / GRAPH).read_bytes())
        self.vocabulary = Vocabulary(gzip.decompress((folder / WORDS).read_bytes()).decode().split("\n"))

    def tag(self, chat: Tokens) -> np.ndarray:
        """Probabilities [tokens, tags]. They depend on this chat alone."""
        features, words = with_evidence(chat)
        probabilities = np.empty((len(words), len(TAGS)), np.float32)
        for start in range(0, max(1, len(words) - 2 * _MARGIN), _WINDOW - 2 * _MARGIN):
            stop_if_abandoned()
            inputs = inputs_of(chat, features, words, slice(start, start + _WINDOW))
            (found,) = self._session.run(None, {name: one[None] for name, one in inputs._asdict().items()})
            skipped = _MARGIN if start else 0
            probabilities[start + skipped : start + _WINDOW] = found[0, skipped:]
        return probabilities


@cache
def shipped_tagger() -> Tagger:
    return Tagger(FOLDER)
