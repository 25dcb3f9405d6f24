"""A loaded model, the internal interface behind `Matcher`. A request passes through it in this order:

read_job       checks a conversation, and makes a job of it and its candidates
answer         makes a job for each passage of a long message, and keeps the best scores
score          cuts jobs to the size that the plan takes, and hands them over
plan.score     tokenizes and runs the graphs: cpu/sparse.py for the default model, cpu/dense.py for the papers' models
               and older ones, gpu/plan.py on a GPU
probabilities  calibrates the scores
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeVar

import numpy as np

from .calibration import sigmoid
from .candidates import CandidateList, read_candidates
from .errors import ModelError, OverloadedError
from .folder import TOKENIZER, ModelFolder
from .gpu.sessions import DeviceSessions
from .graphs.cache import Cache, Counts, SizedCache
from .graphs.devices import Device
from .graphs.jobs import Job, Plan, Prepared, Scored, context_inputs, flag_truncated
from .graphs.sessions import Sessions
from .long_messages import PassageJobs, keep_best, split_long_message
from .plans import load_cpu_plan, load_gpu_plan
from .text.language import LanguageCheck
from .text.messages import MAX_CANDIDATES, MAX_CHARACTERS, Turn, alternate, read_conversation
from .text.tokens import WORD_BYTES, TextTokenizer
from .threads.batcher import MAX_QUEUE, Batcher
from .threads.forks import reset_after_fork
from .threads.workers import Workers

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


class Traffic:
    """Counts of requests, batches and refusals. Threads can share it."""

    def __init__(self) -> None:
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self.requests = self.batches = self.refused = 0

    def add(self, requests: int = 0, batches: int = 0, refused: int = 0) -> None:
        with self._lock:
            self.requests += requests
            self.batches += batches
            self.refused += refused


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
        self.counts, self.traffic = Counts(), Traffic()
        self.language = LanguageCheck(self.manifest.training.get("known_words"))
        self._workers = Workers(threads)
        self.batcher: Batcher[Job, Scored] = Batcher(
            self._score_batch, self._cost, self.limits.batch, self.limits.queue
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
        return _require_open(self._plan)

    @property
    def tokenizer(self) -> TextTokenizer:
        return _require_open(self._tokenizer)

    def read_turns(self, messages: object) -> tuple[Turn, ...]:
        return read_conversation(messages, self.limits.characters)

    def read_candidates(self, candidates: object) -> CandidateList:
        return read_candidates(candidates, self.limits.candidates, self.limits.characters)

    def read_job(self, messages: object, candidates: object) -> Job:
        turns, checked = self.read_turns(messages), self.read_candidates(candidates)
        self.language.look_at_request(self.tokenizer, turns, checked.texts)
        is_own = checked.prepared and checked.prepared.owner is self.counts
        most = self.manifest.max_turns
        return Job(turns[-most:], checked.texts, checked.prepared if is_own else None, len(turns) <= most)

    def prepare(self, candidates: CandidateList) -> CandidateList:
        """The list with its encodings. Another engine ignores those, and encodes the texts itself."""
        blocks = _blocks(candidates.texts, self.plan.prepared_block_size)
        prepared = Prepared(self.counts, [Job((), texts, self.plan.prepare(texts)) for texts in blocks])
        return replace(candidates, prepared=prepared)

    def answer(self, requests: Sequence[Job]) -> list[Scored]:
        """Each request's logits, with a long message read whole."""
        splits = [split_long_message(request, self.tokenizer) for request in requests]
        self.traffic.add(requests=len(requests), batches=1)
        if splits == [None]:
            return [flag_truncated(self.score(requests)[0], requests[0].has_all_turns)]
        short = [request for request, passages in zip(requests, splits, strict=True) if not passages]
        short_results = iter(self.score(short))
        results = []
        for request, passages in zip(requests, splits, strict=True):
            scored = self._score_passages(passages) if passages else next(short_results)
            results.append(flag_truncated(scored, request.has_all_turns))
        return results

    async def answer_in_batch(self, request: Job) -> Scored:
        """`answer` for one request, off the event loop, in a batch with other callers' requests."""
        try:
            passages = split_long_message(request, self.tokenizer)
            if passages:
                scored = await self._score_passages_in_batch(passages)
            else:
                scored = join(await self.batcher.ask(self.cut(request)))
        except OverloadedError:
            self.traffic.add(refused=1)
            raise
        self.traffic.add(requests=1)
        return flag_truncated(scored, request.has_all_turns)

    def cut(self, job: Job) -> list[Job]:
        """A job as several, each with as many candidates as the plan takes."""
        if isinstance(job.prepared, Prepared):
            return [block._replace(turns=job.turns) for block in job.prepared.blocks]
        if job.prepared:  # it is one block already
            return [job]
        return [Job(job.turns, texts) for texts in _blocks(job.candidates, self.plan.block_size)]

    def score(self, jobs: Sequence[Job]) -> list[Scored]:
        """Each job's logits. However many jobs there are, the plan gets only a few hundred texts at once."""
        plan = self.plan
        if len(jobs) == 1 and not jobs[0].prepared and 0 < len(jobs[0].candidates) <= plan.block_size:
            return plan.score(jobs)
        cut_jobs = [self.cut(job) for job in jobs]
        batches = _batches([part for parts in cut_jobs for part in parts], self._cost, self._texts_in_flight)
        scored = (result for batch in batches for result in plan.score(batch))
        return [join([next(scored) for _ in parts]) for parts in cut_jobs]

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
        _require_open(self._plan)
        for sessions in self._cpu_sessions:
            if graph in sessions:
                return sessions
        sessions = Sessions(self.folder, [graph], self.counts)
        self._cpu_sessions.append(sessions)
        return sessions

    def _score_passages(self, passages: PassageJobs) -> Scored:
        coherence, *results = self.score([passages.coherence, *passages.jobs])
        best: Any = None
        for scored, penalty in zip(results, passages.penalties(coherence), strict=True):
            best = keep_best(best, scored, penalty)
        return flag_truncated(best, passages.is_whole)

    async def _score_passages_in_batch(self, passages: PassageJobs) -> Scored:
        """Results are merged as they come, so a long message holds no more memory than a short one."""
        penalties = passages.penalties(join(await self.batcher.ask(self.cut(passages.coherence))))
        blocks = self.cut(passages.jobs[0])
        best: dict[int, Scored] = {}
        upcoming = product(penalties, range(len(blocks)))

        def take(scored: Scored) -> None:
            penalty, block = next(upcoming)
            best[block] = keep_best(best.get(block), scored, penalty)

        await self.batcher.ask([block._replace(turns=job.turns) for job in passages.jobs for block in blocks], take)
        return flag_truncated(join(list(best.values())), passages.is_whole)

    def _cost(self, job: Job) -> int:
        """A block's work, in candidates that may need encoding."""
        if not job.prepared:
            return len(job.candidates)
        return math.ceil(len(job.candidates) * self.plan.block_size / self.plan.prepared_block_size)

    def _score_batch(self, jobs: list[Job]) -> list[Scored]:
        self.traffic.add(batches=1)
        return self.score(jobs)

    def reset(self) -> None:
        """Empty the caches, and start the counts again."""
        self.cache.clear()
        vars(self.counts).update(vars(Counts()))

    def close(self) -> None:
        """Free everything large, since a caller may keep the closed object for a long time."""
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


def _blocks(texts: tuple[str, ...], size: int) -> list[tuple[str, ...]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]


def _require_open(part: T | None) -> T:
    if part is None:
        raise ModelError("this Matcher is closed; load the model again")
    return part


def _batches(jobs: Sequence[Job], cost: Callable[[Job], int], texts: int) -> Iterator[list[Job]]:
    batch: list[Job] = []
    size = 0
    for job in jobs:
        batch.append(job)
        size += len(job.turns) + cost(job)
        if size >= texts:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
