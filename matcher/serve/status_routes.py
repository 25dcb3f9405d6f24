"""What a server says of itself: its health, its model and its metrics."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import Future

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST

from matcher.runtime.errors import MatcherError
from matcher.runtime.matcher import engine_of
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.pool.store import settings
from matcher.runtime.threads.batcher import Batcher, call_queue
from matcher.serve.responses import answer
from matcher.serve.service import Service

logger = logging.getLogger(__name__)

_WAIT_SECONDS = 0.5  # well within a probe's timeout
_STUCK_SECONDS = 5
# `/health` needs no key, so it names no file and no database. The log has the whole error.
_UNREADABLE = "the pool's database cannot be read; see the server's log"
_NOT_INDEXED = "the pool is not indexed for the served model; run `matcher pool reindex`, or serve the pool's model"


class PoolCheck:
    """Finds out whether the pool can reply, with one check at a time, and without hanging when its database does."""

    def __init__(self, pool: Pool) -> None:
        self._backend = backend_of(pool)
        self._queue: Batcher[Callable[[], None], None] = call_queue(16)
        self._running: Future[list[None]] | None = None
        self._started = 0.0
        self._fault: str | None = None

    async def fault(self) -> str | None:
        """What keeps the pool from replying, if anything. While a check is slow, the last one's finding stands."""
        if self._running is None or self._running.done():
            self._started, self._running = time.monotonic(), self._queue.submit([self._check])
        if time.monotonic() - self._started > _STUCK_SECONDS:
            return _UNREADABLE
        await asyncio.wait([asyncio.wrap_future(self._running)], timeout=_WAIT_SECONDS)
        return self._fault

    def _check(self) -> None:
        fault = _UNREADABLE
        try:
            with self._backend.store.transaction() as db:
                settings(db)
            fault = _NOT_INDEXED
            self._backend.check()
        except MatcherError as error:
            if fault != self._fault:
                logger.warning("the pool cannot reply: %s", error)
            self._fault = fault
        else:
            self._fault = None


def add_health_route(app: FastAPI, service: Service) -> None:
    matcher = service.matcher
    check = None if service.pool is None else PoolCheck(service.pool)

    @app.get("/health", tags=["Server"], openapi_extra={"security": []})
    async def health() -> Response:
        """200 as long as ranking works. If the pool cannot reply, `status` is "degraded" and `pool_error` says why."""
        fault = await check.fault() if check else None
        return answer(
            {
                "status": "degraded" if fault else "ok",
                "device": matcher.device,
                "fingerprint": matcher.fingerprint,
                "pool": service.pool is not None,
                "pool_error": fault,
                "needs_key": service.settings.api_key is not None,
            }
        )


def add_status_routes(app: FastAPI, service: Service) -> None:
    @app.get("/info", tags=["Server"])
    async def info() -> Response:
        """The model and the limits, in the words of Text Embeddings Inference."""
        engine = engine_of(service.matcher)
        name, max_tokens = engine.folder.path.name, engine.manifest.max_tokens
        return answer(
            {
                "model_id": name,
                "served_model_name": name,
                "model_sha": service.matcher.fingerprint,
                "model_dtype": "float16" if engine.manifest.precision == "fp16" else "float32",
                "model_type": {"reranker": {"id2label": {"0": "LABEL_0"}, "label2id": {"LABEL_0": 0}}},
                "max_concurrent_requests": service.settings.max_open,
                "max_input_length": max_tokens,
                "max_batch_tokens": engine.limits.batch * max_tokens,
                "max_batch_requests": None,
                "max_client_batch_size": service.settings.max_candidates,
                "auto_truncate": True,
                "tokenization_workers": 1,
                "version": app.version,
                "sha": None,
                "docker_label": None,
            }
        )

    @app.get("/metrics", response_class=Response, tags=["Server"])
    async def prometheus() -> Response:
        """Prometheus text."""
        return Response(service.metrics.render(), media_type=CONTENT_TYPE_LATEST)
