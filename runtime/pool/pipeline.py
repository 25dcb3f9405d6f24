"""From a request to its replies, in four steps. Each reads the same view, and returns a record of `records.py`."""

from ..results import Reply
from .corrections import correct
from .records import Selected
from .request import Request
from .retrieval import retrieve
from .scoring import score
from .selection import select
from .store import View
from .suggest.completion import Typed, join


def run_steps(view: View, request: Request) -> Selected:
    retrieved = retrieve(view, request)
    scored = score(view, retrieved)
    corrected = correct(view, request, scored)
    return select(view, request, corrected)


def reply(view: View, request: Request) -> list[Reply]:
    """If too few replies begin with what an agent has typed, the steps run again for its unfinished clause."""
    view.engine.language.look_at_request(view.engine.tokenizer, request.turns, ())
    replies = run_steps(view, request).replies
    typed = Typed.read(request.typed) if len(replies) < request.top_k else None
    if typed is None or not view.has_uses():
        return replies
    return join(replies, typed, run_steps(view, typed.request(request)).replies, request)
