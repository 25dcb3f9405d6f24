"""Adding replies, chats and exports to a pool, and giving a pool its tenant key."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ...checks import check_count, check_range, checked_flag, describe
from ...errors import InputError
from ..entries import Calibration, ChatRecord, Judgement, NewReply, Source, canonical, read_id, read_reply
from ..scope import Scope
from ..store import Lookup, Writer
from . import conflicts, exports, mining, replies
from .admission import Skipped, admit
from .contents import Contents, ErasedMark, RareUses, read_record

_MOST_NAMED = 3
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
    if contents.tenant_key and not whole.scope.tenant_key:
        whole = set_tenant_key(whole, contents.tenant_key)
    source = contents.file_source if options.from_file else Source.PROGRAM
    skipped, model = Skipped(), whole.work.engine.manifest.fingerprint
    for tenant, part in admit(whole.lookup, contents, options.where, options.from_file, skipped).items():
        writer = whole.of_tenant(tenant)
        lookup, scope = writer.lookup, whole.scope.narrowed(options.where) if options.where else writer.scope
        edits = conflicts.as_edits(lookup, [*_withdrawn(lookup, part), *_with_review(lookup, part)], scope)
        calibrations = [one for one in part.exported(Calibration) if one.model == model]
        losses = [
            *conflicts.crossed_tenants(edits, scope),
            *conflicts.lost_edits(lookup, edits, source),
            *_replaced_calibrations(lookup, calibrations),
        ]
        conflicts.refuse([f"{tenant}/{loss}" if tenant else loss for loss in losses], options.force)
        stands_for_a_file = options.may_seed and not lookup.has_replies()
        replies.add(writer, [edit.after for edit in edits if edit.after])
        writer.mark_as_given([edit.id for edit in edits], Source.FILE if stands_for_a_file else source)
        mining.restore_chats(writer, part.exported(ChatRecord), options.force)
        _store_records(writer, part, calibrations)
        removed = mining.add_chats(writer, part.chats, options.min_count, options.keep_details, options.force, scope)
        skipped.ids["erased or removed replies"] += removed
    skipped.log()
    return skipped


def set_tenant_key(whole: Writer, key: object) -> Writer:
    """Give each tenant its own copy of what it could see, and begin the history anew. Returns the pool's new writer.

    Raises `InputError` if the pool has another key, or holds anything that would be no tenant's.
    """
    if not isinstance(key, str) or not key.strip():
        raise InputError(f"tenant_key must be the name of a key of the metadata, not {describe(key)}")
    key, lookup = read_id(key, "tenant_key"), whole.lookup
    if whole.scope.tenant_key == key:
        return whole
    if whole.scope.tenant_key is not None:
        raise InputError(f"this pool keeps tenants apart by {whole.scope.tenant_key!r}, and cannot change to {key!r}")
    keyed, everything = Scope(key), list(exports.records_of(lookup))
    tenants = {name for record in everything for name in _tenants_of(keyed, record)}
    parts = {name: list(exports.records_of(lookup.where(keyed.of_tenant(name).where))) for name in sorted(tenants)}
    _check_nothing_is_lost(key, everything, [record for part in parts.values() for record in part])
    stored = lookup.bookkeeping([record["id"] for record in everything if "text" in record])
    whole.work.discard_all()
    whole = whole.set_tenant_key(key)
    for tenant, records in parts.items():
        writer, contents = whole.of_tenant(tenant), Contents()
        for record in records:
            other = read_record(record)
            contents.records += [other] if other else []
            contents.replies += [] if other else [read_reply(record)]
        writer.put([replace(one, metadata=writer.scope.placed(one.metadata) or {}) for one in contents.replies])
        ids = [reply.id for reply in contents.replies]
        for source in Source:
            writer.mark_as_given([id for id in ids if stored[id].given_at(source) >= stored[id].edited], source)
        writer.record_chats(contents.exported(ChatRecord))
        calibrations = sorted(contents.exported(Calibration), key=lambda one: key in one.where)  # its own come last
        _store_records(writer, contents, [replace(one, where=Scope(key, one.where).filter) for one in calibrations])
    whole.work.journal.prune(whole.work.revision)
    return whole


def _store_records(writer: Writer, contents: Contents, calibrations: list[Calibration]) -> None:
    writer.record_uses(dict(contents.exported(RareUses)))
    writer.verdicts.record(list({(one.id, one.reply): one for one in contents.exported(Judgement)}.values()))
    writer.lookup.erased.add_marks(mark for (mark,) in contents.exported(ErasedMark))
    for calibration in calibrations:
        writer.set_calibration(calibration)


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


def _tenants_of(keyed: Scope, record: Mapping[str, Any]) -> list[str]:
    metadata = record.get("metadata", {})
    if keyed.tenant_key not in metadata:
        return []
    what = "the metadata of " + next(_pieces(record))
    return keyed.tenants_in(metadata, what) if "text" in record else [keyed.narrowed(metadata, what).tenant]


def _check_nothing_is_lost(key: str, before: list[exports.Record], after: list[exports.Record]) -> None:
    kept = {piece for record in after for piece in _pieces(record)}
    lost = [piece for record in before for piece in _pieces(record) if piece not in kept]
    if lost:
        more = f", and {len(lost) - _MOST_NAMED:,} more" if lost[_MOST_NAMED:] else ""
        raise InputError(
            f"the pool cannot keep tenants apart by {key!r}, since this would be no tenant's: "
            f"{', '.join(lost[:_MOST_NAMED])}{more}; put that key in its metadata, or remove it"
        )


def _pieces(record: Mapping[str, Any]) -> Iterator[str]:
    """What an export's record holds, in words."""
    if "text" in record:
        yield f"the reply {record['id']!r}"
    elif "feedback" in record:
        yield f"the feedback {record['feedback']!r} on {record['reply']!r}"
    elif "chat" in record:
        yield f"the chat {record['chat']!r}"
    for use in record.get("history", ()):
        yield f"the use of {record.get('id', record.get('waiting'))!r} by {use['chat']!r}"
