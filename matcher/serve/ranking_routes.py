"""Ranking, replying and explaining."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fastapi import FastAPI, Response
from fastapi import Request as HttpRequest

from matcher.runtime.errors import InputError
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.request import Request
from matcher.runtime.threads.batcher import Batcher, call_queue
from matcher.serve.access import MAY_READ_MESSAGES
from matcher.serve.request_log import note_counts
from matcher.serve.responses import answer
from matcher.serve.schemas import ExplainRequest, RankAnswer, RankRequest, ReplyAnswer, ReplyRequest
from matcher.serve.service import Service, required

_MOST_EXPLANATIONS_WAITING = 16


def add_ranking_routes(app: FastAPI, service: Service) -> None:
    explanations: Batcher[Callable[[], Response], Response] = call_queue(_MOST_EXPLANATIONS_WAITING)

    @app.post("/v1/rank", response_model=RankAnswer, tags=["Ranking"])
    async def rank(body: RankRequest) -> Response:
        """The candidates, best first."""
        if (body.candidates is None) == (body.list_name is None):
            raise InputError("give either candidates, or as `list` the name of one of the server's lists")
        with service.use() as served:
            candidates = body.candidates if body.list_name is None else served.named_list(body.list_name)
            results = await service.rank(served, body.messages, candidates, body.top_k)
        # A model is written three times as fast as a dict, whose values' types must be found one by one.
        return answer(RankAnswer.model_construct(results=results, fingerprint=served.fingerprint))

    @app.post("/v1/reply", response_model=ReplyAnswer, tags=["Ranking"])
    async def reply(body: ReplyRequest, request: HttpRequest) -> Response:
        """The pool's best replies; none if none fits."""
        with service.use() as served:
            pool = required(served.pool)
            options = body.arguments()
            asked = Request.read(backend_of(pool).engine.read_turns(options.pop("messages")), **options)
            asked = replace(asked, hides_messages=not request.scope[MAY_READ_MESSAGES])
            results, _, revision = await service.reply(pool, asked, request)
        service.metrics.count_answer("/v1/reply", "pool" if results else "silence")
        fingerprint = backend_of(pool).matcher.fingerprint
        note_counts(body.messages, len(results), fingerprint=fingerprint)
        return answer({"results": results, "fingerprint": fingerprint, "revision": revision})

    @app.post("/v1/explain", tags=["Ranking"])
    async def explain(body: ExplainRequest) -> Response:
        """The parts of one score, and the similarity matrices, gates and turn weights behind it."""
        with service.use() as served:
            explain = partial(served.matcher.explain, body.messages, body.candidate)
            (response,) = await explanations.ask([lambda: answer(explain())])
        note_counts(body.messages, 1, candidates=1)
        return response
