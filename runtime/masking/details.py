"""The details of one chat: runs of tokens that the tagger marks, and what has a fixed shape."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .shapes import find_shapes
from .tagger import TAGS
from .tokens import BREAK, Tokens

KINDS = frozenset({*TAGS[1:], "number", "mac"})  # the names of the placeholders
NAMES = ("name", "agent")
# A token is masked from the first of these probabilities, and from the second if something else speaks for it.
LIKELY, POSSIBLE = 0.1, 0.05
_LONE_FACTOR = 10  # multiplies the probability of an unknown word that only one chat holds, up to `LIKELY`
_LONGEST_GAP = 2  # marks between two words of a detail
_SAME_KIND = 0.25  # the chance that two words are of one kind, from which they are one detail


class Detail(NamedTuple):
    first: int  # token
    end: int  # the token after the last
    kind: str
    key: str  # the same however the detail is spaced or capitalised
    probability: float  # the tagger's, of being a customer's

    @classmethod
    def at(cls, chat: Tokens, first: int, end: int, kind: str, probability: float) -> "Detail":
        key = "".join(chat.words[first:end])
        # A phone number's spellings share its last nine digits.
        key = key[-9:] if kind == "phone" and key.isdigit() else key
        return cls(first, end, "number" if kind == "code" and key.isdigit() else kind, key, probability)


def find_details(chat: Tokens, probabilities: np.ndarray, is_lone: np.ndarray, is_kept: np.ndarray) -> list[Detail]:
    """From left to right, and none overlaps another.

    A word that `is_lone` is in no other chat. One that `is_kept` is part of no detail, unless of a shape.
    """
    chances, free = 1 - probabilities[:, 0], ~is_kept
    chances[is_lone] = np.minimum(_LONE_FACTOR * chances[is_lone], np.maximum(chances[is_lone], LIKELY))
    details: list[Detail] = []
    for start, stop, kind in find_shapes(chat.text):
        first, end = chat.between(start, stop)
        words = first + np.flatnonzero(chat.hashes[first:end])
        if free[words].any() and not (details and first < details[-1].end):
            tagged = _kind(probabilities[first:end])
            # Digits alone may be of any kind, and the tagger sees what stands around them.
            if kind not in ("digits", "card") or not _is_part_of_more(chat, chances, first, end):
                details.append(Detail.at(chat, first, end, tagged if kind == "digits" else kind, chances[words].max()))
                free[first:end] = False
    for first, end in _runs(chat, probabilities, _with_hyphenated(chat, np.where(free, chances, 0), free)):
        details.append(Detail.at(chat, first, end, _kind(probabilities[first:end]), chances[first:end].max()))
    return sorted(details)


def _kind(probabilities: np.ndarray) -> str:
    return TAGS[1 + probabilities[:, 1:].sum(axis=0).argmax()]


def _is_part_of_more(chat: Tokens, chances: np.ndarray, first: int, end: int) -> bool:
    """Whether the tagger marks all of some digits and a token beside them, as in an IBAN or "ORD-20248812"."""
    return chances[first:end].min() >= LIKELY and max(chances[first - 1], chances[end]) >= LIKELY


def _with_hyphenated(chat: Tokens, chances: np.ndarray, free: np.ndarray) -> np.ndarray:
    """What hyphens join to a likely word is likely too, so that no half of "Smith-Young" or "GIFT-7KQ2" stays."""
    for likely in np.flatnonzero((chances >= LIKELY) & (chat.hashes != 0)).tolist():
        for step in (-1, 1):
            mark, word = likely + step, likely + 2 * step
            while chat.text[chat.starts[mark]] in "-_" and chat.words[word] and free[word] and chances[word] < LIKELY:
                if chat.starts[mark + 1] - chat.ends[mark - 1] > 1:  # a dash between spaces
                    break
                chances[[mark, word]] = LIKELY
                mark, word = word + step, word + 2 * step
    return chances


def _runs(chat: Tokens, probabilities: np.ndarray, chances: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each run of possible words of one kind that holds a likely one, with the likely marks at its ends."""
    runs: list[list[int]] = []
    for place in np.flatnonzero((chances >= POSSIBLE) & (chat.hashes != 0)).tolist():
        if runs and _goes_on(chat, probabilities, chances, runs[-1][-1], place):
            runs[-1].append(place)
        else:
            runs.append([place])
    done = 0
    for run in runs:
        if chances[run].max() >= LIKELY:
            first, end = run[0], run[-1] + 1
            while first > done and _is_inner_mark(chat, chances, first - 1, first):
                first -= 1
            while _is_inner_mark(chat, chances, end, end):
                end += 1
            done = end
            yield first, end


def _goes_on(chat: Tokens, probabilities: np.ndarray, chances: np.ndarray, last: int, place: int) -> bool:
    gap = chat.text[chat.ends[last] : chat.starts[place]]
    if place - last > _LONGEST_GAP + 1 or BREAK in gap or chat.hashes[last + 1 : place].any():
        return False
    if gap and " " not in gap:  # as in "O'Dwyer-Nkosi", of which no half may stay
        return chances[last + 1 : place].min(initial=1) >= POSSIBLE
    one, other = (probabilities[at, 1:] / (probabilities[at, 1:].sum() + 1e-9) for at in (last, place))
    return chances[last + 1 : place].min(initial=1) >= LIKELY and one @ other >= _SAME_KIND


def _is_inner_mark(chat: Tokens, chances: np.ndarray, place: int, edge: int) -> bool:
    """Whether a token belongs to the detail that it touches just before the token `edge`, as "+" or "!" may.

    One that also touches another word only stands between the two.
    """
    is_mark = not chat.words[place] and chat.text[chat.starts[place]] not in (BREAK, "{", "\n")
    if not is_mark or chances[place] <= 0.5 or chat.ends[edge - 1] != chat.starts[edge]:
        return False
    beyond = place - 1 if place < edge else place + 1
    return not chat.words[beyond] or chat.starts[max(place, beyond)] > chat.ends[min(place, beyond)]
