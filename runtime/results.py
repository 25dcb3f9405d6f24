"""What ranking, explaining and replying return."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, slots=True)
class Ranked:
    """A candidate. `truncated` says that part of it, or of the conversation, was left unread."""

    index: int
    text: str
    score: float
    probability: float
    truncated: bool
    id: Any = None


def ranked_from_columns(**columns: list[Any]) -> list[Ranked]:
    """A result for each row, from a list for each field. A frozen dataclass's constructor takes thrice as long."""
    results = list(map(object.__new__, [Ranked] * len(columns["index"])))
    for name, values in columns.items():
        deque(map(getattr(Ranked, name).__set__, results, values), maxlen=0)
    return results


@dataclass(frozen=True, slots=True)
class Reply:
    """A reply from a pool. `probability` is the chance that it is the right one.

    `blanks` names the placeholders that are still open in `text`. `matched_turn` is the conversation's message that
    counted most for this reply, and `matched` the stored question or message that is most like it, if there is one.
    """

    id: str
    text: str
    score: float
    probability: float
    metadata: dict[str, Any]
    blanks: tuple[str, ...] = ()
    matched: str | None = None
    matched_turn: str | None = None


@dataclass(frozen=True, slots=True)
class PoolEntry:
    """A stored reply. `count` is how often chats used it, and `blanks` names the placeholders in its text.

    `revision` is that of its last change. An update that names it is refused if the reply has changed since.
    """

    id: str
    text: str
    questions: tuple[str, ...]
    metadata: dict[str, Any]
    count: int
    counterexamples: tuple[str, ...] = ()
    blanks: tuple[str, ...] = ()
    revision: int = field(default=0, compare=False)


@dataclass(frozen=True)
class TurnExplanation:
    """One turn's part in a score. What an ablation removed is absent or None."""

    role: str
    text: str
    tokens: list[str]
    matrices: dict[str, np.ndarray]  # M1 and M2, and the hybrid's overlap: [turn's tokens, reply's tokens]
    update_gate: np.ndarray | None
    reset_gate: np.ndarray | None
    weight: float | None


@dataclass(frozen=True)
class Explanation:
    """Why a reply scored as it did. `turns` are those that the model read, oldest first.

    `parts` splits the score by where it comes from, and its values add up to the score. If a long message was read
    in passages, `passage` is the one that gave the score, and it stands in `turns` for that message.
    """

    text: str
    tokens: list[str]
    score: float
    probability: float
    turns: list[TurnExplanation]
    parts: dict[str, float] = field(default_factory=dict)
    passage: str | None = None
