"""One chat by itself: where its details stand and are repeated, and who gave each first."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .details import NAMES, POSSIBLE, Detail, find_details
from .phrases import Phrases
from .replacing import Mention
from .tagger import TAGS, Tagger
from .team_rules import TeamRules
from .tokens import BREAK, Tokens

_CONTACTS = ("phone", "email", "link")
_OFTEN_SHARED = ("promo", "link")  # the team's own look just like a customer's
_NAME_TAGS = [TAGS.index(kind) for kind in NAMES]
_DOUBTFUL = 0.002  # the probability of a name from which other chats can show a word to be one
_SURE = 0.9  # the tagger's probability from which an agent has called a detail the customer's
_BEFORE_A_SENTENCE = (BREAK, ".", "!", "?", "\n")
_SHORTEST_PART = 3  # characters of a word of a name or an address that is looked for by itself


class Reading(NamedTuple):
    """What masking keeps of one chat until it has read the others."""

    mentions: list[Mention]
    customers: set[str]  # the keys of what the customer gave first, or the agent called theirs
    brought_up: set[str]  # the keys of what agents gave first
    questionable: dict[str, str]  # by key, the texts that the pool may know as the team's
    names: set[str]  # the words of the names
    doubts: list[Mention]  # words that may be names, though too unlikely to be masked. The key is the word


def read(chat: Tokens, tagger: Tagger, is_lone: np.ndarray, rules: TeamRules) -> Reading:
    """A word that `is_lone` is in no other chat."""
    probabilities = tagger.tag(chat)
    is_kept, by_patterns = rules.kept(chat), list(rules.details(chat))
    found = find_details(chat, probabilities, is_lone, is_kept)
    reading = _owners(chat, found)
    for detail in by_patterns:
        reading.questionable.pop(detail.key, None)

    details = by_patterns + found
    details += list(_repeats(chat, details, 1 - probabilities[:, 0], is_kept, tagger.vocabulary.everyday))
    kinds = {detail.key: detail.kind for detail in reversed(details)}  # where a detail is given, its kind is clearest
    for first, end, _, key, _ in details:
        reading.mentions.append(Mention(int(chat.starts[first]), int(chat.ends[end - 1]), kinds[key], key))
    _note_names(chat, probabilities, details, is_kept, reading)
    return reading


def _note_names(
    chat: Tokens, probabilities: np.ndarray, details: Sequence[Detail], is_kept: np.ndarray, reading: Reading
) -> None:
    is_open = ~is_kept & (probabilities[:, _NAME_TAGS].sum(axis=1) >= _DOUBTFUL)
    for first, end, kind, _, probability in details:
        is_open[first:end] = False
        reading.names.update(chat.words[first:end] if kind == "name" and probability >= _SURE else ())
    for place in np.flatnonzero(is_open).tolist():
        if len(chat.words[place]) >= _SHORTEST_PART:
            reading.doubts.append(Mention(int(chat.starts[place]), int(chat.ends[place]), "name", chat.words[place]))


def _owners(chat: Tokens, details: Sequence[Detail]) -> Reading:
    """A reading that says only who gave each detail."""
    reading = Reading([], set(), set(), {}, set(), [])
    for detail in details:
        is_theirs = chat.by_customer[detail.first] or (detail.probability >= _SURE and detail.kind not in _OFTEN_SHARED)
        if detail.key not in reading.customers and detail.key not in reading.brought_up:
            (reading.customers if is_theirs else reading.brought_up).add(detail.key)
        # Customers quote the team's number and links too.
        if detail.kind in _CONTACTS or (detail.key in reading.brought_up and not is_theirs):
            reading.questionable[detail.key] = chat.text[chat.starts[detail.first] : chat.ends[detail.end - 1]]
    return reading


def _repeats(
    chat: Tokens, details: Sequence[Detail], chances: np.ndarray, is_kept: np.ndarray, everyday: frozenset[str]
) -> Iterator[Detail]:
    """Every other place where one of the details stands, or a word of a name or an address."""
    sought: dict[str, Detail] = {}
    for detail in reversed(details):
        words = chat.words[detail.first : detail.end]
        parts = [word for word in words if len(word) >= _SHORTEST_PART] if detail.kind in (*NAMES, "address") else []
        sought |= dict.fromkeys([detail.key, "".join(words), *parts], detail)
    for first, end, key in Phrases(sought).find(chat):
        is_everyday = len(key) < _SHORTEST_PART or everyday.issuperset(filter(None, chat.words[first:end]))
        if not is_kept[first:end].all() and (not is_everyday or _may_be_meant(chat, first, chances[first:end].max())):
            yield sought[key]._replace(first=first, end=end)


def _may_be_meant(chat: Tokens, place: int, chance: float) -> bool:
    """Whether an everyday word stands for the detail here, as in "for Will", and not in "I will" or "Will you"."""
    if chat.text[chat.starts[place - 1]] in _BEFORE_A_SENTENCE:
        return False  # unless the tagger has found it by itself
    text = chat.text[chat.starts[place] : chat.ends[place]]
    return chance >= POSSIBLE or (text.istitle() and len(text) > 1)
