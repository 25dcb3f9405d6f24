"""Editing the pool while it serves. These handlers wait on the database, so they run in threads."""

from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Response

from matcher.runtime.pool import listing
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.serve.schemas import AddRequest, RepliesPage, answer
from matcher.serve.service import Service


def add_pool_routes(app: FastAPI, service: Service) -> None:
    def editable() -> Pool:
        if not service.has_key:
            raise HTTPException(403, "these routes are off until the server has an API key; set MATCHER_API_KEY")
        return service.required_pool()

    @app.get("/v1/replies", response_model=RepliesPage)
    def list_replies(
        after: Annotated[int, Query(ge=0, lt=2**53)] = 0, limit: Annotated[int, Query(ge=1, le=1000)] = 100
    ) -> Response:
        """A page of replies, in the order that they were added."""
        with backend_of(editable()).store.transaction() as db:
            found = listing.page(db, after, limit + 1)
        keys = list(found)[:limit]
        return answer({"results": [found[key] for key in keys], "next": keys[-1] if len(found) > limit else None})

    @app.post("/v1/replies")
    def add_replies(body: AddRequest) -> Response:
        """Add replies, or replace those with the same ids."""
        replies: Any = body.replies
        return answer({"ids": editable().add(replies)})

    @app.delete("/v1/replies/{id:path}")
    def remove_reply(id: str) -> Response:
        if not editable().remove([id]):
            raise HTTPException(404, "the pool has no reply with this id")
        return answer({"removed": 1})
