"""The application: its routes, and how errors are answered."""

from importlib import metadata

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from matcher.runtime.checks import check_count, check_range
from matcher.runtime.errors import InputError, MatcherError, OverloadedError
from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.serve.console import add_console
from matcher.serve.metrics import Metrics
from matcher.serve.middleware import RequestMiddleware
from matcher.serve.pool_routes import add_pool_routes
from matcher.serve.ranking_routes import add_ranking_routes
from matcher.serve.rerank_routes import add_rerank_routes
from matcher.serve.route_table import RouteTable
from matcher.serve.schemas import Problem, answer, problem
from matcher.serve.service import Service


def create_app(
    matcher: Matcher | None = None,
    *,
    pool: Pool | None = None,
    api_key: str | None = None,
    max_candidates: int = 1000,
    max_body_bytes: int = 2 * 2**20,
    timeout: float = 30,
) -> FastAPI:
    """An app that is warm and ready, to run or to mount. The caller keeps the Matcher and the Pool, and closes them."""
    check_count(max_candidates, "max_candidates")
    check_count(max_body_bytes, "max_body_bytes")
    check_range(timeout, "timeout", 0.001)
    if api_key is not None and not api_key.strip():
        raise InputError("the API key is empty; set a real one, or none at all")
    matcher = matcher or (backend_of(pool).matcher if pool is not None else Matcher.load())
    # Here and not at startup, since a mounted app gets no startup event.
    engine_of(matcher).warm()
    service, metrics = Service(matcher, pool, max_candidates, api_key is not None), Metrics(matcher)

    app = FastAPI(
        title="matcher",
        version=metadata.version("reply-matcher"),
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": Problem}, 422: {"model": Problem}, "5XX": {"model": Problem}},
    )
    add_console(app, service)

    @app.get("/health")
    async def health() -> Response:
        return answer(
            {"status": "ok", "device": matcher.device, "fingerprint": matcher.fingerprint, "pool": pool is not None}
        )

    public = list(app.routes)  # all that is added below needs the key
    add_ranking_routes(app, service)
    add_rerank_routes(app, service)
    add_pool_routes(app, service)

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        return Response(metrics.render(), media_type=CONTENT_TYPE_LATEST)

    for kind in (MatcherError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain_error)
    app.add_middleware(
        RequestMiddleware,
        RouteTable(app.routes, public),
        metrics,
        api_key and api_key.strip(),
        max_body_bytes,
        engine_of(matcher).batcher.max_queue,
        timeout,
    )
    return app


async def _explain_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        # Not FastAPI's own answer, which echoes the input.
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            return problem(400, f"the body is not valid JSON: {first['ctx']['error']}")
        return problem(422, f"{'.'.join(map(str, first['loc']))[:100]}: {first['msg']}")
    if isinstance(error, HTTPException):
        unreadable = error.status_code == 400
        response = problem(
            error.status_code, "the body is not UTF-8 JSON, or nests too deeply" if unreadable else error.detail
        )
        response.headers.update(error.headers or {})
        return response
    return problem(
        422 if isinstance(error, InputError) else 429 if isinstance(error, OverloadedError) else 503, str(error)
    )
