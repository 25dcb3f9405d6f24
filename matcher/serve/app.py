"""The application, put together from its routes."""

from collections.abc import Mapping
from importlib import metadata
from typing import Any

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute

from matcher.runtime.candidates import Candidates
from matcher.runtime.errors import MatcherError
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.pool.traffic.recording import Retention
from matcher.serve.access import Keys
from matcher.serve.completion_routes import add_completion_routes
from matcher.serve.console import add_console, add_session_route, add_why_route
from matcher.serve.editing_routes import add_editing_routes
from matcher.serve.import_routes import add_import_route
from matcher.serve.json_route import JsonRoute
from matcher.serve.middleware import RequestMiddleware
from matcher.serve.pool_routes import add_feedback_route, add_pool_routes
from matcher.serve.ranking_routes import add_ranking_routes
from matcher.serve.rerank_routes import add_rerank_routes
from matcher.serve.responses import explain_error
from matcher.serve.review_routes import add_review_routes
from matcher.serve.route_table import Access, RouteTable
from matcher.serve.schemas import Problem
from matcher.serve.served import Served
from matcher.serve.service import Service, Settings
from matcher.serve.status_routes import add_health_route, add_info_route, add_metrics_route
from matcher.serve.upstream import TIMEOUT, UpstreamSettings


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
    reply_key: str | None = None,
    no_key: bool = False,
    max_candidates: int = 1000,
    max_body_bytes: int = 2 * 2**20,
    timeout: float = 30,
    upstream: str | None = None,
    upstream_key: str | None = None,
    upstream_timeout: float = TIMEOUT,
    record: bool = False,
    record_max: int = Retention.most,
    record_days: float = Retention.days,
) -> FastAPI:
    """Build the HTTP server as an app, to run or to mount. The caller keeps the Matcher and the Pool, and closes them.

    Args:
        matcher: The model that ranks. By default it is the pool's, or else the starter.
        pool: The replies that `/v1/reply` chooses from. It uses the model that the pool was opened with.
        lists: Named lists of candidates. A request to `/v1/rank` may give such a name in place of candidates.
        api_key: The bearer token that requests must carry. Without one, the stored replies cannot be read or edited.
        reply_key: A second token, which can only rank, ask and give feedback.
        no_key: Serve any address and site without a key. Otherwise an app without one answers only on loopback.
        max_candidates: The most candidates in one request.
        max_body_bytes: The largest request body. A file for `/v1/import` may be 16 times that.
        timeout: Seconds that a request may take.
        upstream: The base URL of an OpenAI-compatible API, which gets the chat completions that the pool leaves.
        upstream_key: Its bearer token. A caller's own is never passed on.
        upstream_timeout: Seconds for which it may send nothing.
        record: Keep each conversation that the pool is asked, masked, with what it decided.
        record_max: How many of them to keep for each tenant.
        record_days: How long to keep each.

    Returns:
        A FastAPI app, with its model already warmed up.

    Raises:
        InputError: A limit is out of range, a key is blank, a list or a URL is malformed, or an option needs a pool.
        ModelError: The matcher is closed, or the starter cannot be loaded.
    """
    behind = None if upstream is None else UpstreamSettings(upstream, upstream_key, upstream_timeout)
    retention = Retention(record_max, record_days) if record else None
    settings = Settings(Keys(api_key, reply_key, no_key), max_candidates, max_body_bytes, timeout, behind, retention)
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
    routes: list[tuple[BaseRoute, Access]] = []

    def those_so_far_need(access: Access) -> None:
        routes.extend((route, access) for route in app.routes[len(routes) :])

    add_console(app)
    add_health_route(app, service)
    those_so_far_need(Access.PUBLIC)
    add_ranking_routes(app, service)
    add_completion_routes(app, service)
    add_session_route(app, service)
    add_why_route(app, service)
    add_feedback_route(app, service)
    add_rerank_routes(app, service)
    add_info_route(app, service)
    those_so_far_need(Access.REPLY)
    add_pool_routes(app, service)
    add_import_route(app, service)
    add_editing_routes(app, service)
    add_review_routes(app, service)
    add_metrics_route(app, service)
    those_so_far_need(Access.EDIT)
    app.router.route_class = APIRoute  # for any that the caller adds
    return RouteTable(routes)
