"""A view's canned replies as a `Faq`. It is solved once, and again only when its replies or questions change."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from ...text.messages import Turn
from ..conversation import cleaned
from ..keywords import FEW_POSTINGS, MANY_POSTINGS, Query
from ..store import EVERY_REPLY, Example, Subset, View
from ..store.schema import OWN, QUESTION
from ..store.vectors import QUESTIONS, REPLY_VECTORS
from .answers import Answer
from .encoding import ModelEncoder
from .matching import Faq
from .network import shipped_reader

MOST_AT_ONCE = 3000  # questions and texts. Solving takes cubic time, so a larger pool is solved in parts.
_PART_REPLIES, _PART_QUESTIONS = 20, 50  # the replies of one part, and the questions of each
_MOST_PART_REPLIES = 100  # for a request that wants a long list
_PART_TURNS = 4  # of a conversation's last, that choose its part
_CACHE_OVERHEAD = 100  # what an FAQ's tables and cached matches weigh, counted in documents


class Solved(NamedTuple):
    faq: Faq
    keys: list[list[int]]  # for each of its answers, the replies that have this very text and these questions


def solved_for(view: View, turns: Sequence[Turn], allowed: Subset, top_k: int) -> Solved | None:
    """The whole FAQ, or in a large pool the part around this conversation. None if that has no reply."""
    if solved := _solved_whole(view):
        return solved
    wanted = max(_PART_REPLIES, min(top_k + len(allowed.excluded), _MOST_PART_REPLIES))
    near = _documents_near(view, turns, EVERY_REPLY, wanted)
    if allowed.among is not None:
        near |= _documents_near(view, turns, allowed, _PART_REPLIES // 2)
    documents = _documents_of_part(view, near)
    return _solve(view, documents) if documents else None


def solve_ahead(view: View) -> None:
    """So that the first request after an edit finds the FAQ solved."""
    if view.has_examples(QUESTION):
        _solved_whole(view)


def match_ahead(view: View, turns: Sequence[Turn]) -> None:
    """Match several requests' messages at once, for each to find its own among the FAQ's latest."""
    if view.has_examples(QUESTION) and (solved := _solved_whole(view)):
        solved.faq.match([turn.text for turn in cleaned(turns)])


def _solved_whole(view: View) -> Solved | None:
    documents, name = view.cached(("faq", view.held_out), lambda: _all_documents(view))
    if not documents:
        return None
    return view.lasting_cache.get_or_compute(name, partial(_solve, view, documents), len(documents) + _CACHE_OVERHEAD)


def _all_documents(view: View) -> tuple[list[Example], bytes]:
    """None of them if there are too many; and a digest of them."""
    documents = view.faq_documents(EVERY_REPLY, MOST_AT_ONCE + 1)
    if len(documents) > MOST_AT_ONCE:
        return [], b""
    documents = [document for document in documents if document.key not in view.held_out]
    return documents, hashlib.blake2b(json.dumps(documents).encode()).digest()


def _documents_near(view: View, turns: Sequence[Turn], subset: Subset, limit: int) -> dict[int, set[int]]:
    """The keys of the nearest replies, each with those of its documents that were found.

    There is a search by keywords, and one by each of the last turns' vectors. They take turns to name a reply.
    """
    hits = Query.build(view, turns).search(view, subset, limit, FEW_POSTINGS if view.index else MANY_POSTINGS)
    searches = [[(hit.reply, hit.document) for hit in sorted(hits, key=lambda hit: -hit.similarity)]]
    if view.index is not None:
        vectors = view.engine.vectors([turn.text for turn in turns[-_PART_TURNS:]], "turn")
        found = [view.index.nearest(view, QUESTIONS, vector, subset, 3 * limit) for vector in vectors[::-1]]
        found.append(view.index.nearest(view, REPLY_VECTORS, vectors[-1], subset, 2))
        searches += [list(zip(one.replies.tolist(), one.documents.tolist(), strict=True)) for one in found]
    by_turns = zip_longest(*(dict.fromkeys(reply for reply, _ in search) for search in searches))
    replies = dict.fromkeys(reply for reply in chain.from_iterable(by_turns) if reply is not None)
    near: dict[int, set[int]] = {reply: set() for reply in islice(replies, limit)}
    for reply, document in chain.from_iterable(searches):
        near.get(reply, set()).add(document)
    return near


def _documents_of_part(view: View, near: dict[int, set[int]]) -> list[Example]:
    """Of a reply with many questions: the newest, and those that were found."""
    kept, counts = [], Counter[int]()
    for document in reversed(view.faq_documents(Subset(list(near)), _MOST_PART_REPLIES * MOST_AT_ONCE)):
        counts[document.reply] += document.kind != OWN
        is_wanted = counts[document.reply] <= _PART_QUESTIONS or document.key in near[document.reply]
        if document.kind == OWN or (is_wanted and document.key not in view.held_out):
            kept.append(document)
    return kept


def _solve(view: View, documents: Sequence[Example]) -> Solved:
    by_reply = defaultdict(list)  # its questions, and then its own text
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
        else:  # the view has no index, or a writer with another model added the reply
            vectors = encoder.vectors(texts).astype(np.float16).astype(np.float32)  # as they are stored
        return Answer(text, questions, vectors, shipped_reader().lexicon)

    answers = []
    for first, *_ in twins.values():
        examples = by_reply[first]
        name = tuple(example.text for example in examples)
        answers.append(view.lasting_cache.get_or_compute(name, partial(prepare, examples), len(examples)))
    return Solved(Faq(answers, encoder, shipped_reader().lexicon), list(twins.values()))
