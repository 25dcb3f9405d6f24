"""What ranking, explaining and replying return."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, slots=True)
class Ranked:
    """A candidate. `truncated` says that the model read only its start and its end."""

    index: int
    text: str
    score: float
    probability: float
    truncated: bool


@dataclass(frozen=True, slots=True)
class Reply:
    """A reply from a pool. `probability` is the chance that it is the right one."""

    id: str
    text: str
    score: float
    probability: float
    metadata: dict[str, Any]


@dataclass(frozen=True, slots=True)
class PoolEntry:
    """A stored reply. `count` is how often chats used it."""

    id: str
    text: str
    questions: tuple[str, ...]
    metadata: dict[str, Any]
    count: int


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
    """Why a reply scored as it did. `turns` are those that the model read, oldest first."""

    text: str
    tokens: list[str]
    score: float
    probability: float
    turns: list[TurnExplanation]
