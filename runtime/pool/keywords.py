"""Keyword retrieval: the SMN paper's query, against replies and what they answered."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from matcher.runtime.pool.store import Filter, Transaction
from matcher.runtime.text.messages import Turn
from matcher.runtime.text.tfidf import clip, idf, words

_EARLIER_TERMS = 5
_MOST_TERMS = 200  # of one message in a query
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ing|ed|es|e|(?<!s)s)$")


def terms(text: str) -> list[str]:
    """Words without their commonest English endings. Stored pools depend on this, so it is part of their format."""
    return [_ENDING.sub("", word[:40]) for word in words(clip(text))]


@dataclass(frozen=True)
class Query:
    weights: dict[str, float]  # the last message's terms
    holding: dict[str, int]  # for each term to search for, how many documents hold it
    unknown_last: float  # the share of the last message that the pool has never seen, by weight
    unknown_all: float  # the same, of the whole conversation

    @classmethod
    def build(cls, db: Transaction, turns: Sequence[Turn], documents: int) -> "Query":
        """The last message, and the five words of the earlier turns with the highest tf-idf."""
        last = dict.fromkeys(terms(turns[-1].text)[-_MOST_TERMS:])
        earlier = Counter(term for turn in turns[:-1] for term in terms(turn.text)[-_MOST_TERMS:])
        holding = dict(db.run("SELECT term, documents FROM terms WHERE term IN ?", [*last, *earlier]))
        weights = {term: idf(documents, holding.get(term, 0)) for term in (*last, *earlier)}
        others = (term for term in earlier if term in holding and term not in last)
        best = sorted(others, key=lambda term: -earlier[term] * weights[term])[:_EARLIER_TERMS]

        def unknown(own: dict[str, float]) -> float:
            return sum(weight for term, weight in own.items() if term not in holding) / sum(own.values()) if own else 1

        own = {term: weights[term] for term in last}
        return cls(
            own, {term: holding[term] for term in (*last, *best) if term in holding}, unknown(own), unknown(weights)
        )

    def search(self, db: Transaction, allowed: Filter, limit: int, postings: int) -> dict[int, float]:
        """Replies, best first, each with its likeness to the last message, from 0 to 1.

        Only the rarest terms are searched for, up to about `postings` documents: common ones cost most and say least.
        """
        chosen, spent = [], 0
        for term in sorted(self.holding, key=self.holding.__getitem__):
            spent += self.holding[term]
            if spent > postings:
                break
            chosen.append(term)
        found: dict[int, float] = {}
        total = sum(self.weights.values()) or 1
        for reply, text, _, _ in db.search(chosen, *allowed.sql("documents.reply"), 4 * limit) if chosen else ():
            own = set(text.split())
            shared = own & self.weights.keys()
            likeness = sum(self.weights[term] for term in shared) / total * (len(shared) / len(own)) ** 0.25
            found[reply] = max(found.get(reply, 0.0), likeness)
        return found
