"""The CPU's plan for the hybrid, which matches only equal terms. A job takes four steps:

encode      each new text, to its terms and its summary
overlaps    the turns' terms, looked up in an index of the candidates' terms
compare     the conversation with all candidates, which gives each its direct score: all of its logit but the last part
sequential  the turn GRU for each candidate; with `top_k`, only for those that it could lift high enough
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from matcher.runtime.cpu.terms import CandidateIndex, TermEncoder, Terms
from matcher.runtime.folder import Manifest
from matcher.runtime.graphs.cache import Cache, Counts
from matcher.runtime.graphs.jobs import Job, Scored, SidedText
from matcher.runtime.graphs.sessions import Sessions
from matcher.runtime.text.tokens import TextTokenizer
from matcher.runtime.threads.workers import Workers

_CANDIDATES_PER_RUN = 256  # of `sequential`, so that its states stay in the CPU's cache
_FIRST_ROUND = 32  # fewer candidates would take hardly less time
_ROUNDING = 0.01  # more than it can add to a sequential score, in fp16 too


class _Compared(NamedTuple):
    direct: np.ndarray  # [candidates, 1]
    keys: np.ndarray  # [candidates, size]
    matches: np.ndarray  # [turns, features, candidates]
    turns: np.ndarray  # [turns, height, width]

    def only(self, chosen: np.ndarray) -> "_Compared":
        return _Compared(self.direct[chosen], self.keys[chosen], self.matches.take(chosen, axis=2), self.turns)


class SparsePlan:
    block_size = 512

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
        self._workers, self._ceiling = workers, manifest.sequential_ceiling + _ROUNDING
        self._encoder = TermEncoder(manifest, tokenizer, sessions, cache, workers)

    def score(self, jobs: Sequence[Job]) -> list[Scored]:
        indexes, conversations = self._encode(jobs)
        results: dict[int, Scored] = {}

        def run(number: int) -> None:
            job, index = jobs[number], indexes[number]
            compared = self._compare(job, index, conversations[number])
            scores = self._best_logits(compared, job.top_k) if job.top_k else self._logits(compared)
            results[number] = Scored(scores, index.truncated)

        self._workers.run([partial(run, number) for number in range(len(jobs))], share=True)
        return [results[number] for number in range(len(jobs))]

    def summaries(self, texts: Sequence[str], side: str) -> np.ndarray:
        encoded = self._encoder.encode([(side, text) for text in texts])
        return np.array([encoded[side, text].summary for text in texts])

    def _encode(self, jobs: Sequence[Job]) -> tuple[list[CandidateIndex], list[list[Terms]]]:
        """Each job's index and turns. The new texts of all jobs share the encoder's runs."""
        turns: list[SidedText] = [("turn", turn.text) for job in jobs for turn in job.turns]
        encoded: dict[SidedText, Terms] = {}

        def build(keys: list[tuple[str, tuple[str, ...]]]) -> Iterator[tuple[object, CandidateIndex, int]]:
            replies = [[("reply", text) for text in texts] for _, texts in keys]
            encoded.update(self._encoder.encode([*chain(*replies), *turns]))
            for key, texts in zip(keys, replies, strict=True):
                index = CandidateIndex.build([encoded[text] for text in texts])
                yield key, index, index.size + sum(map(str.__sizeof__, key[1])) + key[1].__sizeof__()

        lists = [("index", job.candidates) for job in jobs]
        indexes = self._cache.get_or_make(lists, build)
        encoded = encoded or self._encoder.encode(turns)
        return [indexes[key] for key in lists], [[encoded["turn", turn.text] for turn in job.turns] for job in jobs]

    def _compare(self, job: Job, index: CandidateIndex, turns: list[Terms]) -> _Compared:
        ages = range(len(turns) - 1, -1, -1)
        inputs = {
            "turn_summaries": np.array([turn.summary for turn in turns]),
            "places": np.array(
                [turn.speaker * self._max_turns + age for turn, age in zip(job.turns, ages, strict=True)]
            ),
            "overlaps": index.overlaps(turns, self._counts),
            "reply_summaries": index.summaries,
        }
        return _Compared(*self._sessions.run("compare", inputs))

    def _logits(self, compared: _Compared) -> np.ndarray:
        logits = compared.direct[:, 0].astype(np.float32)

        def add_sequential(some: slice) -> None:
            inputs = {"keys": compared.keys[some], "matches": compared.matches[:, :, some], "turns": compared.turns}
            logits[some] += self._sessions.run("sequential", inputs)[0][0]

        runs = -(-len(logits) // _CANDIDATES_PER_RUN)
        size = -(-len(logits) // runs)
        tasks = [partial(add_sequential, slice(start, start + size)) for start in range(0, len(logits), size)]
        self._workers.run(tasks, share=True)
        self._counts.scored += len(logits)
        return logits

    def _best_logits(self, compared: _Compared, top_k: int) -> np.ndarray:
        """The logits, with minus infinity for candidates that no sequential score could lift into the `top_k` best."""
        direct, count = compared.direct[:, 0].astype(np.float32), max(2 * top_k, _FIRST_ROUND)
        if len(direct) < 3 * count:
            return self._logits(compared)
        order = (-direct).argsort()
        leaders, rest = order[:count], order[count:]
        # A round for the leaders pays only if it is likely to rule out more candidates than it takes.
        if direct[order[-2 * count]] + self._ceiling >= direct[order[top_k - 1]]:
            return self._logits(compared)
        logits = np.full_like(direct, -np.inf)
        logits[leaders] = self._logits(compared.only(leaders))
        to_beat = np.sort(logits[leaders])[-top_k]
        if count := np.count_nonzero(direct[rest] + self._ceiling >= to_beat):
            rivals = rest[: max(count, 2)]  # a lone row would go to another kernel, which rounds differently
            logits[rivals] = self._logits(compared.only(rivals))
        return logits
