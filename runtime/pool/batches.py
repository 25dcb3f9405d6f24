"""Requests that wait at the same time share a view, and one run of the encoder for their last messages."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ..errors import MatcherError
from ..results import Reply
from . import faq, pipeline
from .backend import PoolBackend
from .bound import own_threshold
from .entries import canonical
from .request import Request
from .store import View

BATCH = 32  # requests at most. Each waits for the others, so more would only lengthen the wait.


class Replied(NamedTuple):
    replies: list[Reply]
    threshold: float  # that a canned reply had to reach
    revision: int


def reply_in(view: View, request: Request) -> Replied:
    return Replied(pipeline.reply(view, request), request.threshold(own_threshold(view)), view.seen_revision)


def reply_to_batch(backend: PoolBackend, requests: Sequence[Request]) -> list[Replied | MatcherError]:
    """If a view cannot be opened, its requests get that error. After any other, the queue runs each alone."""
    by_filter = defaultdict(list)
    for place, request in enumerate(requests):
        by_filter[canonical(request.where) if request.where else ""].append(place)
    results: dict[int, Replied | MatcherError] = {}
    for places in by_filter.values():
        with ExitStack() as stack:
            try:
                view = stack.enter_context(backend.viewing(requests[places[0]].where))
            except MatcherError as error:
                results |= dict.fromkeys(places, error)
                continue
            if len(places) > 1:
                faq.match_ahead(view, [requests[place].turns[-1] for place in places])
            results |= {place: reply_in(view, requests[place]) for place in places}
    return [results[place] for place in range(len(requests))]
