"""What the user may be asking now, given the messages that wait for an answer.

No word is listed as filler. A message that matters is one that the messages' joint meaning stays close to, and of the
ways to read them, the pool takes the one that it is surest of.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...text.sentences import is_question
from ...text.wording import spelling_vectors
from ..entries import digest
from ..store import View
from .question import can_read
from .refusals import read_refusal
from .waiting import Waiting

# A message is an aside, such as "hello" or "please", if it is this much less like all the messages than the likest.
_ASIDE = 0.2
_LONG_ASIDE_WORDS = 5  # an aside of this many words may yet be the question, beside a longer message
_NEW_SUBJECT_WORDS = 3  # after a question back, a question of this many words is no answer to it
# What is left of the trust in a reading that holds asides, is one, or is only a part of what was said at one go.
_WITH_ASIDES, _AS_ASIDE, _AS_PART = 0.8, 0.5, 0.6
_PAST_MESSAGE, _PAST_QUESTION = 0.8, 0.6  # the same, if it reaches back past a later message or a question back
_BESIDE_REFUSAL = 0.8
# Questions that end a subject, where others ask more about it. Only their meanings matter.
_CLOSINGS = (
    "Is there anything else I can help you with?",
    "Anything else?",
    "Does that help?",
    "Was this helpful?",
    "Does that answer your question?",
)
_CLOSES = 0.65
_YES_OR_NO = ("Yes, that is correct.", "No, that is not so.", "Maybe, I do not know.")  # likewise
# From these cosines, a message goes on with those before it, or answers a question back.
_GOES_ON, _ANSWERS = 0.45, 0.35


class Reading(NamedTuple):
    text: str
    trust: float


def readings(view: View, waiting: Waiting) -> list[Reading]:
    """The most trusted first. One that refuses something may ask for something else in its other clauses."""
    found = _of_messages(view, waiting)
    refusal = read_refusal(found[0].text)
    if refusal.stems and refusal.rest:
        found.append(Reading(refusal.rest, found[0].trust * _BESIDE_REFUSAL))
    return sorted(found, key=lambda reading: -reading.trust)


def stands_apart(view: View, waiting: Waiting) -> bool:
    """Whether the last message neither answers the question back, nor goes on with the messages before it."""
    *before, last = waiting.earlier + waiting.latest
    answered = [waiting.asked_back, *_YES_OR_NO] if waiting.earlier else []
    vectors = _vectors(view, [last, " ".join(before), *answered])
    to_before, *to_answered = vectors[1:] @ vectors[0]
    return bool(to_before < _GOES_ON and max(to_answered, default=0) < _ANSWERS)


def _of_messages(view: View, waiting: Waiting) -> list[Reading]:
    latest, earlier = waiting.latest, waiting.earlier
    if earlier and (_opens_subject(latest[-1]) or _closes_subject(view, waiting)):
        earlier = []
    messages = earlier + latest
    if len(messages) == 1:
        return [Reading(messages[0], 1.0)]
    vectors = _vectors(view, [*messages, " ".join(messages)])
    shares = vectors[:-1] @ vectors[-1]
    kept = [text for text, share in zip(messages, shares, strict=True) if share >= shares.max() - _ASIDE]
    found = _at_one_go(latest, kept, 1.0) + _at_one_go(earlier, kept, _PAST_QUESTION)
    if not set(kept).isdisjoint(earlier) and not set(kept).isdisjoint(latest):
        found.append(Reading(" ".join(kept), _PAST_QUESTION))
    return sorted(found, key=lambda reading: -reading.trust)


def _at_one_go(messages: Sequence[str], kept: Sequence[str], trust: float) -> list[Reading]:
    """The readings of messages that the user sent one after another."""
    asides = [text for text in messages if text not in kept and len(text.split()) >= _LONG_ASIDE_WORDS]
    found = [Reading(text, trust * _AS_ASIDE) for text in asides]
    if parts := [text for text in messages if text in kept]:
        found.append(Reading(" ".join(parts), trust))
    if 0 < len(parts) < len(messages):  # what seems an aside may be the start of a sentence
        found.append(Reading(" ".join(messages), trust * _WITH_ASIDES))
    if len(parts) > 1:
        found.append(Reading(parts[-1], trust * _AS_PART))
        found += [Reading(text, trust * _AS_PART * _PAST_MESSAGE) for text in parts[:-1]]
    return found


def _opens_subject(message: str) -> bool:
    return is_question(message) and len(message.split()) >= _NEW_SUBJECT_WORDS


def _closes_subject(view: View, waiting: Waiting) -> bool:
    """Whether the question back only followed one of the pool's answers, or asked if that was all."""
    if waiting.said_back and view.keys_of([], [digest(waiting.said_back)]):
        return True
    vectors = _vectors(view, [waiting.asked_back, *_CLOSINGS])
    return bool((vectors[1:] @ vectors[0]).max() > _CLOSES)


def _vectors(view: View, texts: Sequence[str]) -> np.ndarray:
    if view.index is not None and can_read(view.engine, " ".join(texts)):
        return view.engine.vectors(texts, "turn")
    return spelling_vectors(texts)
