"""The class that a backend embeds."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from .candidates import CandidateList, Candidates
from .checks import as_list, check_count, check_range, describe
from .engine import CACHE_MB, MAX_BATCH, Engine, Limits
from .errors import InputError
from .explain import explain
from .folder import STARTER, ModelFolder
from .graphs.devices import GPU_MEMORY_MB, Device
from .graphs.facts import check_facts
from .graphs.jobs import Job, Scored
from .results import Explanation, Ranked, ranked_from_columns
from .text.messages import MAX_CANDIDATES, MAX_CHARACTERS, Messages
from .threads.batcher import MAX_QUEUE
from .threads.workers import usable_cpus
from .trial import quickest

_SORTED_WHOLE = 50  # times top_k: for a longer list, it pays to find the best few first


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
        """Load a model.

        Args:
            path: A model folder, or the name of a starter. The default is the bundled starter.
            device: "auto", "cpu", "cuda", "cuda:N", "tensorrt" or "webgpu". "auto" takes a GPU only if a short
                trial shows a gain, and it alone may fall back to the CPU.
            threads: How many threads one call may use. The default is the number of usable CPUs.
            cache_mb: The budget of all caches together. With 0, nothing is kept.
            gpu_memory_mb: The most memory to take on a GPU.
            max_candidates: The most candidates in one request.
            max_characters: The most characters in one message or candidate.
            max_batch: The number of candidates at which `arank` closes a batch of waiting requests.
            max_queue: How many calls of `arank` may wait.

        Returns:
            A matcher, which is also a context manager that closes it.

        Raises:
            InputError: An option is out of its range.
            ModelError: The folder is missing, damaged or of a newer format.
            DeviceError: The device that was named cannot run the model.
        """
        threads = usable_cpus() if threads is None else threads
        check_range(cache_mb, "cache_mb", 0)
        check_count(threads, "threads")
        check_count(gpu_memory_mb, "gpu_memory_mb")
        check_count(max_candidates, "max_candidates")
        check_count(max_characters, "max_characters")
        check_count(max_batch, "max_batch")
        check_count(max_queue, "max_queue")
        folder = ModelFolder.named(STARTER if path is None else Path(path))
        check_facts(folder)
        limits = Limits(max_candidates, max_characters, max_batch, max_queue)
        load = partial(Engine, folder, threads=threads, cache_mb=cache_mb, limits=limits)
        return cls(quickest(load, gpu_memory_mb) if device == "auto" else load(Device.parse(device, gpu_memory_mb)))

    @property
    def device(self) -> str:
        """The device that the model runs on, such as "cpu" or "cuda". It is never "auto"."""
        return str(self._engine.device)

    @property
    def fingerprint(self) -> str:
        """A digest of the weights, the tokenizer and the precision."""
        return self._engine.manifest.fingerprint

    def score(self, messages: Messages, candidates: Candidates) -> np.ndarray:
        """Score each candidate as the next message of a conversation.

        Args:
            messages: The conversation, oldest first: one string, strings that alternate and end with the user's, or
                messages with a role and content.
            candidates: The possible replies: texts, a mapping from ids to texts, or what `prepare` returned.

        Returns:
            One float32 logit for each candidate, in the order given. Higher is better.

        Raises:
            InputError: An argument is malformed, or over a limit given to `load`.
            ModelError: This matcher is closed.
        """
        return self._engine.answer([self._engine.read_job(messages, candidates)])[0].scores

    def rank(self, messages: Messages, candidates: Candidates, *, top_k: int | None = None) -> list[Ranked]:
        """Order candidates by how well each continues a conversation.

        Args:
            messages: The conversation, as for `score`.
            candidates: The possible replies, as for `score`.
            top_k: How many to return. The default is all.

        Returns:
            The candidates, best first. Those with equal scores keep the order given.

        Raises:
            InputError: An argument is malformed, or over a limit given to `load`.
            ModelError: This matcher is closed.
        """
        job, checked = self._read(messages, candidates, top_k)
        return self._ranked(checked, self._engine.answer([job])[0], top_k)

    def rank_many(
        self, requests: Iterable[tuple[Messages, Candidates]], *, top_k: int | None = None
    ) -> list[list[Ranked]]:
        """Rank for several conversations in shared batches, which is quicker than a loop over `rank`.

        Args:
            requests: Pairs of (messages, candidates).
            top_k: How many candidates to return for each request.

        Returns:
            What `rank` returns for each request, in their order.

        Raises:
            InputError: A request is malformed, or over a limit. The message gives its position.
            ModelError: This matcher is closed.
        """
        read = []
        for position, request in enumerate(as_list(requests, "requests", "(messages, candidates) pairs")):
            if not isinstance(request, tuple | list) or len(request) != 2:
                raise InputError(f"requests[{position}] must be (messages, candidates), not {describe(request)}")
            try:
                read.append(self._read(request[0], request[1], top_k))
            except InputError as error:
                raise InputError(f"requests[{position}]: {error}") from None
        results = self._engine.answer([job for job, _ in read])
        return [self._ranked(checked, scored, top_k) for (_, checked), scored in zip(read, results, strict=True)]

    async def arank(self, messages: Messages, candidates: Candidates, *, top_k: int | None = None) -> list[Ranked]:
        """Rank off the event loop, in a batch with other callers' requests. Cancelling it drops the work not begun.

        Args:
            messages: The conversation, as for `score`.
            candidates: The possible replies, as for `score`.
            top_k: How many to return.

        Returns:
            What `rank` returns.

        Raises:
            InputError: An argument is malformed, or over a limit given to `load`.
            OverloadedError: `max_queue` requests are waiting already.
            ModelError: This matcher is closed.
        """
        job, checked = self._read(messages, candidates, top_k)
        return self._ranked(checked, await self._engine.answer_in_batch(job), top_k)

    def prepare(self, candidates: Candidates) -> CandidateList:
        """Encode a list once, for requests that all choose from it.

        Args:
            candidates: Texts, or a mapping from ids to texts.

        Returns:
            A list that goes wherever candidates go. Its encodings are never evicted, and are freed with it.

        Raises:
            InputError: The candidates are malformed, over a limit given to `load`, or too many for the GPU's table.
            ModelError: This matcher is closed.
        """
        return self._engine.prepare(self._engine.read_candidates(candidates))

    def explain(self, messages: Messages, candidate: str) -> Explanation:
        """Show why a candidate scores as it does.

        Args:
            messages: The conversation, as for `score`.
            candidate: One possible reply.

        Returns:
            The score, its parts, and each turn's similarity matrices, gates and weight.

        Raises:
            InputError: An argument is malformed, or over a limit given to `load`.
            ModelError: This matcher is closed, or its folder is of format 1 and must be exported again.
        """
        if not isinstance(candidate, str):
            raise InputError(f"candidate must be a string, not {describe(candidate)}")
        return explain(self._engine, self._engine.read_job(messages, [candidate]))

    def stats(self) -> dict[str, int]:
        """Counts for a backend's own metrics.

        Returns:
            The totals since loading (`requests`, `batches`, `refused`, `cache_hits` and `cache_misses`), and the
            current `cache_bytes` and `queue_depth`.
        """
        engine = self._engine
        return {
            "requests": engine.traffic.requests,
            "batches": engine.traffic.batches,
            "refused": engine.traffic.refused,
            "cache_hits": engine.counts.cache_hits,
            "cache_misses": engine.counts.cache_misses,
            "cache_bytes": engine.cache.size,
            "queue_depth": engine.batcher.depth,
        }

    def close(self) -> None:
        """Finish the queued requests, then free threads, sessions and caches. Closing twice does no harm."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Matcher {self._engine.manifest.architecture} {self.fingerprint} on {self.device}>"

    def _read(self, messages: object, candidates: object, top_k: int | None) -> tuple[Job, CandidateList]:
        if top_k is not None:
            check_count(top_k, "top_k")
        checked = self._engine.read_candidates(candidates)
        return self._engine.read_job(messages, checked), checked

    def _ranked(self, candidates: CandidateList, scored: Scored, top_k: int | None) -> list[Ranked]:
        order = _best_first(scored.scores, top_k)
        indices, scores = order.tolist(), scored.scores[order]
        return ranked_from_columns(
            index=indices,
            text=list(map(candidates.texts.__getitem__, indices)),
            score=scores.tolist(),
            probability=self._engine.probabilities(scores).tolist(),
            truncated=scored.truncated[order].tolist(),
            id=list(map(candidates.ids.__getitem__, indices)) if candidates.ids else [None] * len(indices),
        )


def _best_first(scores: np.ndarray, top_k: int | None) -> np.ndarray:
    """The indexes of the best scores, best first. Ties keep their order."""
    if top_k is None or len(scores) < _SORTED_WHOLE * top_k:
        return (-scores).argsort(kind="stable")[:top_k]
    contenders = np.flatnonzero(~(scores < np.partition(scores, -top_k)[-top_k]))
    return contenders[(-scores[contenders]).argsort(kind="stable")[:top_k]]


def engine_of(matcher: Matcher) -> Engine:
    """For this package's own modules. It is a function so that `Matcher` shows only its public interface."""
    return matcher._engine  # noqa: SLF001
