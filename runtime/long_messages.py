"""A user's long message is scored one passage at a time, and each candidate keeps its best score.

A passage that is less coherent with the turns before it, such as small talk, has a penalty subtracted from its scores.
"""

from typing import NamedTuple

import numpy as np

from .graphs.jobs import Job, Scored
from .text.messages import ASSISTANT, USER, Turn
from .text.passages import split_passages
from .text.tokens import TextTokenizer

# A message up to this size is never split, even if a code in it takes many tokens. So most need no tokenizing here.
_ONE_LINE_BYTES = 64
# Chosen on validation chats. If it is higher, an e-mail that opens a new subject is answered by its greeting.
_PENALTY_WEIGHT = 0.5


class PassageJobs(NamedTuple):
    """The jobs that replace a request with a long message."""

    jobs: list[Job]  # one for each passage, which takes the long message's place
    turn_index: int  # of the long message
    is_whole: bool  # whether the passages cover all of that message
    coherence: Job  # scores the passages as replies to the turns before. If there are none, it has no candidates

    def penalties(self, coherence: Scored) -> np.ndarray:
        """What to subtract from each job's scores, given the result of the `coherence` job."""
        if not self.coherence.candidates:
            return np.zeros(len(self.jobs), np.float32)
        return _PENALTY_WEIGHT * (coherence.scores.max() - coherence.scores)


def split_long_message(job: Job, tokenizer: TextTokenizer) -> PassageJobs | None:
    """Split the latest of the user's unanswered messages that is too long. None if they all fit."""
    for index in reversed(range(len(job.turns))):
        speaker, text = job.turns[index]
        if speaker != USER:
            break
        if len(text.encode(errors="replace")) > _ONE_LINE_BYTES and tokenizer.is_cut(text):
            passages, is_whole = split_passages(text, tokenizer)
            before, after = job.turns[:index], job.turns[index + 1 :]
            jobs = [job._replace(turns=(*before, Turn(USER, passage), *after)) for passage in passages]
            # The model scores the assistant's replies, so the speakers are swapped to score the user's.
            swapped = tuple(Turn(USER + ASSISTANT - turn.speaker, turn.text) for turn in before)
            return PassageJobs(jobs, index, is_whole, Job(swapped, tuple(passages) if before else ()))
    return None


def keep_best(best: Scored | None, scored: Scored, penalty: float) -> Scored:
    """Each candidate's best score so far, after one more passage's result."""
    scores = scored.scores - penalty
    if best is None:
        return Scored(scores, scored.truncated)
    return Scored(np.maximum(best.scores, scores), best.truncated | scored.truncated)
