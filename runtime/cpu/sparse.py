"""The CPU's plan for the hybrid, which matches only equal terms. A job takes three steps:

encode    each new text, to its terms and its summary: the graphs `encode-turn` and `encode-reply`
overlaps  the turns' terms, looked up in an index of the candidates' terms
logits    the summaries and the overlaps, to each candidate's score: one run of the graph `logits`
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from ..folder import Manifest
from ..graphs.cache import Cache, Counts
from ..graphs.jobs import Job, Scored, flag_truncated
from ..graphs.sessions import Sessions
from ..text.tokens import TextTokenizer
from ..threads.workers import Workers
from .index import CandidateIndex
from .terms import TermEncoder, Terms

_IndexKey = tuple[str, tuple[str, ...]]  # "index", and the candidates


class SparsePlan:
    block_size = 1024
    prepared_block_size = 8192

    def __init__(
        self,
        manifest: Manifest,
        tokenizer: TextTokenizer,
        sessions: Sessions,
        cache: Cache,
        counts: Counts,
        workers: Workers,
    ) -> None:
        self._max_turns, self._sessions, self._cache, self._counts = manifest.max_turns, sessions, cache, counts
        self._workers = workers
        self._encoder = TermEncoder(manifest, tokenizer, sessions, cache, workers)

    def score(self, jobs: Sequence[Job]) -> list[Scored]:
        """The new texts of all jobs share the encoder's runs. Then the jobs share the threads."""
        unprepared = [("index", job.candidates) for job in jobs if not job.prepared]
        found = iter(self._cache.get_or_make(unprepared, self._build_indexes))
        indexes = [job.prepared or next(found) for job in jobs]
        turns = iter(self._encoder.encode([turn.text for job in jobs for turn in job.turns], "turn"))
        tasks = [
            partial(self._score_job, job, list(islice(turns, len(job.turns))), index)
            for job, index in zip(jobs, indexes, strict=True)
        ]
        return self._workers.run(tasks, share=True)

    def prepare(self, texts: tuple[str, ...]) -> CandidateIndex:
        return self._index(self._encoder.encode(texts, "reply"))

    def summaries(self, texts: Sequence[str], side: str) -> np.ndarray:
        return self._encoder.summaries(self._encoder.encode(texts, side))

    def _index(self, candidates: list[Terms]) -> CandidateIndex:
        return CandidateIndex.build(candidates, self._encoder.summaries(candidates))

    def _build_indexes(self, keys: list[_IndexKey]) -> Iterator[tuple[CandidateIndex, int]]:
        encoded = iter(self._encoder.encode([text for _, texts in keys for text in texts], "reply"))
        for _, texts in keys:
            index = self._index(list(islice(encoded, len(texts))))
            yield index, index.size + texts.__sizeof__() + sum(map(str.__sizeof__, texts))

    def _score_job(self, job: Job, turns: list[Terms], index: CandidateIndex) -> Scored:
        last = len(turns) - 1
        inputs = {
            "turn_summaries": self._encoder.summaries(turns),
            "places": np.array([turn.speaker * self._max_turns + last - row for row, turn in enumerate(job.turns)]),
            "overlaps": index.overlaps(turns, self._counts),
            "reply_summaries": index.summaries,
        }
        (logits,) = self._sessions.run("logits", inputs)
        return flag_truncated(Scored(logits, index.truncated), is_whole=not any(is_cut for _, _, _, is_cut in turns))
