"""Giving a pool its tenant key."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ...checks import describe
from ...errors import InputError
from ..entries import Calibration, ChatRecord, Source, read_id, read_reply
from ..scope import Scope
from ..store import Writer
from ..store.recordings import Recording, Recordings
from . import exports
from .contents import Contents, read_record

_MOST_NAMED = 3


def with_key_of(whole: Writer, contents: Contents) -> Writer:
    """A pool without a tenant key takes that of an export."""
    return set_tenant_key(whole, contents.tenant_key) if contents.tenant_key and not whole.scope.tenant_key else whole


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
    Recordings(lookup).move_to_tenants(partial(_tenant_of_recording, keyed))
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
        contents.store_records(writer, [replace(one, where=Scope(key, one.where).filter) for one in calibrations])
    whole.work.journal.prune(whole.work.revision)
    return whole


def _tenants_of(keyed: Scope, record: Mapping[str, Any]) -> list[str]:
    metadata = record.get("metadata", {})
    if keyed.tenant_key not in metadata:
        return []
    what = "the metadata of " + next(_pieces(record))
    return keyed.tenants_in(metadata, what) if "text" in record else [keyed.narrowed(metadata, what).tenant]


def _tenant_of_recording(keyed: Scope, recording: Recording) -> str | None:
    try:
        return keyed.narrowed(recording.where).tenant
    except InputError:
        return None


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
