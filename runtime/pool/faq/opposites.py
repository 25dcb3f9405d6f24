"""Stored questions that are much like a message, and yet not what it asks."""

from collections import Counter
from collections.abc import Sequence

from ...text.terms import stem
from ...text.wording import NEGATIONS, Wording, read_wording
from .refusals import read_refusal

_SAME_BUT_NEGATED = 0.75  # the share of their words that a text and its opposite have in common
_NEGATING = NEGATIONS | {"do", "does", "did"}


def ruled_out(message: str, questions: Sequence[str]) -> list[bool]:
    """Whether a message says the opposite of each question, or has another number where numbers tell them apart.

    Each question is of another reply, and is empty for a reply that has none.
    """
    refusal, asked, wordings = read_refusal(message), read_wording(message), list(map(read_wording, questions))
    numbered = {one.plain: _without_numbers(one) for one in wordings if one.numbers and asked.numbers}
    shared = {form for form, count in Counter(numbered.values()).items() if count > 1}
    return [
        refusal.refuses(question)
        or _same_but_negated(wording, asked)
        or (numbered.get(wording.plain) in shared and set(wording.numbers).isdisjoint(asked.numbers))
        for question, wording in zip(questions, wordings, strict=True)
    ]


def says_opposite(message: str, question: str) -> bool:
    return ruled_out(message, [question])[0]


def _without_numbers(wording: Wording) -> str:
    return " ".join(word for word in wording.words if not word.isdigit())


def _same_but_negated(one: Wording, other: Wording) -> bool:
    if one.negated == other.negated or not (one.plain and other.plain):
        return False
    first, second = ({stem(word) for word in set(text.words) - _NEGATING} for text in (one, other))
    return len(first & second) >= _SAME_BUT_NEGATED * len(first | second)
