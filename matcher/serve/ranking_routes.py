"""Ranking, replying and explaining."""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Response

from matcher.runtime.threads.batcher import Batcher, call_queue
from matcher.serve.schemas import ExplainRequest, RankAnswer, RankRequest, ReplyAnswer, ReplyRequest, answer
from matcher.serve.service import Service

_MOST_EXPLANATIONS_WAITING = 16


def add_ranking_routes(app: FastAPI, service: Service) -> None:
    matcher, fingerprint = service.matcher, service.matcher.fingerprint
    explanations: Batcher[Callable[[], Response], Response] = call_queue(_MOST_EXPLANATIONS_WAITING)

    @app.post("/v1/rank", response_model=RankAnswer)
    async def rank(body: RankRequest) -> Response:
        """The candidates, best first."""
        results = await service.rank(body.messages, body.candidates, body.top_k)
        return answer({"results": results, "fingerprint": fingerprint})

    @app.post("/v1/reply", response_model=ReplyAnswer)
    async def reply(body: ReplyRequest) -> Response:
        """The pool's best replies; none if none fits."""
        options: dict[str, Any] = {name: value for name, value in body if value is not None or name == "messages"}
        return answer({"results": await service.required_pool().areply(**options), "fingerprint": fingerprint})

    @app.post("/v1/explain")
    async def explain(body: ExplainRequest) -> Response:
        """The similarity matrices, gates and turn weights behind one score."""
        messages: Any = body.messages
        return (await explanations.ask([lambda: answer(matcher.explain(messages, body.candidate))]))[0]
