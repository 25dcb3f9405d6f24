"""Matching a message with every reply of an FAQ. Each message is matched once."""

import re
import threading
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from ...text.wording import Wording, read_wording
from ...threads.forks import reset_after_fork
from . import typos
from .answers import Answer
from .encoding import Encoder
from .lexicon import UNKNOWN, Lexicon, Word, bag_of, pairs_of
from .regression import COSINE, OVERLAP, REGRESSION, SENTENCE_BAG, SPELLING, TEXT_COSINE, Regression
from .word_index import NEW_STEM, Stem, WordIndex

# After the rows of `regression.py` comes what vectors miss, mostly against a reply's nearest question.
IS_QUESTION, IS_TEXT, ADDS_NEGATION, LACKS_NEGATION, SAME_NUMBER, OTHER_NUMBER = range(SENTENCE_BAG + 1, 15)
REPLY_FACTS, SCORES = 15, 23  # the last rows are the same for every message
MOST_WORDS = 32  # of a message, that are matched one by one
WORD_FACTS = 8

_CAPITALISED = re.compile(r"(?<=\w )[A-Z]\w+")  # inside a sentence
_ROUGH = np.zeros(SCORES, np.float32)
_ROUGH[[REGRESSION, COSINE, OVERLAP, SPELLING, TEXT_COSINE]] = 1, 1 / 3, 1 / 3, 1 / 3, 1 / 6
_CACHED_MATCHES = 1024
_CACHED_SCORES = 30_000  # the cached matches times the replies, so that a large FAQ keeps fewer


class Match(NamedTuple):
    """One message against every reply. What is padded and joined for each request is kept as bytes."""

    wording: Wording  # with its typos corrected
    vector: np.ndarray
    tokens_per_word: float
    words: list[Word]
    word_facts: bytes  # float32, [words, WORD_FACTS]
    pairs: bytes  # int64, [words]
    known_share: float  # of its words, in the lexicon
    scores: np.ndarray  # [SCORES, replies]
    rough: np.ndarray  # [replies]: the main scores in one
    nearest: np.ndarray  # [replies]: the place of its nearest question among all examples


class Faq:
    """Threads can share one."""

    def __init__(self, answers: Sequence[Answer], encoder: Encoder, lexicon: Lexicon) -> None:
        self.answers, self._encoder, self._lexicon = answers, encoder, lexicon
        self.has_transformer = encoder.is_transformer
        self.words, self.regression = WordIndex(answers), Regression(answers)
        self._index_wordings()
        most = min(_CACHED_MATCHES, len(self.regression.wordings) + 64, _CACHED_SCORES // len(answers) + 32)
        self._matches: LRUCache[str, Match] = LRUCache(most)
        self._lock = threading.Lock()
        reset_after_fork(self)

    def after_fork(self) -> None:
        if self._lock.locked():  # then the cache may be half updated
            self._matches, self._lock = LRUCache(self._matches.maxsize), threading.Lock()

    def match(self, texts: Sequence[str]) -> list[Match]:
        """Matches are cached, since each of a conversation's requests brings its earlier messages again."""
        with self._lock:
            known = {text: self._matches[text] for text in texts if text in self._matches}
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            corrected = [typos.corrected(text, self._lexicon.rows.__contains__, self.words.spellings) for text in new]
            found = dict(zip(new, self._match(corrected), strict=True))
            with self._lock:
                self._matches.update(found)
            known |= found
        return [known[text] for text in texts]

    def nearest_question(self, match: Match, reply: int) -> str | None:
        questions = self.answers[reply].questions
        return questions[match.nearest[reply] - self.regression.starts[reply]] if questions else None

    def _index_wordings(self) -> None:
        self.by_question: dict[str, list[int]] = {}  # the replies that have a question with these words
        self._by_text: dict[str, list[int]] = {}
        for place, answer in enumerate(self.answers):
            for plain in {wording.plain for wording in answer.wordings[:-1]}:
                self.by_question.setdefault(plain, []).append(place)
            self._by_text.setdefault(answer.wordings[-1].plain, []).append(place)
        examples = self.regression.wordings
        self._is_negated = np.array([wording.negated for wording in examples], np.float32)
        self._has_number = np.array([bool(wording.numbers) for wording in examples])
        self._by_number = defaultdict(list)
        for place, wording in enumerate(examples):
            for number in wording.numbers:
                self._by_number[number].append(place)

    def _match(self, texts: Sequence[str]) -> Iterator[Match]:
        wordings, vectors = list(map(read_wording, texts)), self._encoder.vectors(texts)
        spelled = [_two_ends(wording.words) for wording in wordings]
        words = list(map(self._lexicon.read, spelled))
        all_scores = np.zeros((SCORES, len(texts), len(self.answers)), np.float32)
        all_scores[REPLY_FACTS:] = self.regression.reply_facts[:, None]
        nearest = self.regression.match(wordings, vectors, np.array(list(map(bag_of, words))), all_scores)
        for place, own in enumerate(words):
            stems, scores = list(map(self.words.stem_of, own)), all_scores[:, place].copy()
            scores[OVERLAP] = self.words.overlap(own, stems)
            self._compare_wordings(wordings[place], nearest[place], scores)
            yield Match(
                wordings[place],
                vectors[place].copy(),  # a view would keep its whole batch in the cache
                self._encoder.tokens_per_word(spelled[place]),
                own,
                _word_facts(texts[place], spelled[place], own, stems),
                array("q", pairs_of(own)).tobytes(),
                1 - [word.row for word in own].count(UNKNOWN) / len(own),
                scores,
                _ROUGH.dot(scores),
                nearest[place].copy(),
            )

    def _compare_wordings(self, said: Wording, nearest: np.ndarray, scores: np.ndarray) -> None:
        for row, by_words in ((IS_QUESTION, self.by_question), (IS_TEXT, self._by_text)):
            if said.plain in by_words:
                scores[row, by_words[said.plain]] = 1
        if said.negated:
            scores[ADDS_NEGATION] = 1 - self._is_negated.take(nearest)
        else:
            scores[LACKS_NEGATION] = self._is_negated.take(nearest)
        if said.numbers:
            shares_one = np.zeros(len(self._has_number), bool)
            shares_one[[place for number in set(said.numbers) for place in self._by_number.get(number, ())]] = True
            scores[SAME_NUMBER] = shares_one.take(nearest)
            scores[OTHER_NUMBER] = self._has_number.take(nearest) - scores[SAME_NUMBER]


def _word_facts(text: str, spelled: Sequence[str], words: Sequence[Word], stems: Sequence[Stem]) -> bytes:
    """The first fact is 1 for a word, where padding has 0. The last is the length of its vector."""
    capitalised = [word.lower() for word in _CAPITALISED.findall(text)]
    facts: list[float] = []
    for spelling, word, stem in zip(spelled or [""], words, stems, strict=True):
        facts += 1, word.row != UNKNOWN, word.rarity, stem.rarity, stem is not NEW_STEM
        facts += spelling.isdigit(), spelling in capitalised, word.length
    return array("f", facts).tobytes()


def _two_ends(words: list[str]) -> list[str]:
    return words if len(words) <= MOST_WORDS else words[: MOST_WORDS // 2] + words[-MOST_WORDS // 2 :]
