"""What the console needs to correct answers and to take changes back. These routes are for it alone."""

from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from pydantic import Field

from matcher.runtime.pool.edit import restoring
from matcher.runtime.pool.edit.teaching import Correction, teach
from matcher.runtime.pool.entries import read_id, read_ids, read_reply, storable
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.pool.scope import read_where
from matcher.runtime.pool.store.work import Progress
from matcher.runtime.pool.traffic.side_effects import SideEffects, side_effects
from matcher.runtime.text.messages import read_conversation, read_texts
from matcher.serve.long_work import answer_from_queue
from matcher.serve.pool_routes import Where, answer_edit
from matcher.serve.responses import answer
from matcher.serve.schemas import OfTenant
from matcher.serve.service import Service

_CHANGES_SHOWN = 20  # of one revision; an import may have thousands


class _Correcting(OfTenant):
    messages: list[Any] = Field(default_factory=list)
    right: str | None = None
    wrong: str | None = None
    examples: list[str] = Field(default_factory=list)
    reply: dict[str, Any] | None = None
    replaces: bool = False
    reviewed: str | None = None
    tried: list[list[Any]] = Field(default_factory=list, max_length=100)  # other conversations, for a preview

    def correction(self) -> Correction:
        turns = read_conversation(self.messages) if self.messages else ()
        right, wrong, reviewed = (id and read_id(id) for id in (self.right, self.wrong, self.reviewed))
        examples = tuple(storable(text) for text in read_texts(self.examples, "examples") if text.strip())
        reply = None if self.reply is None else read_reply(self.reply)
        return Correction(read_where(self.where), turns, right, wrong, examples, reply, self.replaces, reviewed)


class _Undoing(OfTenant):
    revisions: list[int] = Field(default_factory=list)
    feedback: list[str] = Field(default_factory=list)


def add_editing_routes(app: FastAPI, service: Service) -> None:
    @app.post("/corrections/preview", include_in_schema=False)
    async def preview(body: _Correcting, request: Request) -> Response:
        correction, tried = body.correction(), list(map(read_conversation, body.tried))

        def compare(pool: Pool, progress: Progress) -> SideEffects:
            service.recorder.flush()
            return side_effects(backend_of(pool), correction, tried, progress)

        return answer_from_queue(request, service.edits, compare)

    @app.post("/corrections", include_in_schema=False)
    async def correct(body: _Correcting) -> Response:
        def store(pool: Pool) -> dict[str, Any]:
            with backend_of(pool).writing("correction" if body.right or body.wrong else "add") as writer:
                return {"feedback": teach(writer, body.correction())}

        return await answer_edit(service, store, body)

    @app.post("/undo", include_in_schema=False)
    async def undo(body: _Undoing, request: Request) -> Response:
        def take_back(pool: Pool, progress: Progress) -> dict[str, int]:
            with backend_of(pool).writing("undo", progress) as writer:
                restoring.undo(writer, set(body.revisions), read_ids(body.feedback, "feedback"), read_where(body.where))
            return {"revision": backend_of(pool).last_written()}

        return answer_from_queue(request, service.edits, take_back)

    @app.get("/revisions", include_in_schema=False)
    async def revisions(where: Where, limit: Annotated[int, Query(ge=1, le=1000)]) -> Response:
        return answer({"results": await service.exports.run(lambda pool: _revisions(pool, where, limit))})

    @app.get("/verdicts", include_in_schema=False)
    async def verdicts(where: Where, reply: str) -> Response:
        return answer({"results": await service.reads.run(lambda pool: _verdicts(pool, where, read_id(reply)))})

    @app.get("/filters", include_in_schema=False)
    async def filters(where: Where) -> Response:
        def read(pool: Pool) -> dict[str, list[str]]:
            with backend_of(pool).reading(where) as lookup:
                return lookup.metadata_values()

        return answer(await service.reads.run(read))


def _revisions(pool: Pool, where: dict[str, Any], limit: int) -> list[dict[str, Any]]:
    """Each with the number of its changes and the first of them, whose replies have their present text."""
    listed = pool.history(where=where, limit=limit)
    with backend_of(pool).reading(where) as lookup:
        for revision in listed:
            revision["count"], revision["changes"] = len(revision["changes"]), revision["changes"][:_CHANGES_SHOWN]
            texts = lookup.texts([change["reply"] for change in revision["changes"] if change["reply"]])
            revision["changes"] = [change | {"text": texts.get(change["reply"])} for change in revision["changes"]]
    return listed


def _verdicts(pool: Pool, where: dict[str, Any], id: str) -> list[dict[str, str]]:
    """The feedback on a reply, newest first."""
    with backend_of(pool).reading(where) as lookup:
        found = lookup.judgements_on([id])
    return [{"id": one.id, "verdict": one.verdict, "message": one.message} for one in reversed(found)]
