"""Reading and editing the pool while it serves."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any, Literal, TypeVar

from fastapi import FastAPI, HTTPException, Path, Query, Response
from pydantic import BaseModel
from starlette.convertors import PathConvertor, register_url_convertor

from matcher.data.tables.csv_export import write_csv
from matcher.runtime.checks import as_list
from matcher.runtime.pool.edit import erasure, exports
from matcher.runtime.pool.entries import read_id
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.results import PoolEntry
from matcher.runtime.threads.deadlines import stop_if_abandoned
from matcher.serve.responses import answer, as_json
from matcher.serve.schemas import (
    EXAMPLE_CHAT_ID,
    EXAMPLE_REPLY_ID,
    AddRequest,
    ChatsRequest,
    FeedbackRequest,
    RepliesPage,
    UpdateRequest,
)
from matcher.serve.service import Service

T = TypeVar("T")

ReplyId = Annotated[str, Path(openapi_examples={"reply": {"value": EXAMPLE_REPLY_ID}})]
ChatId = Annotated[str, Path(openapi_examples={"chat": {"value": EXAMPLE_CHAT_ID}})]
_NO_REPLY = "the pool has no reply with this id"


class _IdConvertor(PathConvertor):
    regex = "(?s:.*)"  # Starlette's own stops at a line break, and would take the id "a\n" for "a"


register_url_convertor("matcher_id", _IdConvertor())


def add_pool_routes(app: FastAPI, service: Service) -> None:
    async def edit(body: BaseModel, work: Callable[[Pool], T]) -> T:
        return await service.edits.run(work, size=len(as_json(dict(body))))

    @app.get("/v1/replies", response_model=RepliesPage, tags=["Replies"])
    async def list_replies(
        search: Annotated[str, Query(max_length=1000)] = "",
        after: Annotated[int, Query(ge=0, lt=2**53)] = 0,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> Response:
        """A page of replies, in the order that they were added. `search` looks in ids, texts and questions."""
        return await service.reads.run(lambda pool: answer(_page(pool, search, after, limit)), limit)

    @app.post("/v1/replies", tags=["Replies"])
    async def add_replies(body: AddRequest) -> Response:
        """Add replies, or replace those with the same ids."""
        replies = as_list(body.replies, "replies", "strings or objects")
        return answer({"ids": await edit(body, lambda pool: pool.add(replies))})

    @app.get("/v1/replies/{id:matcher_id}", response_model=PoolEntry, tags=["Replies"])
    async def get_reply(id: ReplyId) -> Response:
        """One stored reply."""
        return answer(await service.reads.run(lambda pool: _entry(pool, id)))

    @app.patch("/v1/replies/{id:matcher_id}", response_model=PoolEntry, tags=["Replies"])
    async def update_reply(id: ReplyId, body: UpdateRequest) -> Response:
        """Replace the fields given, and keep the others."""
        return answer(await edit(body, lambda pool: pool.update(_entry(pool, id).id, **body.arguments())))

    @app.delete("/v1/replies/{id:matcher_id}", tags=["Replies"])
    async def remove_reply(id: ReplyId) -> Response:
        """Remove a reply, with its history and its feedback."""
        if not await service.edits.run(lambda pool: pool.remove([id])):
            raise HTTPException(404, _NO_REPLY)
        return answer({"removed": 1})

    @app.get("/v1/export", response_class=Response, tags=["Replies"])
    async def export(format: Literal["jsonl", "csv"] = "jsonl") -> Response:
        """The pool as a file that `matcher pool add` reads. JSON Lines loses nothing; CSV suits a spreadsheet."""
        content = await service.exports.run(_as_csv if format == "csv" else _as_json_lines)
        headers = {"Content-Disposition": f'attachment; filename="replies.{format}"'}
        return Response(content, headers=headers, media_type="text/csv" if format == "csv" else "application/x-ndjson")

    @app.post("/v1/chats", tags=["Chats and feedback"])
    async def add_chats(body: ChatsRequest) -> Response:
        """Mine replies from chats. Customers' details are masked, unless `keep_details` is set."""
        count = len(as_list(body.chats, "chats", "chats"))
        await edit(body, lambda pool: pool.add_chats(**body.arguments()))
        return answer({"chats": count})

    @app.delete("/v1/chats/{id:matcher_id}", tags=["Chats and feedback"])
    async def remove_chat(id: ChatId) -> Response:
        """Erase everything that a chat, or a piece of feedback, added. `kept` names the canned replies that it used."""
        erased = await service.edits.run(lambda pool: erasure.erase_chats(backend_of(pool), [read_id(id)]))
        if not erased.found:
            raise HTTPException(404, "the pool has no chat or feedback with this id")
        return answer({"removed": erased.found, "kept": erased.kept})

    @app.post("/v1/feedback", tags=["Chats and feedback"])
    async def feedback(body: FeedbackRequest) -> Response:
        """Record that a suggestion was accepted or rejected, or the `text` that was sent instead."""
        return answer({"id": await edit(body, lambda pool: pool.feedback(**body.arguments()))})


def _entry(pool: Pool, id: str) -> PoolEntry:
    entry = pool.get(id)
    if entry is None:
        raise HTTPException(404, _NO_REPLY)
    return entry


def _page(pool: Pool, search: str, after: int, limit: int) -> dict[str, Any]:
    with backend_of(pool).reading() as lookup:
        found = lookup.page(after, limit + 1, search)
    keys = list(found)[:limit]
    following = keys[-1] if len(found) > limit else None
    return {"results": [found[key] for key in keys], "next": following, "total": len(pool)}


def _as_csv(pool: Pool) -> bytes:
    file = io.StringIO(newline="")
    write_csv(_until_abandoned(pool), file)
    return file.getvalue().encode("utf-8-sig")  # the mark makes Excel read it as UTF-8


def _as_json_lines(pool: Pool) -> bytes:
    records = _until_abandoned(exports.export_records(backend_of(pool).store))
    return b"".join(f"{json.dumps(record)}\n".encode() for record in records)


def _until_abandoned(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        stop_if_abandoned()
        yield item
