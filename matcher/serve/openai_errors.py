"""Errors in the shape that OpenAI's clients read."""

import json

from fastapi import Response
from pydantic import BaseModel

COMPLETIONS, MODELS = "/v1/chat/completions", "/v1/models"
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CODES = {
    401: "invalid_api_key",
    408: "request_timeout",
    413: "request_too_large",
    429: "rate_limit_exceeded",
    431: "request_too_large",
    504: "timeout",
}


class OpenAiError(BaseModel):
    message: str
    type: str
    param: str | None
    code: str | None


class OpenAiProblem(BaseModel):
    error: OpenAiError


def error_body(status: int, message: str, code: str | None = None) -> bytes:
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    error = OpenAiError(message=message, type=kind, param=None, code=code or _CODES.get(status))
    return json.dumps(OpenAiProblem(error=error).model_dump()).encode()


def shaped_for(route: str, problem: Response) -> Response:
    """One of the server's errors, as the clients of this route expect it."""
    if route not in (COMPLETIONS, MODELS):
        return problem
    status = 400 if problem.status_code == 422 else problem.status_code
    headers = {name: value for name, value in problem.headers.items() if name != "content-length"}
    return Response(error_body(status, json.loads(bytes(problem.body))["message"]), status, headers)
