"""Keyword retrieval: the SMN paper's query, against replies and what they answered."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

from matcher.runtime.pool import tenants
from matcher.runtime.pool.scope import Narrowing, Scope
from matcher.runtime.pool.store import Transaction
from matcher.runtime.text.messages import Turn
from matcher.runtime.text.tfidf import clip, fold, idf, words

# How many documents a search may read: beside a search by vector, and in place of one.
FEW_POSTINGS, MANY_POSTINGS = 400, 20_000
_EARLIER_TERMS = 5
_MOST_TERMS = 200  # of one message in a query
_KEPT_MESSAGES = 2048
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|es|e|(?<!s)s)$")


def terms(text: str) -> list[str]:
    """Words without their commonest English endings. Stored pools depend on this, so it is part of their format."""
    return [stem(word) for word in words(clip(fold(clip(text))))]  # folding can lengthen a text many times


def stem(word: str) -> str:
    return _ENDING.sub("", word[:40])


@lru_cache(_KEPT_MESSAGES)
def _query_terms(message: str) -> tuple[str, ...]:
    """Kept, since each of a conversation's requests brings its earlier messages again."""
    return tuple(terms(message)[-_MOST_TERMS:])


class Hit(NamedTuple):
    reply: int
    document: int
    kind: str
    likeness: float  # to the last message, from 0 to 1


@dataclass(frozen=True)
class Query:
    weights: dict[str, float]  # the last message's terms
    holding: dict[str, int]  # for each term to search for, how many documents hold it
    unknown_last: float  # the share of the last message that the pool has never seen, by weight
    unknown_all: float  # the same, of the whole conversation

    @classmethod
    def build(cls, db: Transaction, turns: Sequence[Turn], documents: int) -> "Query":
        """The last message, and the five words of the earlier turns with the highest tf-idf."""
        last = dict.fromkeys(_query_terms(turns[-1].text))
        earlier = Counter(chain.from_iterable(_query_terms(turn.text) for turn in turns[:-1]))
        holding = dict(db.run("SELECT term, documents FROM terms WHERE term IN ?", [*last, *earlier]))
        weights = {term: idf(documents, holding.get(term, 0)) for term in (*last, *earlier)}
        others = (term for term in earlier if term in holding and term not in last)
        best = sorted(others, key=lambda term: -earlier[term] * weights[term])[:_EARLIER_TERMS]

        def unknown(among: dict[str, float]) -> float:
            unseen = sum(weight for term, weight in among.items() if term not in holding)
            return unseen / sum(among.values()) if among else 1

        of_last = {term: weights[term] for term in last}
        searched = {term: holding[term] for term in (*last, *best) if term in holding}
        return cls(of_last, searched, unknown(of_last), unknown(weights))

    def search(self, db: Transaction, scope: Scope, narrowing: Narrowing, limit: int, postings: int) -> list[Hit]:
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
        if scope.tags or narrowing:
            allowed, values = scope.sql("documents.reply", narrowing)
            visible, tags = tenants.visible(scope.tags, "documents.chat", "documents.reply")
            rows = db.search(chosen, f"{allowed} AND {visible}", [*values, *tags], limit)
        else:
            rows = db.search(chosen, "", [], limit)
        return [Hit(reply, document, kind, self.likeness(held)) for reply, held, document, kind in rows]

    def likeness(self, stored_terms: str) -> float:
        """Of a document to the last message, from 0 to 1."""
        held = set(stored_terms.split())
        if not (shared := held.intersection(self.weights)):
            return 0.0
        return sum(map(self.weights.__getitem__, shared)) / self._whole_weight * (len(shared) / len(held)) ** 0.25

    @cached_property
    def _whole_weight(self) -> float:
        return sum(self.weights.values())


def best_by_reply(hits: Sequence[Hit]) -> dict[int, float]:
    """The replies in the order of their first hits, each with its best likeness."""
    found: dict[int, float] = {}
    for hit in hits:
        found[hit.reply] = max(found.get(hit.reply, 0.0), hit.likeness)
    return found
