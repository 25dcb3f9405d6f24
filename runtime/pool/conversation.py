"""A conversation as the pool reads it."""

from collections.abc import Sequence
from itertools import takewhile

from ..text.markup import written_text
from ..text.messages import USER, Turn, well_formed
from ..text.tfidf import clip

_MOST_MESSAGES = 4


def cleaned(turns: Sequence[Turn]) -> tuple[Turn, ...]:
    """The turns clipped, and the user's without quoted mail and markup."""
    return tuple(
        Turn(speaker, well_formed(written_text(text) if speaker == USER else clip(text))) for speaker, text in turns
    )


def latest_turns(turns: Sequence[Turn]) -> tuple[Turn, ...]:
    """The user's messages since the assistant last spoke. If there are none, the assistant's last."""
    by_user = tuple(takewhile(lambda turn: turn.speaker == USER, reversed(turns)))
    return by_user[::-1] or (turns[-1],)


def last_request(turns: Sequence[Turn]) -> str:
    """The last few of the `latest_turns`, as one text."""
    return clip(" ".join(turn.text for turn in cleaned(latest_turns(turns[-_MOST_MESSAGES:]))))
