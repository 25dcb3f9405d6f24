"""Step 1: find the few replies that are worth scoring."""

from . import faq, suggest
from .records import Retrieved
from .request import Request
from .store import Subset, View
from .store.schema import QUESTION
from .suggest.completion import keys_with_prefix


def retrieve(view: View, request: Request) -> Retrieved:
    allowed = _allowed(view, request)
    if allowed.among == []:  # nothing begins with the prefix
        return Retrieved(allowed, None, None)
    by_questions = view.has_examples(QUESTION) and not request.mined_only
    by_history = not view.held_out and not is_faq(view)
    return Retrieved(
        allowed,
        faq.retrieve(view, request, allowed) if by_questions else None,
        suggest.retrieve(view, request, allowed) if by_history else None,
    )


def is_faq(view: View) -> bool:
    """Whether example questions are all that there is to go by."""
    return view.has_examples(QUESTION) and not view.has_uses()


def _allowed(view: View, request: Request) -> Subset:
    """Replies that are excluded still compete, so that leaving out the right one makes no other likely."""
    among = keys_with_prefix(view, request) if request.prefix else None
    if not request.exclude_ids and not request.excluded_digests:
        return Subset(among)
    return Subset(among, view.keys_of(request.exclude_ids, list(request.excluded_digests)))
