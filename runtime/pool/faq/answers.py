"""A canned reply with its questions, in the form in which messages are matched with it."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np

from ...text.sentences import SENTENCE_END
from ...text.tfidf import clip
from ...text.wording import plain_words, read_wording
from .lexicon import Lexicon

_MOST_WORDS = 200  # different ones, of all the questions or of the text
_MOST_SENTENCES = 12


class Answer:
    """Its examples are its questions and then its own text. Nothing here depends on the other replies."""

    def __init__(self, text: str, questions: Sequence[str], vectors: np.ndarray, lexicon: Lexicon) -> None:
        self.text, self.questions, self.vectors = text, tuple(questions), vectors
        self.wordings = [read_wording(example) for example in (*questions, text)]
        words = [wording.words for wording in self.wordings]
        read = [lexicon.read(its_words[:_MOST_WORDS]) for its_words in words]
        self.bags = np.array([one.bag for one in read])
        self.pairs = np.unique(np.concatenate([one.pairs[1:] for one in read] + [np.zeros(1, np.int64)]))
        sentences = SENTENCE_END.split(clip(text))[:_MOST_SENTENCES]
        self.sentence_bags = np.array([lexicon.read(plain_words(sentence)).bag for sentence in sentences])

        in_questions = Counter(chain.from_iterable(dict.fromkeys(its_words) for its_words in words[:-1]))
        commonest = in_questions.most_common(_MOST_WORDS) or [("", 0)]
        in_text = list(dict.fromkeys(words[-1]))[:_MOST_WORDS] or [""]
        self.vocabulary = {*in_questions, *in_text}
        # The words of the questions, and after them those of the text, each with the share of those that hold it.
        self.words = lexicon.read([word for word, _ in commonest] + in_text)
        self.question_words = len(commonest)
        shares = [count / max(1, len(questions)) for _, count in commonest] + [1] * len(in_text)
        self.shares = np.array(shares, np.float32)
        self.question_length = sum(map(len, words[:-1])) / max(1, len(questions))
