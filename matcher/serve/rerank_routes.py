"""The rerank APIs of Cohere and of Text Embeddings Inference, so that their clients change only a URL."""

import re
import uuid
from collections import deque
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from fastapi import FastAPI, Response
from pydantic import BaseModel, SkipValidation

from matcher.runtime.checks import as_list, check_count, describe
from matcher.runtime.errors import InputError
from matcher.runtime.matcher import engine_of
from matcher.runtime.results import Ranked
from matcher.runtime.text.messages import read_texts
from matcher.serve.responses import answer, as_json
from matcher.serve.schemas import example
from matcher.serve.service import Service

_SPEAKER = re.compile(r"^[ \t]*(user|assistant):", re.IGNORECASE | re.MULTILINE)
_MOST_RANK_FIELDS = 100
_TOO_LONG = "the query or a text is longer than the model reads (max_input_length, in /info); set truncate to true"
_QUERY = "user: I need a table\nassistant: Which city?\nuser: San Jose"
_TEXTS = ["What kind of food would you like?", "Your balance is $420."]


class CohereRequest(BaseModel):
    model_config = example(query=_QUERY, documents=_TEXTS)

    query: SkipValidation[str]
    documents: SkipValidation[list[str | dict[str, Any]]]
    rank_fields: SkipValidation[list[str] | None] = None
    model: Any = None
    top_n: SkipValidation[int | None] = None
    top_k: SkipValidation[int | None] = None
    return_documents: bool | None = None

    def most_results(self) -> int | None:
        """Clients give the limit either name."""
        limits = {name: limit for name, limit in (("top_n", self.top_n), ("top_k", self.top_k)) if limit is not None}
        for name, limit in limits.items():
            check_count(limit, name)
        return min(limits.values(), default=None)


class EitherRequest(CohereRequest):
    model_config = example(query=_QUERY, texts=_TEXTS)

    documents: SkipValidation[list[str | dict[str, Any]] | None] = None  # type: ignore[assignment]
    texts: SkipValidation[list[str] | None] = None
    truncate: bool | None = None
    raw_scores: bool | None = None
    return_text: bool | None = None


def read_query(query: object, max_turns: int) -> str | list[dict[str, str]]:
    """A line that starts with `user:` or `assistant:` starts a turn. Text before any such line is the user's.

    The model reads `max_turns`, so at most one more is returned: enough for the results to be marked as truncated.
    """
    if not isinstance(query, str):
        raise InputError(f"query must be a string, not {describe(query)}")
    opening, *rest = _SPEAKER.split(query)
    if not rest:
        return query
    turns = zip(["user", *rest[::2]], map(str.strip, [opening, *rest[1::2]]), strict=True)
    return [{"role": role, "content": text} for role, text in deque(filter(itemgetter(1), turns), max_turns + 1)]


def read_documents(documents: Sequence[Any], rank_fields: object) -> list[str]:
    """The text to rank of each document. Of an object it is the `rank_fields` that it has, a line for each."""
    names = read_texts(rank_fields or ["text"], "rank_fields")
    if len(names) > _MOST_RANK_FIELDS:
        raise InputError(f"rank_fields names {len(names):,} fields; name at most {_MOST_RANK_FIELDS}")
    texts = []
    for position, document in enumerate(documents):
        if isinstance(document, str):
            texts.append(document)
            continue
        if not isinstance(document, dict):
            raise InputError(f"documents[{position}] must be a string or an object, not {describe(document)}")
        values = [document[name] for name in dict.fromkeys(names) if document.get(name) is not None]
        if not values:
            raise InputError(f"documents[{position}] has no field {names[0]!r}; name its fields in rank_fields")
        texts.append("\n".join(value if isinstance(value, str) else as_json(value).decode() for value in values))
    return texts


def add_rerank_routes(app: FastAPI, service: Service) -> None:
    async def rank(query: str, texts: Any, top_n: int | None) -> list[Ranked]:
        with service.use() as served:
            messages = read_query(query, engine_of(served.matcher).manifest.max_turns)
            return await service.rank(served, messages, texts, top_n)

    async def as_cohere(body: CohereRequest, version: str) -> Response:
        documents = as_list(body.documents, "documents", "strings or objects")
        service.check_candidates(documents)
        texts = read_documents(documents, body.rank_fields)
        results = []
        for ranked in await rank(body.query, texts, body.most_results()):
            result: dict[str, Any] = {"index": ranked.index, "relevance_score": ranked.probability}
            if body.return_documents:
                document = documents[ranked.index]
                result["document"] = {"text": document} if isinstance(document, str) else document
            results.append(result)
        meta = {"api_version": {"version": version}, "billed_units": {"search_units": 1}}
        return answer({"id": str(uuid.uuid4()), "results": results, "meta": meta})

    @app.post("/v1/rerank", tags=["Rerank"])
    async def rerank_v1(body: CohereRequest) -> Response:
        """Cohere's rerank API. Any model name is accepted."""
        return await as_cohere(body, "1")

    @app.post("/v2/rerank", tags=["Rerank"])
    async def rerank_v2(body: CohereRequest) -> Response:
        """The same, for clients of its second version."""
        return await as_cohere(body, "2")

    @app.post("/rerank", tags=["Rerank"])
    async def rerank_either(body: EitherRequest) -> Response:
        """With `texts`, Text Embeddings Inference's rerank API; with `documents`, Cohere's."""
        if body.texts is None:
            return await as_cohere(body, "1")
        most = body.most_results()
        # All are ranked, since `truncate` also concerns the texts that are not returned.
        ranking = await rank(body.query, as_list(body.texts, "texts", "strings"), None)
        if body.truncate is False and any(ranked.truncated for ranked in ranking):
            return answer({"message": _TOO_LONG, "error": _TOO_LONG, "error_type": "Validation"}, 413)
        results = [
            {"index": ranked.index, "score": ranked.score if body.raw_scores else ranked.probability}
            | ({"text": ranked.text} if body.return_text else {})
            for ranked in ranking[:most]
        ]
        return answer(results)
