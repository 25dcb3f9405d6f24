"""A view's canned replies as a `Faq`. It is solved once, and again only when its replies or questions change."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...text.messages import Turn
from ..keywords import FEW_POSTINGS, MANY_POSTINGS, Query
from ..store import EVERY_REPLY, Example, Subset, View
from ..store.schema import OWN
from ..store.vectors import MEANINGS, QUESTIONS
from .answers import Answer
from .encoding import ModelEncoder
from .matching import Faq
from .network import shipped_reader

MOST_AT_ONCE = 3000  # questions and texts. Solving takes cubic time, so a larger pool is solved in parts.
_PART_REPLIES, _PART_QUESTIONS = 20, 50  # the replies of one part, and the questions of each
_MOST_PART_REPLIES = 100  # for a request that wants a long list
_PART_TURNS = 4  # of a conversation's last, that choose its part
_CACHE_OVERHEAD = 200  # what an FAQ's cached matches weigh, counted in examples


class Solved(NamedTuple):
    faq: Faq
    keys: list[list[int]]  # for each of its answers, the replies that have this very text and these questions


def solved_for(view: View, turns: Sequence[Turn], allowed: Subset, top_k: int) -> Solved | None:
    """The whole FAQ, or in a large pool the part around this conversation. None if that has no reply."""
    documents, name = view.cached(("faq", view.held_out), lambda: _documents(view))
    if documents:
        return view.lasting(name, partial(_solve, view, documents), len(documents) + _CACHE_OVERHEAD)
    keys = _replies_near(
        view, turns, EVERY_REPLY, max(_PART_REPLIES, min(top_k + len(allowed.excluded), _MOST_PART_REPLIES))
    )
    if allowed.among is not None:
        keys += _replies_near(view, turns, allowed, _PART_REPLIES // 2)
    documents = view.faq_documents(Subset(keys), _MOST_PART_REPLIES * MOST_AT_ONCE)
    return _solve(view, documents, _PART_QUESTIONS) if documents else None


def _documents(view: View) -> tuple[list[Example], bytes]:
    """None of them if there are too many; and a name for them. A document's key stands for its text for good."""
    documents = view.faq_documents(EVERY_REPLY, MOST_AT_ONCE + 1)
    if len(documents) > MOST_AT_ONCE:
        return [], b""
    return documents, np.array([document.key for document in documents]).tobytes()


def _replies_near(view: View, turns: Sequence[Turn], subset: Subset, limit: int) -> list[int]:
    """By keywords and by each of the last turns' vectors. The lists take turns, each with its best that is left."""
    hits = Query.build(view, turns).search(view, subset, limit, FEW_POSTINGS if view.index else MANY_POSTINGS)
    lists = [[hit.reply for hit in sorted(hits, key=lambda hit: -hit.similarity)]]
    if view.index is not None:
        vectors = view.engine.vectors([turn.text for turn in turns[-_PART_TURNS:]], "turn")
        lists += [view.index.nearest(view, QUESTIONS, one, subset, 3 * limit).replies.tolist() for one in vectors[::-1]]
        lists.append(view.index.nearest(view, MEANINGS, vectors[-1], subset, 2).replies.tolist())
    ranked = sorted(
        (rank, number, key) for number, keys in enumerate(lists) for rank, key in enumerate(dict.fromkeys(keys))
    )
    return list(dict.fromkeys(key for _, _, key in ranked))[:limit]


def _solve(view: View, documents: Sequence[Example], most_questions: int | None = None) -> Solved:
    by_reply = defaultdict(list)
    for document in sorted(documents, key=lambda document: (document.kind == OWN, document.key)):
        by_reply[document.reply].append(document)
    twins = defaultdict(list)
    for key, (*questions, text) in sorted(by_reply.items()):
        twins[text.text, frozenset(question.text for question in questions)].append(key)
    encoder = ModelEncoder(view.engine)
    stored: dict[int, np.ndarray] = {}

    def prepare(examples: list[Example]) -> Answer:
        if not stored:  # one query for all, and none if every reply is known
            stored.update(view.vectors_of(list(by_reply)))
        *questions, text = texts = [example.text for example in examples]
        if all(example.key in stored for example in examples):
            vectors = encoder.without_unread(texts, np.array([stored[example.key] for example in examples]))
        else:  # the model has no vectors, or a writer with another model added the reply
            vectors = encoder.vectors(texts)
        return Answer(text, questions, vectors, shipped_reader().lexicon)

    answers = []
    for first, *_ in twins.values():
        *questions, text = by_reply[first]
        examples = [*questions[:most_questions], text]
        answers.append(view.lasting(tuple(one.key for one in examples), partial(prepare, examples), len(examples)))
    return Solved(Faq(answers, encoder, shipped_reader().lexicon), list(twins.values()))
