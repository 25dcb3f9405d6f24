"""Adding replies, chats and exports to a pool."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ...checks import check_count, check_range, checked_flag
from ...masking import NO_RULES, TeamRules
from ..entries import Calibration, ChatRecord, NewReply, Source, canonical
from ..store import Lookup, Writer
from . import chats, conflicts, exports, mining, replies
from .admission import Skipped, admit
from .contents import Contents
from .tenant_key import with_key_of

MIN_COUNT = 2  # what one chat alone said is often true of that customer alone
_MOST_MIN_COUNT = 1_000_000


@dataclass(frozen=True)
class Loading:
    """The options of an add."""

    where: Mapping[str, Any] = field(default_factory=dict)
    from_file: bool = False
    force: bool = False
    min_count: int = MIN_COUNT
    keep_details: bool = False
    rules: TeamRules = NO_RULES  # which join those that each tenant of the contents has
    may_seed: bool = False  # whether a file may later replace what a program fills an empty pool with
    previewed_at: int | None = None  # a revision; the add is refused if it would replace what was edited after it

    def __post_init__(self) -> None:
        check_count(self.min_count, "min_count")
        check_range(self.min_count, "min_count", 1, _MOST_MIN_COUNT)
        checked_flag(self.keep_details, "keep_details")
        checked_flag(self.force, "force")


class Plan(NamedTuple):
    """What an add would do for one tenant."""

    writer: Writer
    part: Contents
    edits: list[conflicts.Edit]
    arrivals: list[chats.Arrival]
    calibrations: list[Calibration]
    losses: list[str]  # of someone's work


def load(whole: Writer, contents: Contents, options: Loading) -> Skipped:
    """Store the contents, and log what was left out. Of the calibrations, only those of the writer's model are kept.

    Raises `ConflictError` if this would undo someone's work, and is not forced.
    """
    if options.from_file:
        whole.work.note_model()
    skipped, source = Skipped(), _source(contents, options)
    for writer, part, edits, arrivals, calibrations, losses in plans(whole, contents, options, skipped):
        for replaced in (edit.before for edit in edits if edit.before and edit.fields):
            conflicts.check_not_stale(replaced, options.previewed_at, whole.work.revision)
        conflicts.refuse(losses, options.force)
        stands_for_a_file = options.may_seed and not writer.lookup.has_replies()
        replies.add(writer, [edit.after for edit in edits if edit.after])
        writer.mark_as_given([edit.id for edit in edits], Source.FILE if stands_for_a_file else source)
        part.store_records(writer, calibrations)
        if options.rules:
            writer.set_masking_rules(writer.lookup.masking_rules().joined(options.rules))
        removed = mining.add_chats(writer, arrivals, options.min_count, options.keep_details)
        skipped.ids["erased or removed replies"] += removed
    skipped.log()
    return skipped


def plans(whole: Writer, contents: Contents, options: Loading, skipped: Skipped) -> Iterator[Plan]:
    """One for each tenant. It writes an export's tenant key and its records of chats, but embeds nothing."""
    whole, model = with_key_of(whole, contents), whole.work.engine.manifest.fingerprint
    parts = admit(whole.lookup, contents, options.where, options.from_file, skipped)
    source = _source(contents, options)
    if options.rules and not parts:
        parts = {whole.scope.narrowed(options.where).tenant: Contents()}
    for tenant, part in parts.items():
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
        yield Plan(
            writer, part, edits, arrivals, calibrations, [f"{tenant}/{one}" if tenant else one for one in losses]
        )


def preview(whole: Writer, contents: Contents, options: Loading) -> list[dict[str, Any]]:
    """Store the contents, and list each reply that is then new, changed or gone, with the messages that are new."""
    before = dict(_stored_replies(whole.lookup))
    load(whole, contents, options)
    whole.work.finish()
    after, changes = dict(_stored_replies(Lookup(whole.work.db))), []  # an export may have brought a tenant key
    for name, reply in after.items():
        if reply != before.get(name):
            known = set(before[name]["answered"]) if name in before else set()
            changes.append(reply | {"answered": [text for text in reply["answered"] if text not in known]})
    ids = {id for _, id in after}
    gone = [reply for (tenant, id), reply in before.items() if (tenant, id) not in after and (tenant or id not in ids)]
    return changes + [reply | {"chats": 0, "answered": [], "removed": True} for reply in gone]


def _source(contents: Contents, options: Loading) -> Source:
    return contents.file_source if options.from_file else Source.PROGRAM


def _stored_replies(whole: Lookup) -> Iterator[tuple[tuple[str, str], dict[str, Any]]]:
    for lookup in whole.parts():
        tenant = {"tenant": lookup.scope.tenant} if lookup.scope.tenant else {}
        for record in exports.reply_records(lookup):
            answered = dict.fromkeys(text for use in record["history"] for text in use["answered"])
            shown = {name: record[name] for name in ("id", "text", "questions")} | tenant
            yield (
                (lookup.scope.tenant, record["id"]),
                shown | {"chats": len(record["history"]), "answered": [*answered]},
            )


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
