"""Adding replies, chats and exports to a pool."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...checks import check_count, check_range, checked_flag
from ..entries import Calibration, ChatRecord, NewReply, Source, canonical
from ..store import Lookup, Writer
from . import chats, conflicts, mining, replies
from .admission import Skipped, admit
from .contents import Contents
from .tenant_key import with_key_of

_MOST_MIN_COUNT = 1_000_000


@dataclass(frozen=True)
class Loading:
    """The options of an add."""

    where: Mapping[str, Any] = field(default_factory=dict)
    from_file: bool = False
    force: bool = False
    min_count: int = 1
    keep_details: bool = False
    may_seed: bool = False  # whether a file may later replace what a program fills an empty pool with

    def __post_init__(self) -> None:
        check_count(self.min_count, "min_count")
        check_range(self.min_count, "min_count", 1, _MOST_MIN_COUNT)
        checked_flag(self.keep_details, "keep_details")
        checked_flag(self.force, "force")


def load(whole: Writer, contents: Contents, options: Loading) -> Skipped:
    """Store the contents, and log what was left out. Of the calibrations, only those of the writer's model are kept.

    Raises `ConflictError` if this would undo someone's work, and is not forced.
    """
    if options.from_file:
        whole.work.note_model()
    whole = with_key_of(whole, contents)
    source = contents.file_source if options.from_file else Source.PROGRAM
    skipped, model = Skipped(), whole.work.engine.manifest.fingerprint
    for tenant, part in admit(whole.lookup, contents, options.where, options.from_file, skipped).items():
        writer = whole.of_tenant(tenant)
        lookup, scope = writer.lookup, whole.scope.narrowed(options.where) if options.where else writer.scope
        edits = conflicts.as_edits(lookup, [*_withdrawn(lookup, part), *_with_review(lookup, part)], scope)
        calibrations = [one for one in part.exported(Calibration) if one.model == model]
        exported_chats = chats.from_export(lookup, part.exported(ChatRecord), scope)
        writer.record_chats([arrival.record for arrival in exported_chats])
        arrivals = chats.arrivals(lookup, part.chats, scope)
        losses = [
            *(arrival.conflict for arrival in exported_chats + arrivals if arrival.conflict),
            *conflicts.crossed_tenants(edits, scope),
            *conflicts.lost_edits(lookup, edits, source),
            *_replaced_calibrations(lookup, calibrations),
        ]
        conflicts.refuse([f"{tenant}/{loss}" if tenant else loss for loss in losses], options.force)
        stands_for_a_file = options.may_seed and not lookup.has_replies()
        replies.add(writer, [edit.after for edit in edits if edit.after])
        writer.mark_as_given([edit.id for edit in edits], Source.FILE if stands_for_a_file else source)
        part.store_records(writer, calibrations)
        removed = mining.add_chats(writer, arrivals, options.min_count, options.keep_details)
        skipped.ids["erased or removed replies"] += removed
    skipped.log()
    return skipped


def _withdrawn(lookup: Lookup, contents: Contents) -> list[NewReply]:
    """The drafts that take back the approval of a stored reply. One with another text is only its next version."""
    texts = lookup.texts([draft.id for draft in contents.drafts])
    return [draft for draft in contents.drafts if texts.get(draft.id) == draft.text]


def _with_review(lookup: Lookup, contents: Contents) -> list[NewReply]:
    """The replies. An older export does not say that text from feedback waits for review, in a pool without chats."""
    has_canned = any(not reply.min_chats for reply in contents.replies)
    if not has_canned or contents.chats or contents.exported(ChatRecord) or lookup.has_chats():
        return contents.replies
    return [
        replace(reply, for_review=True) if reply.min_chats and not any(use.times for use in reply.history) else reply
        for reply in contents.replies
    ]


def _replaced_calibrations(lookup: Lookup, calibrations: list[Calibration]) -> Iterator[str]:
    stored = {one.name: one for one in lookup.calibrations()} if calibrations else {}
    for one in calibrations:
        if canonical(stored.get(one.name, one).weights) != canonical(one.weights):
            yield "the calibration would be replaced by that of the export"
