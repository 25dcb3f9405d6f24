"""Learning from example questions, with no training step.

Kernel ridge regression from the stored questions to their replies learns which differences tell two replies apart,
which the nearest question cannot. Over a whole pool it would be cubic, so each message solves it anew among the hundred
or so questions around it. An edit therefore counts at once, and a reply costs the same in a pool of any size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...text.messages import USER, Turn
from ...text.terms import stem
from ...text.wording import Wording, read_wording, wording_vectors
from ..keywords import FEW_POSTINGS, MANY_POSTINGS, Hit, Query
from ..request import Request
from ..store import EVERY_REPLY, Example, StoredReply, Subset, View
from ..store.schema import OWN, QUESTION
from ..store.vectors import MEANINGS, QUESTIONS, REPLY_VECTORS
from .opposites import ruled_out
from .question import Question

_NEAREST = 32  # questions
_LEADERS, _OF_LEADERS = 6, 72  # replies whose other questions join in, and how many of those in all
_BY_KEYWORDS, _BY_TEXT = 2, 2  # more leaders
_MOST_BY_SPELLING = 160  # questions, where there are no vectors to choose the few that matter
_SHARPNESS, _SPELLING, _SAME_NEGATION, _SAME_NUMBERS = 1.5, 0.3, 0.1, 0.3  # of the kernel
_REGULARISATION = 0.1
_MOST_WORDS = 40  # of a question, that `shared_words` compares


class Search(NamedTuple):
    view: View
    request: Request
    allowed: Subset


@dataclass(frozen=True)
class Matches:
    """The replies around a question. Each array has an entry for each."""

    question: Question
    replies: list[StoredReply]
    regression: np.ndarray  # about 1 for one of its own questions, and 0 for another reply's
    cosines: np.ndarray  # of the vectors, with its nearest example
    spellings: np.ndarray  # the same, of the character n-grams
    exact: np.ndarray  # 2 if it has this very question, 1 if it has these words in this order, or else 0
    opposed: np.ndarray  # whether this question rules out its nearest one, as by a "not"
    nearest: list[Example | None]  # its nearest question
    shared_words: np.ndarray  # the share of the question's letters in words that its examples have

    def __len__(self) -> int:
        return len(self.replies)

    def nearest_question(self, key: int) -> tuple[str | None, bool]:
        """A reply's nearest question, if it has one, and whether that is the very one that was asked."""
        for reply, nearest, exact in zip(self.replies, self.nearest, self.exact, strict=True):
            if reply.key == key and nearest:
                return nearest.text, bool(exact)
        return None, False


def find_matches(search: Search, question: Question, without: str | None = None) -> Matches:
    """`without` is the id of a reply that the pool is taken to lack."""
    view = search.view
    query = Query.build(view, [Turn(USER, question.text)])
    by_spelling = question.vector is None or search.request.keywords_only
    hits = query.search(view, EVERY_REPLY, _NEAREST, MANY_POSTINGS if by_spelling else FEW_POSTINGS)
    hits = sorted((hit for hit in hits if hit.document != view.held_out), key=lambda hit: -hit.similarity)
    if question.vector is None:
        examples, others = _by_spelling(search, query, hits)
    else:
        examples, others = _by_vector(search, question.vector, hits)
    replies = view.replies(list(dict.fromkeys([*(example.reply for example in examples), *others])))
    replies = [reply for reply in replies if reply.id != without]
    allowed = {reply.key for reply in replies}
    return _regress(question, replies, _without_copies(search, [one for one in examples if one.reply in allowed]))


def _by_vector(search: Search, vector: np.ndarray, hits: Sequence[Hit]) -> tuple[list[Example], list[int]]:
    """The examples to learn from, and other replies, to fill a long list with."""
    view, index, givable = search.view, search.view.index, search.allowed
    assert index is not None
    by_keywords = list(dict.fromkeys(hit.reply for hit in hits))
    if search.request.keywords_only:
        found, leaders, others = [], by_keywords[:_LEADERS], by_keywords
    else:
        found = [index.nearest(view, QUESTIONS, vector, EVERY_REPLY, _NEAREST)]
        leaders = list(dict.fromkeys(found[0].replies.tolist()))[:_LEADERS] + by_keywords[:_BY_KEYWORDS]
        if givable:
            found.append(index.nearest(view, QUESTIONS, vector, givable, _NEAREST // 4))
        # By their own text, which is all that a reply without questions has.
        others = index.nearest(
            view, REPLY_VECTORS, vector, givable, max(_BY_TEXT, search.request.top_k)
        ).replies.tolist()
        leaders = list(dict.fromkeys(leaders + others[:_BY_TEXT]))
    found.append(index.nearest(view, QUESTIONS, vector, Subset(leaders), _OF_LEADERS))
    found.append(index.of_replies(view, MEANINGS, leaders))
    if unindexed := set(leaders).difference(found[-1].replies.tolist()):
        found.append(view.encode_unindexed(list(unindexed), _OF_LEADERS))
    return view.examples_behind(found), others


def _by_spelling(search: Search, query: Query, hits: list[Hit]) -> tuple[list[Example], list[int]]:
    """Keyword hits, their replies' other questions, and then any: in a small pool all, which finds misspelt ones."""
    view = search.view
    if search.allowed:
        hits = hits + query.search(view, search.allowed, _NEAREST // 4, MANY_POSTINGS)
    others = list(dict.fromkeys(hit.reply for hit in hits))
    kinds, leaders = [QUESTION, OWN], Subset(others[: _LEADERS + _BY_KEYWORDS])
    examples = view.examples_by_key([hit.document for hit in hits]) + view.examples(kinds, leaders, _MOST_BY_SPELLING)
    if not search.request.keywords_only:
        examples += view.examples(kinds, EVERY_REPLY, _MOST_BY_SPELLING)
        others += view.most_used(search.allowed, search.request.top_k)
    found: dict[int, Example] = {}
    for example in examples:
        if len(found) < _MOST_BY_SPELLING and example.key != view.held_out:
            found[example.key] = example
    return [found[key] for key in sorted(found)], others


def _without_copies(search: Search, examples: list[Example]) -> list[Example]:
    """An excluded reply competes, but not for a question that it shares with a reply that can be given."""
    if not (excluded := set(search.allowed.excluded)):
        return examples
    shared = {read_wording(one.text).plain for one in examples if one.reply not in excluded}
    return [one for one in examples if one.reply not in excluded or read_wording(one.text).plain not in shared]


def _regress(question: Question, replies: list[StoredReply], examples: Sequence[Example]) -> Matches:
    wordings = [read_wording(example.text) for example in examples]
    spellings = wording_vectors([*wordings, question.wording])
    by_spelling = by_vector = spellings @ spellings.T  # the last row and column are the question's
    if question.vector is not None:
        vectors = np.array([*(example.vector for example in examples), question.vector])
        by_vector = vectors @ vectors.T
    kernel = _kernel(by_vector, by_spelling, [*wordings, question.wording])
    weights = np.linalg.solve(kernel[:-1, :-1] + _REGULARISATION * np.eye(len(examples)), kernel[-1, :-1])

    places = {reply.key: place for place, reply in enumerate(replies)}
    owners = np.array([places[example.reply] for example in examples], np.intp)

    def highest(values: np.ndarray) -> np.ndarray:
        found = np.zeros(len(replies))
        np.maximum.at(found, owners, values)
        return found

    nearest: list[Example | None] = [None] * len(replies)
    exact, typed = np.zeros(len(replies), int), (question.wording.plain, read_wording(question.typed).plain)
    for row in np.argsort(kernel[-1, :-1]).tolist():
        if (example := examples[row]).kind == QUESTION:
            level = 2 if example.text.strip() == question.typed.strip() else int(wordings[row].plain in typed)
            if level >= exact[owners[row]]:
                nearest[owners[row]], exact[owners[row]] = example, level
    return Matches(
        question=question,
        replies=replies,
        regression=np.bincount(owners, weights, len(replies)),
        cosines=highest(by_vector[-1, :-1]),
        spellings=highest(by_spelling[-1, :-1]),
        exact=exact,
        opposed=np.array(ruled_out(question.text, [one.text if one else "" for one in nearest]), bool),
        nearest=nearest,
        shared_words=_shared_words(question.wording, wordings, owners, len(replies)),
    )


def _shared_words(asked: Wording, wordings: Sequence[Wording], owners: np.ndarray, replies: int) -> np.ndarray:
    held: list[set[str]] = [set() for _ in range(replies)]
    for owner, wording in zip(owners.tolist(), wordings, strict=True):
        held[owner].update(map(stem, wording.words))
    stems = [(stem(word), len(word)) for word in asked.words[-_MOST_WORDS:]]
    letters = max(1, sum(length for _, length in stems))
    return np.array([sum(length for one, length in stems if one in own) / letters for own in held])


def _kernel(by_vector: np.ndarray, by_spelling: np.ndarray, wordings: Sequence[Wording]) -> np.ndarray:
    """It is 0 for unrelated texts, so that a pool of few replies does not share a stranger out among them."""
    negated = np.array([one.negated for one in wordings])
    numbers = np.array([hash(one.numbers) if one.numbers else 0 for one in wordings])
    kernel = np.expm1(_SHARPNESS * by_vector) / np.expm1(np.float32(_SHARPNESS))
    agreement = _SAME_NEGATION * (negated[:, None] == negated)
    agreement += _SAME_NUMBERS * ((numbers[:, None] == numbers) & (numbers != 0))
    return kernel * (1 + agreement) + _SPELLING * by_spelling
