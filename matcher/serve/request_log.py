"""The log line of each request. It holds counts and ids, and no text."""

import logging
import random
import re
from contextvars import ContextVar

logger = logging.getLogger("matcher.requests")

_REQUEST_ID = re.compile(rb"[!-~]{1,200}")
_TRACE_PARENT = re.compile(rb"[0-9a-f]{2}-([0-9a-f]{32})-[0-9a-f]{16}-")  # W3C Trace Context

_current: ContextVar[dict[str, object]] = ContextVar("request_line")


class RequestLine:
    """Within its block, `note` adds to it."""

    def __init__(self, headers: dict[bytes, bytes], route: str, fingerprint: str) -> None:
        given = headers.get(b"x-request-id", b"")
        self.request_id = given if _REQUEST_ID.fullmatch(given) else b"%016x" % random.getrandbits(64)
        self._fields: dict[str, object] = {"request_id": self.request_id.decode(), "route": route}
        parent = _TRACE_PARENT.match(headers.get(b"traceparent", b""))
        if parent:
            self._fields["trace_id"] = parent[1].decode()
        self._fields["fingerprint"] = fingerprint

    def __enter__(self) -> None:
        self._token = _current.set(self._fields)

    def __exit__(self, *error: object) -> None:
        _current.reset(self._token)

    def write(self, level: int, status: int, seconds: float) -> None:
        """The fields are in the message too, since a backend's own formatter prints nothing else."""
        if logger.isEnabledFor(level):
            fields = self._fields | {"status": status, "ms": round(1000 * seconds, 2)}
            text = " ".join(f"{name}={value}" for name, value in fields.items())
            logger.log(level, "request %s", text, extra={"fields": fields | {"message": "request"}})


def note(**fields: object) -> None:
    """Add to the line of the request that is being served."""
    _current.get({}).update(fields)


def note_counts(messages: object, results: int, **others: object) -> None:
    note(messages=len(messages) if isinstance(messages, list) else 1, results=results, **others)
