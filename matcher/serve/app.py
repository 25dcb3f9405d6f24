"""The application, put together from its routes."""

from collections.abc import Mapping
from importlib import metadata
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException

from matcher.runtime.candidates import Candidates
from matcher.runtime.errors import MatcherError
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.serve.console import add_console, add_why_route
from matcher.serve.json_route import JsonRoute
from matcher.serve.middleware import RequestMiddleware
from matcher.serve.pool_routes import add_pool_routes
from matcher.serve.ranking_routes import add_ranking_routes
from matcher.serve.rerank_routes import add_rerank_routes
from matcher.serve.responses import explain_error
from matcher.serve.route_table import RouteTable
from matcher.serve.schemas import Problem
from matcher.serve.served import Served
from matcher.serve.service import Service, Settings
from matcher.serve.status_routes import add_health_route, add_status_routes


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The schema, with the API key added. The middleware checks the key, so FastAPI does not know of it."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"key": []}]
        return schema


def create_app(
    matcher: Matcher | None = None,
    *,
    pool: Pool | None = None,
    lists: Mapping[str, Candidates] | None = None,
    api_key: str | None = None,
    max_candidates: int = 1000,
    max_body_bytes: int = 2 * 2**20,
    timeout: float = 30,
) -> FastAPI:
    """Build the HTTP server as an app, to run or to mount. The caller keeps the Matcher and the Pool, and closes them.

    Args:
        matcher: The model that ranks. By default it is the pool's, or else the starter.
        pool: The replies that `/v1/reply` chooses from. It uses the model that the pool was opened with.
        lists: Named lists of candidates. A request to `/v1/rank` may give such a name in place of candidates.
        api_key: The bearer token that requests must carry. Without one, the stored replies cannot be read or edited.
        max_candidates: The most candidates in one request.
        max_body_bytes: The largest request body.
        timeout: Seconds that a request may take.

    Returns:
        A FastAPI app, with its model already warmed up.

    Raises:
        InputError: A limit is out of range, the key is blank, or a list is malformed.
        ModelError: The matcher is closed, or the starter cannot be loaded.
    """
    settings = Settings(api_key, max_candidates, max_body_bytes, timeout)
    matcher = matcher or (Matcher.load() if pool is None else backend_of(pool).matcher)
    # It is warmed here and not at startup, since a mounted app gets no startup event.
    return app_for(Service(Served(matcher, pool, lists or {}), settings))


def app_for(service: Service) -> FastAPI:
    app = _App(
        title="matcher",
        version=metadata.version("reply-matcher"),
        docs_url=None,
        redoc_url=None,
        responses={"4XX": {"model": Problem}, 422: {"model": Problem}, "5XX": {"model": Problem}},
    )
    app.add_middleware(RequestMiddleware, _add_routes(app, service), service)
    for kind in (MatcherError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, explain_error)
    return app


def _add_routes(app: FastAPI, service: Service) -> RouteTable:
    app.router.route_class = JsonRoute
    add_console(app)
    add_health_route(app, service)
    public = list(app.routes)  # all that is added below needs the key
    add_ranking_routes(app, service)
    add_why_route(app, service)
    add_pool_routes(app, service)
    add_rerank_routes(app, service)
    add_status_routes(app, service)
    app.router.route_class = APIRoute  # for any that the caller adds
    return RouteTable(app.routes, public)
