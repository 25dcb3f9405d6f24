"""Answers and errors as JSON."""

import json
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.exceptions import HTTPException

from matcher.runtime.errors import ConflictError, InputError, OverloadedError, StaleError
from matcher.serve.openai_errors import shaped_for

_STATUSES = ((StaleError, 412), (ConflictError, 409), (InputError, 422), (OverloadedError, 429))
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


def answer(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """JSON without FastAPI's second pass over the results, which would cost as much as ranking them."""
    return Response(as_json(content), status, headers, "application/json")


def as_json(content: object) -> bytes:
    """Plain values, models, dataclasses and arrays as JSON. Raises `InputError` for one that nests too deeply."""
    with suppress(ValueError):  # half a surrogate pair has no UTF-8, but JSON can spell it
        return to_json(content, fallback=_plain, inf_nan_mode="null")
    try:
        return json.dumps(content, default=_plain).encode()
    except RecursionError:
        raise InputError("a value nests too deeply to be sent back; flatten it") from None


def problem(status: int, message: str) -> Response:
    return answer({"message": message[:1000]}, status, _HEADERS.get(status))


async def explain_error(request: Request, error: Exception) -> Response:
    """The answer to a `MatcherError`, an `HTTPException` or a `RequestValidationError`."""
    return shaped_for(request.scope["path"].removeprefix(request.scope.get("root_path", "")), _problem_of(error))


def _problem_of(error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]  # not FastAPI's own answer, which echoes the input
        return problem(422, f"{'.'.join(map(str, first['loc']))[:100]}: {first['msg']}")
    if isinstance(error, HTTPException):
        response = problem(error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    return problem(next((status for kind, status in _STATUSES if isinstance(error, kind)), 503), str(error))


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return dict(value)
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return value.tolist()
