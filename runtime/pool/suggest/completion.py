"""Completing what an agent has typed, with the replies that begin so.

Agents put their own words first, as in "Thanks Ana, let me ch". What follows the last finished clause is mostly the
start of something that was sent before as a message of its own.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from ...results import Reply
from ...text.messages import ASSISTANT, Turn
from ...text.tfidf import words
from ..entries import OPENING, folded
from ..request import MINED_THRESHOLD, Request, read_prefix
from ..store import View

# A mark after a digit may be inside a number that is still being typed.
_CLAUSE_END = re.compile(r"(?<=\S)[,.!?;:]\s+|(?<=[^\W\d_])[,.!?;:]+\Z|[\u3002\uff01\uff0c\uff1f]\s*")
_CAPITAL_AS_FIRST_WORD = re.compile(r"[A-Z](?=[a-z]+\b)")
_MOST_FORMS = 16


def begins_with(text: str, prefix: str) -> bool:
    return f"{folded(text[: 4 * len(prefix) + OPENING])} ".startswith(prefix)


def keys_with_prefix(view: View, request: Request) -> list[int]:
    """The replies that may begin so, once their placeholders are filled. `begins_with` has the last word."""
    values = {folded(f"{{{name}}}"): folded(text) for name, text in (request.filling.values or {}).items()}
    return view.keys_opening_with(form[:OPENING] for form in _stored_forms(request.prefix[:OPENING], values))


def _stored_forms(prefix: str, values: Mapping[str, str]) -> list[str]:
    """The prefix, and the prefix with a placeholder where a value, or the start of one, was typed."""
    forms = [("", prefix)]  # what is settled, and what is still to look through
    for settled, rest in forms:
        starts = (place for place in range(len(rest)) if not rest[place - 1 : place].isalnum())
        for place in starts:
            for placeholder, value in values.items():
                if len(forms) < _MOST_FORMS and value.startswith(rest[place : place + len(value)]):
                    forms.append((settled + rest[:place] + placeholder, rest[place + len(value) :]))
    return [settled + rest for settled, rest in forms]


class Typed(NamedTuple):
    finished: str
    begun: str

    @classmethod
    def read(cls, text: str) -> "Typed | None":
        """None if no clause is finished."""
        end = max((mark.end() for mark in _CLAUSE_END.finditer(text)), default=0)
        return cls(text[:end].lstrip(), text[end:]) if any(map(str.isalpha, text[:end])) else None

    def request(self, whole: Request) -> Request:
        """For what would come next if the finished part had been sent."""
        turns = (*whole.turns, Turn(ASSISTANT, self.finished.strip()))
        return replace(whole, turns=turns, prefix=read_prefix(self.begun), mined_only=True)

    def has_said(self, text: str) -> bool:
        """Whether a reply opens as the agent did, so that the two would stutter: "Thanks, Ana. Thanks!"."""
        return not self.begun and words(text.casefold())[:1] == words(self.finished.casefold())[:1]

    def continued(self, text: str) -> str:
        if self.finished.rstrip().endswith((",", ";")) and _CAPITAL_AS_FIRST_WORD.match(text):
            text = (self.begun[:1] or text[0].lower()) + text[1:]
        return f"{self.finished} {text}" if self.finished[-1] in ",.!?;:" else self.finished + text


def join(stored: list[Reply], typed: Typed, next_replies: list[Reply], request: Request) -> list[Reply]:
    """The continuations share the probability that the stored replies leave."""
    left = max(1e-9, 1 - sum(reply.probability for reply in stored))
    known = {folded(reply.text) for reply in stored} | {reply.id for reply in stored}
    more = []
    for reply in next_replies:
        text = typed.continued(reply.text)
        if known.isdisjoint([folded(text), reply.id]) and not typed.has_said(reply.text):
            more.append(replace(reply, text=text, probability=left * reply.probability))
    threshold = request.threshold(MINED_THRESHOLD)
    likely = [reply for reply in more if reply.probability >= threshold][: request.top_k - len(stored)]
    if not likely:
        return stored
    # The two searches' scores have different origins, and a list's scores must fall as its probabilities do.
    first, joined = (stored or likely)[0], sorted(stored + likely, key=lambda reply: -reply.probability)
    return [replace(reply, score=_score_beside(first, reply.probability)) for reply in joined]


def _score_beside(reply: Reply, probability: float) -> float:
    return reply.score + math.log(max(probability, 1e-300) / max(reply.probability, 1e-300))
