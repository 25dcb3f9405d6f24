"""What the console's Gaps and Quality screens do with recorded conversations."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response

from matcher.runtime.pool.backend import PoolBackend
from matcher.runtime.pool.entries import read_id, read_ids
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.pool.scope import read_where
from matcher.runtime.pool.store.work import Progress
from matcher.runtime.pool.traffic import gaps, quality
from matcher.serve.long_work import answer_from_queue
from matcher.serve.pool_routes import Where
from matcher.serve.responses import answer
from matcher.serve.schemas import OfTenant
from matcher.serve.service import Service


class _Dismissal(OfTenant):
    wordings: list[str]
    dismissed: bool


class _Marking(OfTenant):
    id: str
    reply_id: str
    said: str
    mark: quality.Mark | None


class _Saving(OfTenant):
    max_wrong: float


def add_review_routes(app: FastAPI, service: Service) -> None:
    """But for `/v1/gaps`, they are for the console alone."""

    def survey(request: Request, work: Callable[[PoolBackend, Progress], Any]) -> Response:
        """Long reading, which includes the conversations that still wait to be stored."""

        def run(pool: Pool, progress: Progress) -> Any:
            service.recorder.flush()
            return work(backend_of(pool), progress)

        return answer_from_queue(request, service.surveys, run)

    async def note(work: Callable[..., Any], body: OfTenant, *arguments: Any) -> Any:
        return await service.edits.run(lambda pool: work(backend_of(pool), read_where(body.where), *arguments))

    @app.get("/v1/gaps", response_model=gaps.Gaps, tags=["In front of a language model"])
    async def list_gaps(
        request: Request,
        where: Where,
        limit: Annotated[int, Query(ge=1, le=1000)] = 15,
        dismissed: Annotated[bool, Query(description="List the groups that were dismissed in the console")] = False,
    ) -> Response:
        """The recorded requests that got no answer, grouped by meaning, the largest group first."""
        return survey(request, lambda backend, progress: gaps.find_gaps(backend, where, limit, dismissed, progress))

    @app.post("/gaps/dismissals", include_in_schema=False)
    async def dismiss(body: _Dismissal) -> Response:
        await note(gaps.dismiss if body.dismissed else gaps.bring_back, body, read_ids(body.wordings, "wordings"))
        return answer({})

    @app.get("/quality", include_in_schema=False)
    async def assess(request: Request, where: Where, max_wrong: float) -> Response:
        return survey(request, lambda backend, progress: quality.assess(backend, where, max_wrong, progress))

    @app.post("/quality/draws", include_in_schema=False)
    async def draw(body: OfTenant) -> Response:
        return answer({"drawn": await note(quality.draw, body)})

    @app.post("/quality/marks", include_in_schema=False)
    async def mark(body: _Marking) -> Response:
        await note(quality.judge, body, read_id(body.id), body.reply_id, body.said, body.mark)
        return answer({})

    @app.post("/quality/restart", include_in_schema=False)
    async def start_again(body: OfTenant) -> Response:
        await note(quality.start_again, body)
        return answer({})

    @app.post("/quality/threshold", include_in_schema=False)
    async def save_threshold(body: _Saving, request: Request) -> Response:
        def save(backend: PoolBackend, progress: Progress) -> dict[str, Any]:
            threshold, revision = quality.save_threshold(backend, read_where(body.where), body.max_wrong, progress)
            return {"threshold": threshold, "revision": revision}

        return survey(request, save)
