"""Customers' details in chats, turned into placeholders.

What a customer types is theirs, also where the agent repeats it. What an agent brings up may come from the customer's
account, so it stays only if something shows it to be the team's.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from ..text.messages import Turn
from .reading import Reading, read
from .replacing import MaskedTurn, replaced
from .tagger import Tagger, shipped_tagger
from .team_rules import NO_RULES, TeamRules
from .tokens import UNKNOWN, Tokens

TEAM_CHATS = 3  # in which agents must bring a detail up for it to be the team's
# Among fewer chats than the first, most words are in only one. More than the second would only take memory.
_FEWEST_TO_COMPARE, _MOST_TO_COMPARE = 50, 2000


def mask_chats(
    chats: Sequence[Sequence[Turn]],
    is_the_teams: Callable[[str], bool] = lambda text: False,
    rules: TeamRules = NO_RULES,
    tagger: Tagger | None = None,
    may_overlap: bool = False,
) -> list[list[MaskedTurn]]:
    """The same chats, with placeholders for their customers' details.

    `is_the_teams` says whether a phone number or the like is known from elsewhere to be the team's. If the chats
    `may_overlap`, as the requests of one conversation do, standing in several of them does not make a detail that.
    """
    readings = list(_readings(chats, rules, tagger or shipped_tagger())) if chats else []
    by_agents = Counter(key for reading in readings for key in reading.brought_up if not may_overlap)
    by_customers = Counter(key for reading in readings for key in reading.customers)
    teams = {key for key, count in by_agents.items() if count >= max(TEAM_CHATS, 2 * by_customers[key])}
    names = _usual_names(readings)
    is_known, masked = cache(is_the_teams), []
    for turns, reading in zip(chats, readings, strict=True):
        staying = {key for key, text in reading.questionable.items() if key in teams or is_known(text)}
        mentions = [one for one in reading.mentions if one.key not in staying]
        masked.append(list(replaced(turns, mentions + [one for one in reading.doubts if one.key in names])))
    return masked


def _usual_names(readings: Sequence[Reading]) -> set[str]:
    """The words that are surely a name in several chats, and in more than those that leave it open."""
    sure = Counter(word for reading in readings for word in reading.names)
    doubted = Counter(word for reading in readings for word in {one.key for one in reading.doubts} - reading.names)
    return {word for word, count in doubted.items() if sure[word] > count}


def _readings(chats: Sequence[Sequence[Turn]], rules: TeamRules, tagger: Tagger) -> Iterator[Reading]:
    size = math.ceil(len(chats) / math.ceil(len(chats) / _MOST_TO_COMPARE))
    for start in range(0, len(chats), size):
        group = [Tokens.read(turns, tagger.vocabulary) for turns in chats[start : start + size]]
        for chat, is_lone in zip(group, _lone_words(group), strict=True):
            yield read(chat, tagger, is_lone, rules)


def _lone_words(chats: Sequence[Tokens]) -> list[np.ndarray]:
    """For each token, whether it is a word that neither another chat nor the vocabulary has."""
    if len(chats) < _FEWEST_TO_COMPARE:
        return [np.zeros(len(chat.hashes), bool) for chat in chats]
    unknown = np.concatenate([np.unique(chat.hashes[chat.rows == UNKNOWN]) for chat in chats])
    hashes, counts = np.unique(unknown, return_counts=True)
    return [
        (chat.rows == UNKNOWN) & (counts.take(hashes.searchsorted(chat.hashes), mode="clip") == 1) for chat in chats
    ]
