"""Step 2: give each retrieved reply its probability."""

from collections.abc import Sequence

import numpy as np

from . import faq, suggest
from .records import Retrieved, Scored
from .store import StoredReply, View
from .suggest.look_alikes import LookAlikes, meaning_cosines

_LEAST_BESIDE_CHATS = 0.15  # in a pool with chats, FAQ matches below this probability are ignored
_AGAINST_QUESTIONS = 0.15  # multiplies what the history gives a reply that has questions and was never used


def score(view: View, retrieved: Retrieved) -> Scored:
    """Example questions come first, and the history shares out the probability that they leave."""
    matches, shortlist = retrieved.matches, retrieved.shortlist
    scored = Scored(retrieved, [], np.zeros(0), 0.0, {}, None)
    if matches is not None:
        probabilities, evidence = faq.score(view, matches)
        if view.has_uses():
            has_questions = np.array([evidence[reply.key].question is not None for reply in matches.replies])
            probabilities = np.where(has_questions & (probabilities >= _LEAST_BESIDE_CHATS), probabilities, 0)
        scored = with_replies(view, scored._replace(evidence=evidence), matches.replies, probabilities)
    if shortlist is not None:
        probabilities, offset = suggest.score(view, shortlist)
        if matches is not None:
            known = view.with_questions([reply.key for reply in shortlist.replies if not reply.count])
            probabilities *= [_AGAINST_QUESTIONS if reply.key in known else 1 for reply in shortlist.replies]
        left = max(0, 1 - scored.probabilities.sum())
        scored = with_replies(view, scored._replace(offset=offset), shortlist.replies, left * probabilities)
    return scored


def with_replies(view: View, scored: Scored, replies: Sequence[StoredReply], probabilities: np.ndarray) -> Scored:
    """A copy with more replies. For one that it holds already, the probabilities add up."""
    joined, total = list(replies), probabilities
    if scored.replies:
        joined = list({reply.key: reply for reply in (*scored.replies, *replies)}.values())
        places = {reply.key: place for place, reply in enumerate(joined)}
        total = np.pad(scored.probabilities, (0, len(joined) - len(scored.replies)))
        total[[places[reply.key] for reply in replies]] += probabilities
    return scored._replace(
        replies=joined, probabilities=total, look_alikes=_look_alikes(view, scored.retrieved, joined)
    )


def _look_alikes(view: View, retrieved: Retrieved, replies: list[StoredReply]) -> LookAlikes | None:
    shortlist = retrieved.shortlist
    if shortlist is None or all(reply.canned for reply in replies):
        return None
    meanings = shortlist.meanings if replies == shortlist.replies else view.meanings([reply.key for reply in replies])
    return LookAlikes(replies, meanings, meaning_cosines(view.engine.manifest))
