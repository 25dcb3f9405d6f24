"""A loaded model, the internal interface behind `Matcher`. A request passes through it in this order:

read_job       checks a conversation and its candidates, and makes a job of them
score          cuts jobs to the size that the plan takes, and hands them over
plan.score     tokenizes and runs the graphs: cpu/sparse.py for the default model, cpu/dense.py for the papers' models
               and older ones, gpu/plan.py on a GPU
probabilities  calibrates the scores
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from matcher.runtime.calibration import sigmoid
from matcher.runtime.errors import InputError, ModelError
from matcher.runtime.folder import TOKENIZER, ModelFolder
from matcher.runtime.gpu.sessions import DeviceSessions
from matcher.runtime.graphs.cache import Cache, Counts, SizedCache
from matcher.runtime.graphs.devices import Device
from matcher.runtime.graphs.jobs import Job, Plan, Scored, context_inputs
from matcher.runtime.graphs.sessions import Sessions
from matcher.runtime.plans import load_cpu_plan, load_gpu_plan
from matcher.runtime.text.messages import MAX_CANDIDATES, MAX_CHARACTERS, Turn, alternate, read_conversation, read_texts
from matcher.runtime.text.tokens import WORD_BYTES, TextTokenizer
from matcher.runtime.threads.batcher import MAX_QUEUE, Batcher
from matcher.runtime.threads.workers import Workers

T = TypeVar("T")

CACHE_MB = 256
MAX_BATCH = 512
_WORDS_SHARE = 1 / 32  # of the caches' budget, for the tokenizer's known words
_TEXTS_IN_FLIGHT = 512  # bounds a call's memory


@dataclass(frozen=True)
class Limits:
    candidates: int = MAX_CANDIDATES
    characters: int = MAX_CHARACTERS
    batch: int = MAX_BATCH  # candidates after which a batch of waiting requests closes
    queue: int = MAX_QUEUE


class Engine:
    def __init__(
        self,
        folder: ModelFolder,
        device: Device,
        threads: int = 1,
        cache_mb: float = CACHE_MB,
        limits: Limits | None = None,
        *,
        tiled: bool = False,
    ) -> None:
        """`tiled` runs the GPU's plan on the CPU, to check it."""
        self.folder, self.manifest, self.device, self.limits = folder, folder.manifest, device, limits or Limits()
        words = int(cache_mb * 2**20 * _WORDS_SHARE / WORD_BYTES)
        self._tokenizer: TextTokenizer | None
        self._tokenizer = TextTokenizer(folder.files[TOKENIZER].decode(), self.manifest.max_tokens, words)
        cache_bytes = int(cache_mb * 2**20 * (1 - _WORDS_SHARE))
        self.counts = Counts()
        self._workers = Workers(threads)
        self.batcher: Batcher[Job, Scored] = Batcher(
            self.score, lambda job: len(job.candidates), self.limits.batch, self.limits.queue
        )
        self._plan: Plan | None
        self.cache: SizedCache
        self.device_sessions: DeviceSessions | None = None
        self._cpu_sessions: list[Sessions] = []
        self._texts_in_flight = _TEXTS_IN_FLIGHT
        if device.kind == "cpu" and not tiled:
            loaded = load_cpu_plan(folder, self.tokenizer, cache_bytes, self.counts, self._workers)
            self._plan, self.cache, *self._cpu_sessions = loaded
            if self.manifest.sparse:  # its texts are small, and each thread can take a job of its own
                self._texts_in_flight *= threads
        else:
            plan = load_gpu_plan(folder, self.tokenizer, cache_bytes, self.counts, device)
            self._plan, self.cache, self.device_sessions = plan, plan, plan.sessions

    @property
    def plan(self) -> Plan:
        return _unless_closed(self._plan)

    @property
    def tokenizer(self) -> TextTokenizer:
        return _unless_closed(self._tokenizer)

    def read_turns(self, messages: object) -> tuple[Turn, ...]:
        return read_conversation(messages, self.limits.characters)

    def read_job(self, messages: object, candidates: object) -> Job:
        turns = self.read_turns(messages)[-self.manifest.max_turns :]
        texts = read_texts(candidates, "candidates", self.limits.characters)
        if len(texts) > self.limits.candidates:
            raise InputError(
                f"there are {len(texts):,} candidates, over the limit of {self.limits.candidates:,}; "
                "send fewer or raise max_candidates"
            )
        return Job(turns, texts)

    def cut(self, job: Job) -> list[Job]:
        """A job as several, each with as many candidates as the plan takes."""
        size = self.plan.block_size
        return [Job(job.turns, job.candidates[start : start + size]) for start in range(0, len(job.candidates), size)]

    def score(self, jobs: Sequence[Job]) -> list[Scored]:
        """Each job's logits. However many jobs there are, the plan gets only a few hundred texts at once."""
        plan = self.plan
        if len(jobs) == 1 and 0 < len(jobs[0].candidates) <= plan.block_size:
            return plan.score(jobs)
        cut_jobs = [self.cut(job) for job in jobs]
        batches = _batches([part for parts in cut_jobs for part in parts], self._texts_in_flight)
        scored = (result for batch in batches for result in plan.score(batch))
        return [join([next(scored) for _ in parts]) for parts in cut_jobs]

    async def ascore(self, job: Job) -> Scored:
        """Off the event loop, in a batch with other callers' jobs."""
        return join(await self.batcher.ask(self.cut(job)))

    def warm(self) -> None:
        """Run a text of each bucket, so that no request pays for a first run."""
        texts = tuple("a " * (length - self.manifest.margin) for length in self.manifest.lengths)
        self.score([Job(alternate([text]), texts) for text in texts])

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        slope, bias = self.manifest.calibration
        return sigmoid(slope * scores.astype(np.float64) + bias)

    def vectors(self, texts: Sequence[str], side: str) -> np.ndarray:
        """Unit vectors [texts, vector_size]: a "reply"'s for the vector score, or a "turn"'s topic."""
        starts = range(0, len(texts), _TEXTS_IN_FLIGHT)
        parts = [self.plan.summaries(texts[start : start + _TEXTS_IN_FLIGHT], side) for start in starts]
        return np.concatenate([part[:, : self.manifest.vector_size] for part in parts], dtype=np.float32)

    def conversation_vectors(self, turns: Sequence[Turn]) -> tuple[np.ndarray, np.ndarray]:
        """The vector whose product with a reply's is the vector score, and the last turn's topic."""
        max_turns = self.manifest.max_turns
        turns = turns[-max_turns:]
        summaries = self.plan.summaries([turn.text for turn in turns], "turn")
        (contexts,) = self.on_cpu("context").run("context", context_inputs([turns], [summaries], max_turns))
        vector, topic = (row[: self.manifest.vector_size].astype(np.float32) for row in (contexts[0], summaries[-1]))
        return vector * np.float32(self.manifest.vector_weight), topic

    def on_cpu(self, graph: str) -> Sessions:
        """Sessions that hold a graph which the plan may not need. It is loaded when first asked for."""
        _unless_closed(self._plan)
        for sessions in self._cpu_sessions:
            if graph in sessions:
                return sessions
        self._cpu_sessions.append(sessions := Sessions(self.folder, [graph], self.counts))
        return sessions

    def forget(self) -> None:
        """Empty the caches, and start the counts again."""
        self.cache.clear()
        vars(self.counts).update(vars(Counts()))

    def close(self) -> None:
        """Lets go of all that is large, since a caller may keep the closed object for long."""
        self.batcher.close()
        self._workers.close()
        if self.device_sessions:
            self.device_sessions.close()
        self._plan = self._tokenizer = self.device_sessions = None
        self._cpu_sessions = []
        self.cache, self.folder = Cache(0, self.counts), replace(self.folder, files={})


def join(parts: Sequence[Scored]) -> Scored:
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return Scored(np.zeros(0, np.float32), np.zeros(0, bool))
    return Scored(*map(np.concatenate, zip(*parts, strict=True)))


def _unless_closed(part: T | None) -> T:
    if part is None:
        raise ModelError("this Matcher is closed; load the model again")
    return part


def _batches(jobs: Sequence[Job], texts: int) -> Iterator[list[Job]]:
    batch: list[Job] = []
    size = 0
    for job in jobs:
        batch.append(job)
        size += len(job.turns) + len(job.candidates)
        if size >= texts:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
