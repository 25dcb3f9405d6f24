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


def last_request(turns: Sequence[Turn]) -> str:
    """The user's messages since the assistant last spoke, as one text. If there are none, the assistant's last."""
    by_user = list(takewhile(lambda turn: turn.speaker == USER, reversed(turns[-_MOST_MESSAGES:])))
    return clip(" ".join(turn.text for turn in cleaned(by_user[::-1] or turns[-1:])))
