"""The rerank APIs of Cohere and of Text Embeddings Inference, so that their clients change only a URL."""

import re
import uuid
from typing import Any

from fastapi import FastAPI, Response
from pydantic import BaseModel, Field, SkipValidation

from matcher.runtime.checks import as_list, check_count, describe
from matcher.runtime.errors import InputError
from matcher.serve.schemas import answer
from matcher.serve.service import Service

_SPEAKER = re.compile(r"^[ \t]*(user|assistant):", re.IGNORECASE | re.MULTILINE)


class Document(BaseModel):
    text: str


class CohereRequest(BaseModel):
    query: SkipValidation[str] = Field(examples=["user: I need a table\nassistant: Which city?\nuser: San Jose"])
    documents: SkipValidation[list[str | Document]]
    model: Any = None
    top_n: SkipValidation[int | None] = None
    return_documents: bool | None = None


class EitherRequest(CohereRequest):
    documents: SkipValidation[list[str | Document] | None] = None  # type: ignore[assignment]
    texts: SkipValidation[list[str] | None] = None
    raw_scores: bool | None = None
    return_text: bool | None = None


def read_query(query: object) -> str | list[dict[str, str]]:
    """A line that starts with `user:` or `assistant:` starts a turn. Text before any such line is the user's."""
    if not isinstance(query, str):
        raise InputError(f"query must be a string, not {describe(query)}")
    opening, *rest = _SPEAKER.split(query)
    if not rest:
        return query
    turns = zip(["user", *rest[::2]], [opening, *rest[1::2]], strict=True)
    return [{"role": role, "content": text.strip()} for role, text in turns]


def add_rerank_routes(app: FastAPI, service: Service) -> None:
    @app.post("/v1/rerank")
    @app.post("/v2/rerank")
    async def rerank(body: CohereRequest) -> Response:
        """Cohere's rerank API. Any model name is accepted."""
        if body.top_n is not None:
            check_count(body.top_n, "top_n")
        documents = as_list(body.documents, "documents", "strings or {text} objects")
        texts = [document.get("text") if isinstance(document, dict) else document for document in documents]
        results = [
            {"index": ranked.index, "relevance_score": ranked.probability}
            | ({"document": {"text": ranked.text}} if body.return_documents else {})
            for ranked in await service.rank(read_query(body.query), texts, body.top_n)
        ]
        return answer({"id": str(uuid.uuid4()), "results": results})

    @app.post("/rerank")
    async def rerank_either(body: EitherRequest) -> Response:
        """With `texts`, Text Embeddings Inference's rerank API; with `documents`, Cohere's."""
        if body.texts is None:
            return await rerank(body)
        results = [
            {"index": ranked.index, "score": ranked.score if body.raw_scores else ranked.probability}
            | ({"text": ranked.text} if body.return_text else {})
            for ranked in await service.rank(read_query(body.query), body.texts, None)
        ]
        return answer(results)
