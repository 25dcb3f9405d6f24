"""Jobs, their results, and the interface of a plan. A CPU is best with many small runs, a GPU with a few large."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..text.messages import Turn


class Job(NamedTuple):
    turns: tuple[Turn, ...]  # only those that the model reads
    candidates: tuple[str, ...]
    # If they are a prepared list: for the engine, its `Prepared`; for a plan, what its `prepare` gave for this block.
    prepared: Any = None
    has_all_turns: bool = True  # of its conversation


class Prepared(NamedTuple):
    """A list's encodings, which last as long as this does."""

    owner: object  # identifies the engine that made them
    blocks: list[Job]  # without turns


class Scored(NamedTuple):
    scores: np.ndarray
    truncated: np.ndarray  # for each candidate: whether it, or a turn, was cut


def flag_truncated(scored: Scored, is_whole: bool) -> Scored:
    """Mark every candidate as truncated, unless the whole conversation was read."""
    return scored if is_whole else Scored(scored.scores, np.ones_like(scored.truncated))


class Plan(Protocol):
    block_size: int  # the most candidates in one job
    prepared_block_size: int  # the same, if they need no encoding

    def prepare(self, texts: tuple[str, ...]) -> Any:
        """Encode one block of candidates. Nothing evicts them while the result is referenced."""

    def score(self, jobs: Sequence[Job]) -> list[Scored]: ...

    def summaries(self, texts: Sequence[str], side: str) -> np.ndarray:
        """One row for each text, read as a "turn" or as a "reply"."""


def speaker_array(conversations: Sequence[Sequence[Turn]], max_turns: int) -> np.ndarray:
    speakers = np.zeros((len(conversations), max_turns), np.int64)
    for row, turns in zip(speakers, conversations, strict=True):
        row[: len(turns)] = [turn.speaker for turn in turns]
    return speakers


def context_inputs(
    conversations: Sequence[Sequence[Turn]], summaries: Sequence[Any], max_turns: int
) -> dict[str, np.ndarray]:
    """What the `context` graph reads. `summaries` holds, for each conversation, a row for each of its turns."""
    first = summaries[0][0]
    padded = np.zeros((len(conversations), max_turns, len(first)), first.dtype)
    for row, turns in zip(padded, summaries, strict=True):
        row[: len(turns)] = turns
    return {"turn_summaries": padded, "speakers": speaker_array(conversations, max_turns)}
