"""A correction as a person makes it: a reply, verdicts and examples that are stored, and undone, together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...errors import ConflictError, InputError
from ...text.messages import Turn
from ...text.wording import read_wording
from ..approval import is_draft
from ..entries import NewReply
from ..store import Writer
from . import erasure, feedback, imports, replies
from .contents import Contents


@dataclass(frozen=True)
class Correction:
    """Any part may be absent.

    Attributes:
        where: The filter that the conversation was asked under. Verdicts hold within it, and the rest for its tenant.
        turns: The conversation, which should get the reply with the id `right`, and not `wrong`.
        examples: Messages that become questions of the right reply, and counterexamples of the wrong one.
        reply: One to add, which is then the right one.
        replaces: Whether that may take the place of a stored reply with its id.
        reviewed: The id of the text from feedback that it was written from, which then waits no longer.
    """

    where: Mapping[str, Any] = field(default_factory=dict)
    turns: tuple[Turn, ...] = ()
    right: str | None = None
    wrong: str | None = None
    examples: tuple[str, ...] = ()
    reply: NewReply | None = None
    replaces: bool = False
    reviewed: str | None = None


def teach(whole: Writer, correction: Correction) -> list[str]:
    """Store a correction, and return the ids of its feedback. Raises `InputError` if a reply is gone or in the way."""
    writer = whole.named_in(correction.where)
    tenant = {writer.scope.tenant_key: writer.scope.tenant} if writer.scope.tenant_key else {}
    if correction.reply:
        _add(whole, correction.reply, correction.replaces, tenant)
    if correction.reviewed and writer.lookup.entries([correction.reviewed], for_review=True):
        erasure.remove_replies(whole, [correction.reviewed], tenant)
    ids = []
    for id, is_right in ((correction.wrong, False), (correction.right, True)):
        if id is None:
            continue
        if writer.lookup.entry(id) is None:
            raise ConflictError(f"the reply {id!r} has been deleted meanwhile")
        if correction.turns:
            verdict = feedback.Feedback(correction.turns, id, is_right, None, None, dict(correction.where))
            ids.append(feedback.add(whole, verdict))
        if correction.examples:
            _move_examples(writer, id, correction.examples, is_right, tenant)
    return ids


def _add(whole: Writer, reply: NewReply, replaces: bool, tenant: Mapping[str, str]) -> None:
    if is_draft(reply):
        raise InputError("its metadata says that it is not approved, so it was not saved")
    if not replaces and whole.named_in(tenant).lookup.entry(reply.id):
        raise ConflictError(f"the pool already has a reply with the id {reply.id!r}; choose another")
    if reply.id not in imports.load(whole, Contents([reply]), imports.Loading(tenant, force=True)).taken:
        raise InputError("its metadata names another tenant, so it was not saved")


def _move_examples(writer: Writer, id: str, examples: tuple[str, ...], is_right: bool, tenant: dict[str, str]) -> None:
    """Put them in one of the reply's two lists, and take them out of the other."""
    (entry,) = writer.lookup.entries([id])
    if not entry.questions and (not is_right or writer.lookup.min_chats([id])[id]):
        return  # it is found by its chats, which the verdict adds to
    moved = {read_wording(text).plain for text in examples}
    lists = {"questions": entry.questions, "counterexamples": entry.counterexamples}
    changes = {name: [text for text in texts if read_wording(text).plain not in moved] for name, texts in lists.items()}
    changes["questions" if is_right else "counterexamples"] += examples
    replies.update(writer, id, changes, tenant)
