"""OpenAI's chat completions: an approved reply if the pool has one, and else the upstream's answer."""

import asyncio
import secrets
import time
from functools import partial
from typing import Any
from urllib.parse import quote

from fastapi import FastAPI, Response
from fastapi import Request as HttpRequest

from matcher.runtime.errors import InputError, OverloadedError, PoolError
from matcher.runtime.pool.conversation import cleaned, latest_turns
from matcher.runtime.pool.pool import Replied, backend_of
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.scope import read_where
from matcher.runtime.pool.store.filters import UnknownKeyError
from matcher.runtime.results import Reply
from matcher.runtime.text.messages import Turn
from matcher.runtime.text.sentences import is_question
from matcher.serve.completion_request import CompletionRequest
from matcher.serve.middleware import hand_over
from matcher.serve.openai_errors import COMPLETIONS, MODELS, OpenAiProblem
from matcher.serve.request_log import note, note_counts
from matcher.serve.responses import answer, as_json
from matcher.serve.service import Service, required
from matcher.serve.upstream import STREAM_HEADERS, Upstream

_MODEL = "matcher"  # and not the one that was asked for, which neither wrote the text nor costs anything
_NO_USAGE = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
_NO_REPLY = "no_reply"
_POOL_SECONDS = 5  # after which a request goes to the upstream, without the pool's answer
_DESCRIPTION: dict[str, Any] = {
    "tags": ["In front of a language model"],
    "responses": {status: {"model": OpenAiProblem} for status in ("4XX", 422, "5XX")},
}


def add_completion_routes(app: FastAPI, service: Service) -> None:
    settings, started = service.settings.upstream, int(time.time())
    upstream = settings and Upstream(settings, service.max_open, service.metrics.count_upstream_failure)

    @app.post(COMPLETIONS, **_DESCRIPTION)
    async def complete(body: CompletionRequest, request: HttpRequest) -> Response:
        """The pool's reply, if one passes its threshold. Otherwise the upstream's answer or, without one, a refusal."""
        id = f"chatcmpl-{secrets.token_hex(12)}"
        replied, reason = await _ask_pool(service, body, request, id)
        source = "pool" if reason is None else "upstream" if upstream else "silence"
        service.metrics.count_answer(COMPLETIONS, source, reason)
        note_counts(body.messages, int(reason is None), source=source)
        headers = {"x-matcher-source": source}
        if reason:
            note(reason=reason)
            headers["x-matcher-reason"] = reason
        if reason and upstream:
            call = upstream.request("/chat/completions", await request.body(), request.headers)
            return hand_over(request, partial(upstream.relay, call, headers))
        return _completion(body, id, replied, reason, headers)

    @app.get(MODELS, **_DESCRIPTION)
    async def models(request: HttpRequest) -> Response:
        """The upstream's models or, without one, the pool as a model."""
        if upstream:
            return hand_over(request, partial(upstream.relay, upstream.request("/models", None, request.headers), {}))
        model = {"id": _MODEL, "object": "model", "created": started, "owned_by": _MODEL}
        return answer({"object": "list", "data": [model]})


async def _ask_pool(
    service: Service, body: CompletionRequest, request: HttpRequest, id: str
) -> tuple[Replied | None, str | None]:
    """What the pool said, and why that is not the answer, if it is not.

    What would have worked without this server goes on working: with an upstream, the pool's troubles are only reasons.
    """
    with service.use() as served:
        pool, has_upstream = required(served.pool), service.settings.upstream is not None
        obstacle, where = body.obstacle(), read_where(body.metadata)
        if obstacle:
            return None, obstacle
        try:
            turns = backend_of(pool).engine.read_turns(body.messages)
        except InputError:
            if has_upstream:
                return None, "unreadable"
            raise
        asked = Request(turns, 1, None, where, canned_only=True, hides_messages=True)
        customer = body.option("safety_identifier") or body.option("user")
        try:
            async with asyncio.timeout(min(_POOL_SECONDS, service.settings.timeout / 2) if has_upstream else None):
                replied = await service.reply(pool, asked, request, id, customer if isinstance(customer, str) else None)
        except (UnknownKeyError, PoolError, OverloadedError, TimeoutError) as error:
            if has_upstream:
                return None, "unknown_metadata" if isinstance(error, UnknownKeyError) else "pool_unavailable"
            raise
        except InputError as error:
            raise InputError(f"the request's metadata is its `where`, and {error}") from None
    if not replied.replies:
        return replied, _NO_REPLY
    # "Yes please" to the model's "Shall I cancel it?" is for the model, if it has tools to act with.
    if has_upstream and body.option("tools") and _continues_a_question(turns, replied.replies[0]):
        return replied, "follow_up"
    return replied, body.obstacle_to(replied.replies[0].text)


def _continues_a_question(turns: tuple[Turn, ...], reply: Reply) -> bool:
    """Whether the assistant has just asked something, and the user's answer is not what decided for the reply."""
    latest = cleaned(latest_turns(turns))
    has_asked = len(turns) > len(latest) and is_question(turns[-len(latest) - 1].text)
    return has_asked and reply.matched_turn not in [turn.text for turn in latest]


def _completion(
    body: CompletionRequest, id: str, replied: Replied | None, reason: str | None, headers: dict[str, str]
) -> Response:
    reply = replied.replies[0] if replied and reason is None else None
    revision = replied.revision if replied else None
    own = {"id": reply and reply.id, "probability": reply and reply.probability, "revision": revision, "reason": reason}
    if reply:
        named = {"reply-id": quote(reply.id), "probability": f"{reply.probability:.4f}", "revision": str(revision)}
        headers |= {f"x-matcher-{name}": value for name, value in named.items()}
    refusal = None if reply else "No approved reply fits this request."
    message = {"role": "assistant", "content": reply and reply.text, "refusal": refusal}
    shared: dict[str, Any] = {"id": id, "created": int(time.time()), "model": _MODEL, "matcher": own}
    if not body.stream:
        choices = [{"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}]
        return answer(shared | {"object": "chat.completion", "choices": choices, "usage": _NO_USAGE}, headers=headers)
    shared |= {"object": "chat.completion.chunk"} | ({"usage": None} if body.wants_usage else {})
    chunks = [
        shared | {"choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}]}
        for delta, finish_reason in ((message, None), ({}, "stop"))
    ]
    chunks += [shared | {"choices": [], "usage": _NO_USAGE}] if body.wants_usage else []
    events = b"".join(b"data: %s\n\n" % data for data in (*map(as_json, chunks), b"[DONE]"))
    return Response(events, headers=headers | STREAM_HEADERS, media_type="text/event-stream")
