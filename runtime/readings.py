"""A user's long message is read one passage at a time, and each candidate keeps its best score.

A passage that follows less well from the turns before it, as small talk does, counts for less.
"""

from typing import NamedTuple

import numpy as np

from .graphs.jobs import Job, Scored
from .text.messages import ASSISTANT, USER, Turn
from .text.passages import split_passages
from .text.tokens import TextTokenizer

# So short a message is one thought, even where a code in it takes many tokens. Most need no look at their tokens.
_ONE_LINE_BYTES = 64
# Chosen on validation chats. With more, a mail that opens a new subject loses to its own greeting.
_FIT_WEIGHT = 0.5


class Readings(NamedTuple):
    """The jobs that stand for a request with a long message."""

    jobs: list[Job]
    place: int  # of the turn that is another passage in each
    is_whole: bool  # whether the passages are all of that turn
    fit: Job  # scores the passages as replies to the turns before. If there are none, it has no candidates

    def discounts(self, fit: Scored) -> np.ndarray:
        """What each job's scores are lowered by, given the result of `fit`."""
        if not self.fit.candidates:
            return np.zeros(len(self.jobs), np.float32)
        return _FIT_WEIGHT * (fit.scores.max() - fit.scores)


def readings_of(job: Job, tokenizer: TextTokenizer) -> Readings | None:
    """Of the user's messages that await a reply, the latest that is too long is split. None if there is none."""
    for place in reversed(range(len(job.turns))):
        speaker, text = job.turns[place]
        if speaker != USER:
            break
        if len(text.encode(errors="replace")) > _ONE_LINE_BYTES and tokenizer.is_cut(text):
            passages, is_whole = split_passages(text, tokenizer)
            before, after = job.turns[:place], job.turns[place + 1 :]
            jobs = [job._replace(turns=(*before, Turn(USER, passage), *after)) for passage in passages]
            swapped = tuple(Turn(USER + ASSISTANT - turn.speaker, turn.text) for turn in before)
            return Readings(jobs, place, is_whole, Job(swapped, tuple(passages) if before else ()))
    return None


def with_passage(best: Scored | None, scored: Scored, discount: float) -> Scored:
    """The best so far, with one more passage's result."""
    scores = scored.scores - discount
    if best is None:
        return Scored(scores, scored.truncated)
    return Scored(np.maximum(best.scores, scores), best.truncated | scored.truncated)
