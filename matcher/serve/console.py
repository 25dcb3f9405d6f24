"""The pages for people: the console, and the API's reference."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from fastapi.staticfiles import StaticFiles

from matcher.runtime.matcher import Matcher, engine_of
from matcher.runtime.pool.bound import own_threshold
from matcher.runtime.pool.faq.passages import MOST_TURNS
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.text.tfidf import READ_CHARACTERS
from matcher.runtime.threads.batcher import Batcher, call_queue
from matcher.serve.access import MAY_READ_MESSAGES
from matcher.serve.pool_routes import Where
from matcher.serve.responses import answer
from matcher.serve.schemas import ExplainRequest
from matcher.serve.service import IMPORT_ROUTE, Service, required

_STATIC = Path(__file__).with_name("static")
_OWN_FILES_ONLY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
_SWAGGER_POLICY = f"{_OWN_FILES_ONLY}; style-src 'self' 'unsafe-inline'; img-src 'self' data:"
_MOST_EXPLANATIONS_WAITING = 16


class _FreshFiles(StaticFiles):
    """Files that a browser checks before each use, so that an upgrade never mixes old scripts with new ones."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


def add_console(app: FastAPI) -> None:
    """Add the pages and their files. They hold no data, so they are served without the key."""

    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return _page("index.html", _OWN_FILES_ONLY)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return _page("docs.html", _SWAGGER_POLICY)

    packages: list[str | tuple[str, str]] = [("matcher.reports", "styles"), ("fastapi_offline", "static")]
    app.mount("/static", _FreshFiles(directory=_STATIC, packages=packages))


def add_session_route(app: FastAPI, service: Service) -> None:
    """Add the routes that tell the console its limits and its threshold. Only the API key learns tenants' names."""

    @app.get("/session", include_in_schema=False)
    def session(request: Request) -> Response:
        can_edit, tenant_key, tenants = request.scope[MAY_READ_MESSAGES], None, []
        with service.use() as served:
            if served.pool is not None:
                with backend_of(served.pool).reading() as lookup:
                    tenant_key, tenants = lookup.scope.tenant_key, lookup.tenants() if can_edit else []
            turns = min(MOST_TURNS, engine_of(served.matcher).manifest.max_turns)
        limits = {
            "turns": turns,
            "characters": READ_CHARACTERS,
            "file_bytes": service.settings.body_limit(IMPORT_ROUTE),
        }
        facts = {"records": service.settings.recording is not None, "limits": limits}
        return answer({"can_edit": can_edit, "tenant_key": tenant_key, "tenants": tenants} | facts)

    @app.get("/threshold", include_in_schema=False)
    def threshold(where: Where) -> Response:
        with service.use() as served, backend_of(required(served.pool)).viewing(where) as view:
            return answer({"threshold": own_threshold(view)})


def add_why_route(app: FastAPI, service: Service) -> None:
    """Add the route that draws the console's Why screen. It runs the model, so it belongs behind the key."""
    queue: Batcher[Callable[[], str], str] = call_queue(_MOST_EXPLANATIONS_WAITING)

    @app.post("/why", include_in_schema=False)
    async def why(body: ExplainRequest) -> Response:
        with service.use() as served:
            (html,) = await queue.ask([lambda: _why(served.matcher, body)])
        return HTMLResponse(html)


def _why(matcher: Matcher, body: ExplainRequest) -> str:
    from matcher.reports.explanation import render_explanation  # imported late, since it loads Jinja

    return render_explanation(matcher, body.messages, body.candidate)


def _page(name: str, policy: str) -> Response:
    return FileResponse(_STATIC / name, headers={"Content-Security-Policy": policy, "Cache-Control": "no-cache"})
