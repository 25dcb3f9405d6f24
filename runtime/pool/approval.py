"""Whether a canned reply may be served, as the tools that teams write them in mark that."""

from collections.abc import Mapping
from typing import Any

from ..text.notes import letters, read_flag
from .entries import NewReply

NOT_APPROVED = "not approved"
# These keys must not be false, and those must not be true.
_APPROVING = ("approved", "published", "active", "enabled", "live")
_WITHHOLDING = (
    *("draft", "archived", "deprecated", "retired", "obsolete", "outdated", "expired", "deleted", "trashed"),
    *("disabled", "inactive", "unpublished", "unapproved", "contextonly"),
)
_STATUS_KEYS = {
    subject + name
    for subject in ("", "approval", "review", "publish", "publication", "publishing", "workflow", "article", "reply")
    for name in ("status", "state")
}
_WITHHOLDING_STATUSES = {
    *_WITHHOLDING,
    *(
        "archive",
        "trash",
        "rejected",
        "withdrawn",
        "superseded",
        "notapproved",
        "notpublished",
        "workinprogress",
        "wip",
    ),
    *("review", "inreview", "underreview", "needsreview", "pendingreview", "pendingapproval", "awaitingapproval"),
    *("pending", "awaitingreview", "readyforreview"),
}


def is_draft(reply: NewReply) -> bool:
    """Whether an add skips it. One that a pool has held moves to the next with the rest, and is not given there."""
    return not reply.was_stored and not is_approved(reply.metadata)


def is_approved(metadata: Mapping[str, Any]) -> bool:
    """False for a `status` such as Draft, for `approved=no`, `archived=true` and the like."""
    return not any(_withholds(letters(key), str(value).strip()) for key, value in metadata.items())


def _withholds(key: str, value: str) -> bool:
    key = key.removeprefix("is")
    if key in _WITHHOLDING:
        return read_flag(value) is True
    if key in _APPROVING or key == "approval":
        return read_flag(value) is False or letters(value) in _WITHHOLDING_STATUSES
    return key in _STATUS_KEYS and letters(value) in _WITHHOLDING_STATUSES
