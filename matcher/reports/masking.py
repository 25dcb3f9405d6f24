"""The texts that a report quotes, with placeholders for customers' details."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from matcher.runtime.masking import NO_RULES, TeamRules, mask_chats
from matcher.runtime.pool.placeholders import PLACEHOLDER
from matcher.runtime.text.messages import Turn

Turns = tuple[Turn, ...]

_CHATS_PER_TEXT = 3  # a text that more chats hold is hardly one customer's


def mask_excerpts(excerpts: Sequence[Turns], chats: Iterable[Turns], rules: TeamRules = NO_RULES) -> list[list[str]]:
    """The masked texts of each excerpt, whose turns may come from different ones of `chats`.

    Each turn is masked within the chats that hold it, since a name may be given in a turn that is not quoted.
    Only those chats are masked, so the time does not grow with the data.
    """
    quoted = {turn.text for excerpt in excerpts for turn in excerpt}
    holders: dict[str, list[Turns]] = defaultdict(list)
    for chat in dict.fromkeys(chats):
        for text in quoted.intersection(turn.text for turn in chat):
            holders[text].append(chat)
    sources = [chat for found in holders.values() for chat in heapq.nlargest(_CHATS_PER_TEXT, found, key=len)]
    sources = list(dict.fromkeys([*sources, *excerpts]))

    versions: dict[str, list[str]] = defaultdict(list)
    for chat, masked_chat in zip(sources, mask_chats(sources, rules=rules), strict=True):
        for turn, masked in zip(chat, masked_chat, strict=True):
            versions[turn.text].append(masked.text)
    safest = {text: min(versions[text], key=_length_left) for text in quoted}

    # Together, copies of one chat make its details pass for the team's. Alone, an excerpt keeps none for that reason.
    partly_masked = ([Turn(speaker, safest[text]) for speaker, text in excerpt] for excerpt in excerpts)
    return [[turn.text for turn in mask_chats([turns], rules=rules)[0]] for turns in partly_masked]


def _length_left(text: str) -> int:
    """How many characters of a masked text are not placeholders."""
    return len(PLACEHOLDER.sub("", text))
