"""The class that a backend embeds."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from matcher.runtime.checks import as_list, check_count, check_range, describe
from matcher.runtime.engine import CACHE_MB, MAX_BATCH, Engine, Limits
from matcher.runtime.errors import InputError
from matcher.runtime.explain import explain
from matcher.runtime.folder import STARTER, ModelFolder
from matcher.runtime.graphs.devices import GPU_MEMORY_MB
from matcher.runtime.graphs.jobs import Job, Scored
from matcher.runtime.results import Explanation, Ranked
from matcher.runtime.text.messages import MAX_CANDIDATES, MAX_CHARACTERS, Messages
from matcher.runtime.threads.batcher import MAX_QUEUE
from matcher.runtime.threads.workers import usable_cpus


class Matcher:
    """Scores replies to conversations. Make one with `Matcher.load`, and share it between threads."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        threads: int | None = None,
        cache_mb: float = CACHE_MB,
        gpu_memory_mb: int = GPU_MEMORY_MB,
        max_candidates: int = MAX_CANDIDATES,
        max_characters: int = MAX_CHARACTERS,
        max_batch: int = MAX_BATCH,
        max_queue: int = MAX_QUEUE,
    ) -> Self:
        """Load a model folder, or the bundled starter model. Only the device "auto" may fall back to the CPU."""
        threads = usable_cpus() if threads is None else threads
        check_range(cache_mb, "cache_mb", 0)
        check_count(threads, "threads")
        check_count(gpu_memory_mb, "gpu_memory_mb")
        check_count(max_candidates, "max_candidates")
        check_count(max_characters, "max_characters")
        check_count(max_batch, "max_batch")
        check_count(max_queue, "max_queue")
        folder = ModelFolder.named(STARTER if path is None else Path(path))
        limits = Limits(max_candidates, max_characters, max_batch, max_queue)
        return cls(Engine.open(folder, device, gpu_memory_mb, threads, cache_mb, limits))

    @property
    def device(self) -> str:
        """Where the model really runs."""
        return str(self._engine.device)

    @property
    def fingerprint(self) -> str:
        """Names the weights and the tokenizer."""
        return self._engine.manifest.fingerprint

    def score(self, messages: Messages, candidates: Sequence[str]) -> np.ndarray:
        """One logit for each candidate, in the order given."""
        return self._engine.score([self._engine.read_job(messages, candidates)])[0].scores

    def rank(self, messages: Messages, candidates: Sequence[str], *, top_k: int | None = None) -> list[Ranked]:
        """The candidates, best first."""
        job = self._read(messages, candidates, top_k)
        return self._ranked(job, self._engine.score([job])[0], top_k)

    def rank_many(
        self, requests: Iterable[tuple[Messages, Sequence[str]]], *, top_k: int | None = None
    ) -> list[list[Ranked]]:
        """`rank` for each (messages, candidates), in shared batches."""
        jobs = []
        for position, request in enumerate(as_list(requests, "requests", "(messages, candidates) pairs")):
            if not isinstance(request, tuple | list) or len(request) != 2:
                raise InputError(f"requests[{position}] must be (messages, candidates), not {describe(request)}")
            try:
                jobs.append(self._read(request[0], request[1], top_k))
            except InputError as error:
                raise InputError(f"requests[{position}]: {error}") from None
        return [self._ranked(job, scored, top_k) for job, scored in zip(jobs, self._engine.score(jobs), strict=True)]

    async def arank(self, messages: Messages, candidates: Sequence[str], *, top_k: int | None = None) -> list[Ranked]:
        """`rank` off the event loop, batched with other callers. A full queue raises `OverloadedError`."""
        job = self._read(messages, candidates, top_k)
        return self._ranked(job, await self._engine.ascore(job), top_k)

    def explain(self, messages: Messages, candidate: str) -> Explanation:
        """The similarity matrices, gates and turn weights behind one score."""
        if not isinstance(candidate, str):
            raise InputError(f"candidate must be a string, not {describe(candidate)}")
        return explain(self._engine, self._engine.read_job(messages, [candidate]))

    def close(self) -> None:
        """Finish the queued requests, then free threads, sessions and caches."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Matcher {self._engine.manifest.architecture} {self.fingerprint} on {self.device}>"

    def _read(self, messages: object, candidates: object, top_k: int | None) -> Job:
        if top_k is not None:
            check_count(top_k, "top_k")
        return self._engine.read_job(messages, candidates)

    def _ranked(self, job: Job, scored: Scored, top_k: int | None) -> list[Ranked]:
        order = np.argsort(-scored.scores, kind="stable")[:top_k]
        scores = scored.scores[order]
        columns = order, scores, self._engine.probabilities(scores), scored.truncated[order]
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [Ranked(index, job.candidates[index], *rest) for index, *rest in rows]


def engine_of(matcher: Matcher) -> Engine:
    """For this package's own modules. It is a function so that `Matcher` shows only what is released."""
    return matcher._engine  # noqa: SLF001
