"""The inputs of the reader's graph: a conversation's passages, and the words of the likeliest replies.

R is the number of those replies, T of passages, and W of a passage's words. Words recur, so the graph compares each of
the conversation's N different words with each of the replies' D different ones once.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...text.messages import USER
from ...text.sentences import is_question
from .lexicon import Word, vectors_of
from .matching import WORD_FACTS, Faq
from .passages import Passage

SHORTLIST = 12
OWN_FACTS = 17  # of a passage
IS_LAST_TURN, HAS_SENTENCES, IS_NEGATED = 1, 5, 8  # places among those
_DECAY = 0.9  # multiplies a passage's rough score for each turn that follows it


class Inputs(NamedTuple):
    scores: np.ndarray  # [T, SCORES, all replies]
    shortlist: np.ndarray  # [R]
    passage_facts: np.ndarray  # [T, OWN_FACTS]
    spans: np.ndarray  # [4 × T, T, 1]
    word_facts: np.ndarray  # [T, W, WORD_FACTS]
    has_pairs: np.ndarray  # [T, W, R]: whether the reply has this word after the one before it
    said_words: np.ndarray  # [T, W]: places among the N
    said_vectors: np.ndarray  # [N, size]
    said_stems: np.ndarray  # [N]
    stored_vectors: np.ndarray  # [D, size]
    stored_stems: np.ndarray  # [D]
    question_words: np.ndarray  # [R, K]: places among the D
    question_weights: np.ndarray  # [R, 3, K], as in `WordTable`
    text_words: np.ndarray
    text_weights: np.ndarray


def rank_replies(passages: Sequence[Passage]) -> np.ndarray:
    """All the replies, roughly in order of likelihood. It only has to get the right one into the shortlist."""
    total = passages[0].match.rough
    if len(passages) > 1:
        ages = [passages[-1].turn - passage.turn for passage in passages]
        recent = np.array([passage.match.rough for passage in passages]) * np.array([[_DECAY**age] for age in ages])
        total = recent.max(axis=0) + recent.sum(axis=0) / len(ages) + recent[ages.index(0) :].max(axis=0)
    return (-total).argsort(kind="stable")


def build_inputs(faq: Faq, passages: Sequence[Passage], replies: list[int]) -> Inputs:
    matches, shortlist, index = [passage.match for passage in passages], np.array(replies, np.int64), faq.words
    shape = len(matches), max(len(match.words) for match in matches)
    said: dict[Word, int] = {}
    said_words = []
    for match in matches:
        places = [said.setdefault(word, len(said)) for word in match.words]
        said_words += places + places[:1] * (shape[1] - len(places))  # the first word again changes no maximum
    word_facts = b"".join([match.word_facts.ljust(4 * WORD_FACTS * shape[1], b"\0") for match in matches])
    pairs = b"".join([match.pairs.ljust(8 * shape[1], b"\0") for match in matches])

    question_words, question_weights = index.questions.rows(replies, shortlist)
    text_words, text_weights = index.texts.rows(replies, shortlist)
    renumbered = np.zeros(len(index.stems), np.int64)
    renumbered[question_words] = renumbered[text_words] = 1
    (stored,) = renumbered.nonzero()
    renumbered[stored] = np.arange(len(stored))
    return Inputs(
        scores=np.array([match.scores for match in matches]),
        shortlist=shortlist,
        passage_facts=_facts(faq, passages),
        spans=_spans(tuple([passage.speaker == USER for passage in passages])),
        word_facts=np.frombuffer(word_facts, np.float32).reshape(*shape, WORD_FACTS),
        has_pairs=index.has_pairs(np.frombuffer(pairs, np.int64).reshape(shape), shortlist),
        said_words=np.array(said_words, np.int64).reshape(shape),
        said_vectors=vectors_of(said),
        said_stems=np.array([word.stem for word in said], np.int64),
        stored_vectors=index.vectors.take(stored, axis=0),
        stored_stems=index.stems.take(stored),
        question_words=renumbered.take(question_words),
        question_weights=question_weights,
        text_words=renumbered.take(text_words),
        text_weights=text_weights,
    )


@lru_cache(1024)
def _spans(is_users: tuple[bool, ...]) -> np.ndarray:
    """Which passages are in each one's spans: itself, all up to it, the user's up to it, and all from it on."""
    up_to = np.tri(len(is_users))
    return np.concatenate([np.eye(len(up_to)), up_to, up_to * is_users, up_to.T], dtype=np.float32)[:, :, None]


def _facts(faq: Faq, passages: Sequence[Passage]) -> np.ndarray:
    """Of each passage alone, and beside its neighbours."""
    facts: list[float] = []
    last = passages[-1].turn
    vectors = np.array([passage.match.vector for passage in passages])
    cosines = vectors.dot(vectors.T).tolist()
    for place, (turn, speaker, text, kind, match) in enumerate(passages):
        has_sentences = kind == "message" and place + 1 < len(passages) and passages[place + 1].turn == turn
        facts += (
            speaker == USER,
            turn == last,
            1 / (1 + last - turn),
            kind == "sentence",
            kind == "joined",
            has_sentences,
            is_question(text),
            math.log1p(len(match.wording.plain)) / 4,
            match.wording.negated,
            cosines[place][place] > 0,  # whether the model can read it
            min(match.tokens_per_word, 4) / 2,
            cosines[place][place - 1] if place else 0,
            cosines[place][-1],
            match.wording.plain in faq.by_question,
            1 / len(faq.answers) ** 0.5,
            faq.has_transformer,
            match.known_share,
        )
    return np.fromiter(facts, np.float32, len(facts)).reshape(-1, OWN_FACTS)
