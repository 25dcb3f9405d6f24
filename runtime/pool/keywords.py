"""Keyword retrieval: the SMN paper's query, against replies and what they answered."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from ..text.messages import Turn
from ..text.terms import terms
from ..text.tfidf import idf
from .store import Subset, View

# How many documents a search may read: beside a search by vector, and in place of one.
FEW_POSTINGS, MANY_POSTINGS = 400, 20_000
_EARLIER_TERMS = 5
_MOST_TERMS = 200  # of one message in a query
_KEPT_MESSAGES = 2048


@lru_cache(_KEPT_MESSAGES)
def _query_terms(message: str) -> tuple[str, ...]:
    """Kept, since each of a conversation's requests brings its earlier messages again."""
    return tuple(terms(message)[-_MOST_TERMS:])


class Hit(NamedTuple):
    reply: int
    document: int
    kind: str
    similarity: float  # to the last message, from 0 to 1


@dataclass(frozen=True)
class Query:
    weights: dict[str, float]  # the last message's terms
    holding: dict[str, int]  # for each term to search for, how many documents of the whole pool hold it
    unknown_last: float  # the share of the last message that the pool has never seen, by weight
    unknown_all: float  # the same, of the whole conversation

    @classmethod
    def build(cls, view: View, turns: Sequence[Turn]) -> "Query":
        """The last message, and the five words of the earlier turns with the highest tf-idf."""
        last = dict.fromkeys(_query_terms(turns[-1].text))
        earlier = Counter(chain.from_iterable(_query_terms(turn.text) for turn in turns[:-1]))
        postings = view.document_counts([*last, *earlier])
        documents, holding = view.own_document_counts() if view.tags else (view.revision.documents, postings)
        weights = {term: idf(documents, holding.get(term, 0)) for term in (*last, *earlier)}
        others = (term for term in earlier if term in holding and term not in last)
        best = sorted(others, key=lambda term: -earlier[term] * weights[term])[:_EARLIER_TERMS]

        def unknown(among: dict[str, float]) -> float:
            unseen = sum(weight for term, weight in among.items() if term not in holding)
            return unseen / sum(among.values()) if among else 1

        of_last = {term: weights[term] for term in last}
        searched = {term: postings.get(term, 0) for term in (*last, *best) if term in holding}
        return cls(of_last, searched, unknown(of_last), unknown(weights))

    def search(self, view: View, subset: Subset, limit: int, postings: int) -> list[Hit]:
        """The documents that match best, best first.

        Only the rarest terms are searched for, up to about `postings` documents: common ones cost most and say least.
        """
        chosen, spent = [], 0
        for term in sorted(self.holding, key=self.holding.__getitem__):
            spent += self.holding[term]
            if spent > postings:
                break
            chosen.append(term)
        if not chosen:
            return []
        rows = view.search_terms(chosen, subset, limit)
        return [Hit(reply, document, kind, self.similarity(held)) for reply, held, document, kind in rows]

    def similarity(self, stored_terms: str) -> float:
        """Of a document to the last message, from 0 to 1."""
        held = stored_terms.split()
        shared = self.weights.keys() & held
        if not shared:
            return 0.0
        return sum(map(self.weights.__getitem__, shared)) / self._whole_weight * (len(shared) / len(set(held))) ** 0.25

    @cached_property
    def _whole_weight(self) -> float:
        return sum(self.weights.values())


def best_by_reply(hits: Sequence[Hit]) -> dict[int, float]:
    """The replies in the order of their first hits, each with its best similarity."""
    found: dict[int, float] = {}
    for hit in hits:
        found[hit.reply] = max(found.get(hit.reply, 0.0), hit.similarity)
    return found
