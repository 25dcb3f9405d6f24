"""Reading and editing the pool while it serves."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Depends, FastAPI, Header, HTTPException, Path, Query, Request, Response
from pydantic import BaseModel
from starlette.convertors import PathConvertor, register_url_convertor

from matcher.data.tables.csv_export import write_csv
from matcher.runtime.masking import TeamRules
from matcher.runtime.pool.bound import bound_of
from matcher.runtime.pool.edit import erasure, exports
from matcher.runtime.pool.edit.chats import read_chats
from matcher.runtime.pool.edit.contents import Contents
from matcher.runtime.pool.edit.imports import Loading
from matcher.runtime.pool.edit.replies import read_replies
from matcher.runtime.pool.entries import read_id
from matcher.runtime.pool.pool import Pool, add_contents, backend_of, erase_chats, preview_contents
from matcher.runtime.pool.scope import parse_where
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
    RestoreRequest,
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


async def _where(
    where: Annotated[list[str] | None, Query(description="KEY=VALUE, such as the tenant")] = None,
) -> dict[str, Any]:
    return parse_where(where)


Where = Annotated[dict[str, Any], Depends(_where)]
_OF_A_PATCH = {
    "parameters": [
        {"name": "where", "in": "query", "required": False, "schema": {"type": "array", "items": {"type": "string"}}},
        {"name": "If-Match", "in": "header", "required": False, "schema": {"type": "string"}},
    ]
}


def add_feedback_route(app: FastAPI, service: Service) -> None:
    @app.post("/v1/feedback", tags=["Chats and feedback"])
    async def feedback(body: FeedbackRequest) -> Response:
        """Record that a suggestion was accepted or rejected, or the `text` that was sent instead."""
        return await answer_edit(service, lambda pool: {"id": pool.feedback(**body.arguments())}, body)


def add_pool_routes(app: FastAPI, service: Service) -> None:
    _add_reply_routes(app, service)
    _add_chat_routes(app, service)
    _add_history_routes(app, service)


def _add_reply_routes(app: FastAPI, service: Service) -> None:
    @app.get("/v1/replies", response_model=RepliesPage, tags=["Replies"])
    async def list_replies(
        where: Where,
        search: Annotated[str, Query(max_length=1000)] = "",
        after: Annotated[int, Query(ge=0, lt=2**53)] = 0,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        review: Annotated[bool, Query(description="List the text from feedback that waits for review")] = False,
    ) -> Response:
        """A page of replies, in the order that they were added. `search` looks in all but counterexamples."""
        return await service.reads.run(lambda pool: answer(_page(pool, where, search, after, limit, review)), limit)

    @app.post("/v1/replies", tags=["Replies"])
    async def add_replies(body: AddRequest) -> Response:
        """Add replies, or replace those with the same ids. One that would undo an edit needs `force`."""

        def add(pool: Pool) -> dict[str, Any]:
            checked = read_replies(body.replies)
            skipped = add_contents(pool, Contents(checked), Loading(force=bool(body.force)))
            return {"ids": [reply.id for reply in checked if reply.id in skipped.taken], "skipped": skipped.counts()}

        return await answer_edit(service, add, body)

    @app.get("/v1/replies/{id:matcher_id}", response_model=PoolEntry, tags=["Replies"])
    async def get_reply(id: ReplyId, where: Where, request: Request) -> Response:
        """One stored reply. Its `revision` is also its `ETag`."""
        return _with_etag(await service.reads.run(lambda pool: _entry(pool, _named(id, request), where)))

    @app.patch("/v1/replies/{id:matcher_id}", response_model=PoolEntry, tags=["Replies"], openapi_extra=_OF_A_PATCH)
    async def update_reply(id: ReplyId, body: UpdateRequest, request: Request) -> Response:
        """Replace the fields given, and keep the others. With `If-Match`, 412 if it has changed since that revision."""
        where = parse_where(request.query_params.getlist("where"))
        revision = _read_etag(request.headers.get("if-match", "*"))

        def update(pool: Pool) -> PoolEntry:
            return pool.update(
                _entry(pool, _named(id, request), where).id, where=where, revision=revision, **body.arguments()
            )

        return _with_etag(await service.edits.run(update, size=len(as_json(dict(body)))))

    @app.delete("/v1/replies/{id:matcher_id}", tags=["Replies"])
    async def remove_reply(
        id: ReplyId, where: Where, request: Request, erase: bool = False, if_match: Annotated[str, Header()] = "*"
    ) -> Response:
        """Remove a reply, with its uses and its feedback. With `erase`, a canned one leaves the history too."""
        ids = [read_id(_named(id, request))]

        def remove(pool: Pool) -> dict[str, Any]:
            with backend_of(pool).writing("remove") as writer:
                removed = erasure.remove_replies(writer, ids, where, erase, _read_etag(if_match))
            if not removed:
                raise HTTPException(404, _NO_REPLY)
            return {"removed": 1}

        return await answer_edit(service, remove)

    @app.get("/v1/export", response_class=Response, tags=["Replies"])
    async def export(where: Where, format: Literal["jsonl", "csv"] = "jsonl") -> Response:
        """The pool as a file that `matcher pool add` reads. JSON Lines has all but the history; CSV suits people."""
        content = await service.exports.run(partial(_as_csv if format == "csv" else _as_json_lines, where=where))
        headers = {"Content-Disposition": f'attachment; filename="replies.{format}"'}
        return Response(content, headers=headers, media_type="text/csv" if format == "csv" else "application/x-ndjson")


def _add_chat_routes(app: FastAPI, service: Service) -> None:
    @app.post("/v1/chats", tags=["Chats and feedback"])
    async def add_chats(body: ChatsRequest) -> Response:
        """Mine replies from chats. Customers' details are masked, unless `keep_details` is set."""

        def add(pool: Pool) -> dict[str, Any]:
            options = {
                name: value for name, value in body.arguments().items() if name not in ("keep", "mask", "dry_run")
            }
            contents = Contents(chats=read_chats(options.pop("chats")))
            loading, count = Loading(**options, rules=TeamRules.read(body.keep, body.mask)), len(contents.chats)
            if body.dry_run:
                return {"chats": count, "replies": preview_contents(pool, contents, loading)}
            return {"chats": count, "skipped": add_contents(pool, contents, loading).counts()}

        if body.dry_run:
            return answer(await service.edits.run(add, size=len(as_json(dict(body)))))
        return await answer_edit(service, add, body)

    @app.delete("/v1/chats/{id:matcher_id}", tags=["Chats and feedback"])
    async def remove_chat(id: ChatId, where: Where) -> Response:
        """Erase everything that a chat, feedback or a recording added. `kept` names the canned replies that it used."""

        def erase(pool: Pool) -> dict[str, Any]:
            service.recorder.flush()
            erased = erase_chats(pool, [read_id(id)], where)
            if not erased.found:
                raise HTTPException(404, "the pool has no chat, feedback or recording with this id")
            return {"removed": erased.found, "kept": erased.kept}

        return await answer_edit(service, erase)


def _add_history_routes(app: FastAPI, service: Service) -> None:
    @app.get("/v1/history", tags=["History"])
    async def history(where: Where, limit: Annotated[int, Query(ge=1, le=1000)] = 20) -> Response:
        """The newest revisions, each with its changes."""
        return await service.exports.run(lambda pool: answer({"results": pool.history(where=where, limit=limit)}))

    @app.post("/v1/restore", tags=["History"])
    async def restore(body: RestoreRequest) -> Response:
        """Make the canned replies, their corrections and the calibration what they were at a revision."""
        return await answer_edit(service, lambda pool: {"changed": pool.restore(**body.arguments())}, body)


async def answer_edit(
    service: Service, work: Callable[[Pool], dict[str, Any]], body: BaseModel | None = None
) -> Response:
    """The result of an edit, with the revision that it made."""

    def run(pool: Pool) -> dict[str, Any]:
        return work(pool) | {"revision": backend_of(pool).last_written()}

    return answer(await service.edits.run(run, size=len(as_json(dict(body or {})))))


def _named(id: str, request: Request) -> str:
    """An id may stand in the query instead, since no client leaves ".." in a path."""
    return id or request.query_params.get("id", "")


def _entry(pool: Pool, id: str, where: dict[str, Any]) -> PoolEntry:
    entry = pool.get(id, where=where)
    if entry is None:
        raise HTTPException(404, _NO_REPLY)
    return entry


def _with_etag(entry: PoolEntry) -> Response:
    return answer(entry, headers={"ETag": f'"{entry.revision}"'})


def _read_etag(header: str) -> int | None:
    tag = header.strip().removeprefix("W/").strip('"')  # a proxy that compresses makes a tag weak
    if tag != "*" and not (tag.isdecimal() and len(tag) < 20):
        raise HTTPException(412, "If-Match must be the reply's ETag, or a revision that an answer gave")
    return None if tag == "*" else int(tag)


def _page(pool: Pool, where: dict[str, Any], search: str, after: int, limit: int, review: bool) -> dict[str, Any]:
    with backend_of(pool).reading(where) as lookup:
        total = matches = lookup.count(review)
        if search.strip():
            keys = lookup.search(search, review)
            found, matches = lookup.with_keys([key for key in keys if key > after][: limit + 1]), len(keys)
        else:
            found = lookup.page(after, limit + 1, review)
        facts = {"total": total, "matches": matches, "revision": lookup.revision, "tenant_key": lookup.scope.tenant_key}
        is_whole = lookup.scope.tenant_key and not where
        bound = None if after or search or is_whole else bound_of(lookup, backend_of(pool).matcher.fingerprint)
    keys = list(found)[:limit]
    return {
        "results": [found[key] for key in keys],
        "next": keys[-1] if len(found) > limit else None,
        "bound": bound,
    } | facts


def _as_csv(pool: Pool, where: dict[str, Any]) -> bytes:
    file = io.StringIO(newline="")
    write_csv(_until_abandoned(exports.listed_entries(backend_of(pool).store, where)), file)
    return file.getvalue().encode("utf-8-sig")  # the mark makes Excel read it as UTF-8


def _as_json_lines(pool: Pool, where: dict[str, Any]) -> bytes:
    records = _until_abandoned(exports.export_records(backend_of(pool).store, where))
    return b"".join(f"{json.dumps(record)}\n".encode() for record in records)


def _until_abandoned(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        stop_if_abandoned()
        yield item
