"""Requests at the server's default limits, and a client that sends them without pause."""

import json
import random
import string
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import httpx

from tests.chats import sentences

KEY = "key"
_HEADERS = {"Authorization": f"Bearer {KEY}"}
_SMALL = {
    "/v1/rank": {"messages": "when do you open", "candidates": ["At nine.", "Goodbye."]},
    "/v1/rerank": {"query": "when do you open", "documents": ["At nine.", "Goodbye."]},
    "/v1/reply": {"messages": "when do you open"},
    "/v1/explain": {"messages": "when do you open", "candidate": "At nine."},
    "/v1/replies": {"replies": ["At nine."]},
    "/v1/chats": {"chats": [["when do you open", "At nine."]]},
    "/v1/feedback": {"messages": "when do you open", "text": "At nine."},
}
_http = httpx.Client(headers=_HEADERS, timeout=60)


def at_the_limits():
    """By name, a route and a body. Each "####" of a body is new in each request, so that no cache spares the server."""
    prose = "####" + (" ".join(sentences(500)) * 20)[:99_996]
    word = "####" + "".join(random.Random(0).choices(string.ascii_lowercase, k=99_996))
    ligatures = "####" + "\ufdfa" * 99_996  # each is 18 characters once it is normalised

    def numbered(text, copies):
        return [f"{number:03}{text[: len(text) - 3]}" for number in range(copies)]

    requests = {
        "1,000 candidates": (
            "/v1/rank",
            {"messages": numbered(prose[:300], 10), "candidates": numbered(prose[:50], 1000)},
        ),
        "1,000 long candidates": ("/v1/rank", {"messages": "hi", "candidates": numbered(prose[:1880], 1000)}),
        "longest candidates": ("/v1/rank", {"messages": "hi", "candidates": numbered(prose, 10) + numbered(word, 10)}),
        "most messages": ("/v1/rank", {"messages": ["a"] * 520_000, "candidates": ["####"]}),
        "longest query": ("/v1/rerank", {"query": "user:a\n" * 260_000, "documents": ["####"]}),
        "longest explanation": ("/v1/explain", {"messages": numbered(prose, 10), "candidate": ligatures}),
        "longest messages to a pool": ("/v1/reply", {"messages": numbered(ligatures, 6), "top_k": 1000}),
        "most messages to a pool": ("/v1/reply", {"messages": ["a"] * 520_000, "exclude_sent": True}),
        "most exclusions": ("/v1/reply", {"messages": "####", "exclude_ids": list(map(str, range(200_000)))}),
        "largest filter": (
            "/v1/reply",
            {"messages": "####", "where": {str(key): list(range(500)) for key in range(32)}},
        ),
        "longest replies": ("/v1/replies", {"replies": [{"id": t[:3], "text": t} for t in numbered(ligatures, 6)]}),
        "longest chat": ("/v1/chats", {"chats": [{"id": "long", "messages": numbered(prose, 18)}]}),
        "longest feedback": ("/v1/feedback", {"messages": numbered(ligatures, 5), "text": word}),
    }
    return {
        name: (route, json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode())
        for name, (route, body) in requests.items()
    }


def small_request(server, route):
    return _http.post(server.url + route, json=_SMALL[route])


@contextmanager
def hogging(server, route, body, connections):
    """Send the body again and again on each connection, at least once. Yields the growing list of statuses."""
    stop, statuses, serials = threading.Event(), [], count()

    def hog():
        while True:
            content = body.replace(b"####", b"%04d" % (next(serials) % 10_000))
            try:
                statuses.append(_http.post(server.url + route, content=content).status_code)
            except httpx.TransportError as error:
                statuses.append(type(error).__name__)
            if stop.is_set():
                return

    with ThreadPoolExecutor(connections) as threads:
        hogs = [threads.submit(hog) for _ in range(connections)]
        try:
            yield statuses
        finally:
            stop.set()
    for finished in hogs:
        finished.result()
