"""How a route reads its body."""

import inspect
import json
from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError

_MOST_FIELDS = 100  # Pydantic would describe each of any number of unknown ones


class JsonRoute(APIRoute):
    """Reads the body as JSON whatever its content type, since `curl -d` calls it a form.

    A route with a body is an async function of `body`, a Pydantic model, of the strings in its path, and perhaps of
    `request`. It returns a `Response`. It is called directly, which saves resolving dependencies that it does not have.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        parameters = inspect.signature(self.endpoint).parameters
        parameter = parameters.get("body")
        if parameter is None:
            return super().get_route_handler()

        async def handle(request: Request) -> Response:
            body = _read_body(await request.body(), parameter.annotation)
            more = {"request": request} if "request" in parameters else {}
            return await self.endpoint(body=body, **request.path_params, **more)

        return handle


def _read_body(content: bytes, model: type[BaseModel]) -> BaseModel:
    try:
        fields = json.loads(content or b"{}")
    except json.JSONDecodeError as error:
        raise HTTPException(400, f"the body is not valid JSON: {error.msg}, at character {error.pos:,}") from None
    except (ValueError, RecursionError):
        raise HTTPException(400, "the body is not UTF-8 JSON, or nests too deeply") from None
    if not isinstance(fields, dict) or len(fields) > _MOST_FIELDS:
        raise HTTPException(422, f"the body must be a JSON object with the fields {', '.join(model.model_fields)}")
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise RequestValidationError([fault | {"loc": ("body", *fault["loc"])} for fault in error.errors()]) from None
