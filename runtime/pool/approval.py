"""Whether a canned reply may be served, as the tools that teams write them in mark that."""

import re
from collections.abc import Mapping
from typing import Any

from ..text.notes import letters, read_flag
from .entries import NewReply

NOT_APPROVED = "not approved"
# These keys must not be false, and those must not be true.
_APPROVING = ("approved", "published", "active", "enabled", "live", "approval")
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
    *("pending", "awaitingreview", "readyforreview", "donotuse", "tbd", "todo"),
}


def is_draft(reply: NewReply) -> bool:
    """Whether an add skips it. One that a pool has held moves to the next with the rest, and is not given there."""
    return not reply.was_stored and not is_approved(reply.metadata)


def is_approved(metadata: Mapping[str, Any]) -> bool:
    """False for a `status` such as Draft, for `approved=no`, `archived=true` and the like."""
    return not any(_withholds(_name(key), str(value).strip()) for key, value in metadata.items())


def says_approval(key: str) -> bool:
    """Whether this key of the metadata can make a reply unapproved."""
    return _name(key) in (*_APPROVING, *_WITHHOLDING, *_STATUS_KEYS)


def must_be_true(key: str) -> bool:
    return _name(key) in _APPROVING


def _name(key: str) -> str:
    return letters(key).removeprefix("is")


def _withholds(key: str, value: str) -> bool:
    if key in _WITHHOLDING:
        return read_flag(value) is True
    first_word, *_ = re.split(r"\W", value[:100])  # as in "Draft - legal"
    is_withheld = letters(value) in _WITHHOLDING_STATUSES or first_word.lower() in _WITHHOLDING
    if key in _APPROVING:
        return read_flag(value) is False or is_withheld
    return key in _STATUS_KEYS and is_withheld
