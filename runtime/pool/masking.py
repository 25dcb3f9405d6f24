"""Customers' details in chats, turned into placeholders."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from matcher.runtime.text.messages import Turn

_EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+")


class MaskedTurn(NamedTuple):
    speaker: int
    text: str
    blanks: tuple[str, ...] = ()


def mask_chats(chats: Sequence[Sequence[Turn]]) -> list[list[MaskedTurn]]:
    """The same chats, with placeholders for the details."""
    return [[_mask(turn) for turn in turns] for turns in chats]


def _mask(turn: Turn) -> MaskedTurn:
    text, found = _EMAIL.subn("{email}", turn.text)
    return MaskedTurn(turn.speaker, text, ("email",) if found else ())
