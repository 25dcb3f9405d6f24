"""A canned reply with its questions, in the form in which messages are matched with it."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ...text.sentences import SENTENCE_END
from ...text.tfidf import clip
from ...text.wording import plain_words, read_wording
from .lexicon import Lexicon, Word, bag_of, pairs_of

_MOST_WORDS = 200  # different ones, of all the questions or of the text
_MOST_SENTENCES = 12


class KeyWords(NamedTuple):
    """The different words of a reply's questions, or of its text."""

    words: list[Word]
    shares: np.ndarray  # of the questions that hold each; 1 in a text
    stem_roots: np.ndarray  # the share's square root for the commonest word of each stem, and 0 for its others

    @classmethod
    def of(cls, words: list[Word], shares: list[float]) -> "KeyWords":
        """The commonest words come first."""
        firsts = {word.stem: place for place, word in reversed(list(enumerate(words)))}
        roots = [shares[place] ** 0.5 * (firsts[word.stem] == place) for place, word in enumerate(words)]
        return cls(words, np.array(shares, np.float32), np.array(roots, np.float32))


class Answer:
    """Its examples are its questions and then its own text. Nothing here depends on the other replies."""

    def __init__(self, text: str, questions: Sequence[str], vectors: np.ndarray, lexicon: Lexicon) -> None:
        self.text, self.questions, self.vectors = text, tuple(questions), vectors
        self.wordings = [read_wording(example) for example in (*questions, text)]
        words = [wording.words for wording in self.wordings]
        read = [lexicon.read(its_words[:_MOST_WORDS]) for its_words in words]
        self.bags = np.array(list(map(bag_of, read)))
        self.pairs = np.array(list({0, *(pair for one in read for pair in pairs_of(one)[1:])}))
        sentences = SENTENCE_END.split(clip(text))[:_MOST_SENTENCES]
        self.sentence_bags = np.array([bag_of(lexicon.read(plain_words(sentence))) for sentence in sentences])

        in_questions = Counter(chain.from_iterable(dict.fromkeys(its_words) for its_words in words[:-1]))
        commonest = in_questions.most_common(_MOST_WORDS) or [("", 0)]
        in_text = list(dict.fromkeys(words[-1]))[:_MOST_WORDS] or [""]
        self.vocabulary = {*in_questions, *in_text}
        shares = [count / max(1, len(questions)) for _, count in commonest]
        self.question_words = KeyWords.of(lexicon.read([word for word, _ in commonest]), shares)
        self.text_words = KeyWords.of(lexicon.read(in_text), [1] * len(in_text))
        self.stems = tuple({word.stem for word in self.question_words.words + self.text_words.words})
        self.question_length = sum(map(len, words[:-1])) / max(1, len(questions))
