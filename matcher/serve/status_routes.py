"""The server's status: its health, its model and its metrics."""

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST

from matcher.runtime.matcher import engine_of
from matcher.serve.responses import answer
from matcher.serve.service import Service


def add_health_route(app: FastAPI, service: Service) -> None:
    @app.get("/health", tags=["Server"], openapi_extra={"security": []})
    async def health() -> Response:
        """200 as long as ranking works. If the pool cannot reply, `status` is "degraded" and `pool_error` says why."""
        with service.use() as served:
            fault = await served.pool_check.fault() if served.pool_check else None
        return answer(
            {
                "status": "degraded" if fault else "ok",
                "device": served.matcher.device,
                "fingerprint": served.fingerprint,
                "pool": served.pool is not None,
                "pool_error": fault,
                "needs_key": service.settings.keys.are_set,
            }
        )


def add_info_route(app: FastAPI, service: Service) -> None:
    @app.get("/info", tags=["Server"])
    async def info() -> Response:
        """The model and the limits, in the fields of Text Embeddings Inference."""
        engine = engine_of(service.current.matcher)
        name, max_tokens = engine.folder.path.name, engine.manifest.max_tokens
        return answer(
            {
                "model_id": name,
                "served_model_name": name,
                "model_sha": engine.manifest.fingerprint,
                "model_dtype": "float16" if engine.manifest.precision == "fp16" else "float32",
                "model_type": {"reranker": {"id2label": {"0": "LABEL_0"}, "label2id": {"LABEL_0": 0}}},
                "max_concurrent_requests": service.max_open,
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


def add_metrics_route(app: FastAPI, service: Service) -> None:
    @app.get("/metrics", response_class=Response, tags=["Server"])
    async def prometheus() -> Response:
        """Prometheus text."""
        service.metrics.follow(service.current.matcher)
        return Response(service.metrics.render(), media_type=CONTENT_TYPE_LATEST)
