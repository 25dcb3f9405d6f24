"""The pages for people. They hold no data, so every route added here is served without the key."""

from pathlib import Path

from fastapi import FastAPI, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from matcher.serve.service import Service

_STATIC = Path(__file__).with_name("static")


def add_console(app: FastAPI, service: Service) -> None:
    @app.get("/", include_in_schema=False)
    async def console() -> Response:
        return FileResponse(_STATIC / "index.html", headers={"Content-Security-Policy": "default-src 'self'"})

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return get_swagger_ui_html(openapi_url="openapi.json", title="matcher")

    app.mount("/static", StaticFiles(directory=_STATIC))
