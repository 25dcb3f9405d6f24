"""Requests and answers. The library checks messages and options, so a fault reads the same here as in Python."""

import json
from dataclasses import asdict, is_dataclass
from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, ConfigDict, Field, SkipValidation
from pydantic_core import to_json

from matcher.runtime.results import PoolEntry, Ranked, Reply


class Part(BaseModel):
    type: str | None = None
    text: str | None = None


class Message(BaseModel):
    role: str = Field(examples=["user"])
    content: str | list[Part] | None = None


class Conversation(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt option must not pass for an absent one

    messages: SkipValidation[list[str] | list[Message] | str] = Field(examples=[["I need a table for two"]])


class RankRequest(Conversation):
    candidates: SkipValidation[list[str]] = Field(examples=[["Which city?", "Your refund is on its way."]])
    top_k: SkipValidation[int | None] = Field(None, json_schema_extra={"minimum": 1})


class ReplyRequest(Conversation):
    top_k: SkipValidation[int | None] = 3
    min_probability: SkipValidation[float | None] = 0.0
    where: SkipValidation[dict[str, Any] | None] = None
    exclude_ids: SkipValidation[list[str] | None] = None
    exclude_sent: bool | None = False
    strategy: Literal["combined", "keywords"] | None = "combined"


class ExplainRequest(Conversation):
    candidate: SkipValidation[str]


class NewEntry(BaseModel):
    text: str
    id: str | None = None
    questions: list[str] = []
    metadata: dict[str, Any] = {}


class AddRequest(BaseModel):
    replies: SkipValidation[list[str | NewEntry]]


class RankAnswer(BaseModel):
    results: list[Ranked]
    fingerprint: str


class ReplyAnswer(BaseModel):
    results: list[Reply]
    fingerprint: str


class RepliesPage(BaseModel):
    results: list[PoolEntry]
    next: int | None = Field(description="The `after` of the next page, or null on the last one")


class Problem(BaseModel):
    message: str


def answer(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """JSON without FastAPI's second pass over the results, which would cost as much as ranking them."""
    try:
        body = to_json(content, fallback=lambda array: array.tolist())
    except ValueError:  # half a surrogate pair has no UTF-8, but JSON can spell it
        body = json.dumps(content, default=_plain).encode()
    return Response(body, status, headers, "application/json")


def problem(status: int, message: str) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}.get(status)
    return answer({"message": message[:1000]}, status, headers)


def _plain(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else value.tolist()
