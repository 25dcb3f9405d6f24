"""A user's long message is read one passage at a time, and each candidate keeps its best score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from matcher.runtime.graphs.jobs import Job, Scored
from matcher.runtime.text.messages import USER, Turn
from matcher.runtime.text.passages import split_passages
from matcher.runtime.text.tokens import TextTokenizer

# So short a message is one thought, even where a code in it takes many tokens. Most need no look at their tokens.
_ONE_LINE_BYTES = 64


class Readings(NamedTuple):
    """The jobs that stand for one request. As a rule there is one, the request itself."""

    jobs: list[Job]
    place: int | None = None  # of the turn that is another passage in each
    is_whole: bool = True  # whether the passages are all of that turn

    def best(self, results: Sequence[Scored]) -> Scored:
        """One result from those of the jobs."""
        if self.place is None:
            return results[0]
        scores, truncated = zip(*results, strict=True)
        return Scored(np.max(scores, axis=0), np.any(truncated, axis=0) | (not self.is_whole))


def readings_of(job: Job, tokenizer: TextTokenizer) -> Readings:
    """Of the user's messages that await a reply, the latest that is too long is split. Any other is cut."""
    for place in reversed(range(len(job.turns))):
        speaker, text = job.turns[place]
        if speaker != USER:
            break
        if len(text.encode(errors="replace")) > _ONE_LINE_BYTES and tokenizer.is_cut(text):
            passages = split_passages(text, tokenizer)
            before, after = job.turns[:place], job.turns[place + 1 :]
            jobs = [job._replace(turns=(*before, Turn(USER, passage), *after)) for passage in passages.texts]
            return Readings(jobs, place, passages.is_whole)
    return Readings([job])
