"""Ranking, replying and explaining."""

from collections.abc import Callable

from fastapi import FastAPI, Response

from matcher.runtime.pool.pool import backend_of
from matcher.runtime.threads.batcher import Batcher, call_queue
from matcher.serve.responses import answer
from matcher.serve.schemas import ExplainRequest, RankAnswer, RankRequest, ReplyAnswer, ReplyRequest
from matcher.serve.service import Service, required

_MOST_EXPLANATIONS_WAITING = 16


def add_ranking_routes(app: FastAPI, service: Service) -> None:
    matcher, fingerprint = service.matcher, service.matcher.fingerprint
    explanations: Batcher[Callable[[], Response], Response] = call_queue(_MOST_EXPLANATIONS_WAITING)

    @app.post("/v1/rank", response_model=RankAnswer, tags=["Ranking"])
    async def rank(body: RankRequest) -> Response:
        """The candidates, best first."""
        results = await service.rank(body.messages, body.candidates, body.top_k)
        # A model is written three times as fast as a dict, whose values' types must be found one by one.
        return answer(RankAnswer.model_construct(results=results, fingerprint=fingerprint))

    @app.post("/v1/reply", response_model=ReplyAnswer, tags=["Ranking"])
    async def reply(body: ReplyRequest) -> Response:
        """The pool's best replies; none if none fits."""
        pool = required(service.pool)
        results = await pool.areply(**body.arguments())
        return answer({"results": results, "fingerprint": backend_of(pool).matcher.fingerprint})

    @app.post("/v1/explain", tags=["Ranking"])
    async def explain(body: ExplainRequest) -> Response:
        """The parts of one score, and the similarity matrices, gates and turn weights behind it."""
        (response,) = await explanations.ask([lambda: answer(matcher.explain(body.messages, body.candidate))])
        return response
