"""Making the lexicon: a teacher's vector for each word, in few dimensions, and how rare the word is."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from matcher.runtime.folder import TOKENIZER, ModelFolder
from matcher.runtime.pool.faq.lexicon import Lexicon
from matcher.runtime.text.wording import plain_words
from matcher.training.reader.sources import Source

WORD_SIZE = 96
_MODEL_TOKENS = 42_000


def build_lexicon(sources: Sequence[Source], encode: Callable[[list[str]], np.ndarray], model: str) -> Lexicon:
    """It has a model's commonest words, and those of two sources. A word of one stays unknown, as users' will."""
    counts = [Counter(word for text in set(_texts(source)) for word in plain_words(text)) for source in sources]
    in_sources = Counter(word for source in sources for word in _words_of_replies(source))
    tokens = json.loads(ModelFolder.named(Path(model)).files[TOKENIZER])["model"]["vocab"]
    wanted = {
        *sorted(tokens, key=tokens.get)[:_MODEL_TOKENS],
        *(word for word, count in in_sources.items() if count > 1),
    }
    words = sorted(word for word in wanted if word.isascii() and word.isalpha() and word.islower())

    vectors = encode(words)
    vectors = vectors - vectors.mean(axis=0)
    _, axes = np.linalg.eigh(vectors.T @ vectors)
    vectors = vectors @ axes[:, -WORD_SIZE:]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)

    # Each source counts the same, so that one corpus's subject does not pass for common words.
    shares = sum(np.array([one[word] for word in words]) / one.total() for one in counts) / len(counts)
    surprise = -np.log(shares + 1e-6)
    rarity = (surprise - surprise.min()) / (surprise.max() - surprise.min())
    rounded = np.vstack([np.zeros(vectors.shape[1]), vectors * 127]).round().astype(np.int8)
    return Lexicon(["", *words], rounded, np.concatenate([[1], rarity]))


def _words_of_replies(source: Source) -> set[str]:
    """Unlike questions, they have no typos, which must stay unknown to be corrected."""
    return {word for topic in source.topics for word in plain_words(topic.text)}


def _texts(source: Source) -> Iterator[str]:
    for topic in source.topics:
        yield from (topic.text, *topic.questions, *topic.from_text)
    yield from source.unanswered
    yield from (turn.text for real in source.conversations for turn in real.turns)
