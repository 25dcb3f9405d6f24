"""What a caller or some files give a pool: replies, chats, and the other records of an export."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...checks import describe
from ...errors import InputError
from ...masking import TeamRules
from ...text.chats import Chat
from ...text.messages import read_conversation, read_texts
from ..entries import (
    Calibration,
    ChatRecord,
    Judgement,
    NewReply,
    Source,
    Use,
    read_history,
    read_id,
    read_metadata,
    read_tenant,
)
from ..softmax import read_weights
from ..store import Writer
from .feedback import VERDICTS


class RareUses(NamedTuple):
    """The uses of a reply that too few chats have used for it to be stored."""

    id: str
    history: tuple[Use, ...]


class ErasedMark(NamedTuple):
    mark: str


Exported = RareUses | ChatRecord | Judgement | Calibration | ErasedMark | TeamRules


class Record(NamedTuple):
    value: Exported
    tenant: dict[str, Any] | None = None  # as a filter, if its pool had a tenant key


@dataclass
class Contents:
    replies: list[NewReply] = field(default_factory=list)
    chats: list[Chat] = field(default_factory=list)
    records: list[Record] = field(default_factory=list)
    drafts: list[NewReply] = field(default_factory=list)  # that a file's reader has counted as skipped
    bad_rows: int = 0  # that were skipped

    @property
    def tenant_key(self) -> str | None:
        """That of the pool which they were exported from."""
        tenants = (item.tenant for items in (self.replies, self.records) for item in items)
        return next((key for tenant in tenants for key in tenant or ()), None)

    @property
    def file_source(self) -> Source:
        """A file that began as an export knows what was done in the pool until then, which a team's own does not."""
        return Source.EXPORT if any(reply.was_stored for reply in self.replies) else Source.FILE

    def exported(self, kind: type) -> list[Any]:
        return [record.value for record in self.records if isinstance(record.value, kind)]

    def store_records(self, writer: Writer, calibrations: Sequence[Calibration]) -> None:
        """All but the chats and the calibrations, and then these calibrations. The replies must be stored already."""
        writer.record_uses(dict(self.exported(RareUses)))
        writer.verdicts.record(list({(one.id, one.reply): one for one in self.exported(Judgement)}.values()))
        writer.lookup.erased.add_marks(mark for (mark,) in self.exported(ErasedMark))
        for calibration in calibrations:
            writer.set_calibration(calibration)
        for rules in self.exported(TeamRules):
            writer.set_masking_rules(writer.lookup.masking_rules().joined(rules))


def read_record(record: object) -> Record | None:
    """A record that only an export holds; None for a reply, a chat or anything else.

    Raises `InputError` if the record is damaged.
    """
    if not isinstance(record, Mapping):
        return None
    value = _read_value(record)
    return None if value is None else Record(value, read_tenant(record))


def _read_value(record: Mapping[str, Any]) -> Exported | None:
    keys = record.keys() - {"tenant"}
    if keys >= {"waiting", "history"}:
        return RareUses(read_id(record["waiting"]), read_history(record["history"]))
    if keys == {"chat", "digest", "metadata"}:
        digest = None if record["digest"] is None else read_texts([record["digest"]], "digest")[0]
        return ChatRecord(read_id(record["chat"], "chat"), digest, read_metadata(record["metadata"], "metadata"))
    if keys >= {"feedback", "verdict"}:
        return _read_judgement(record)
    if keys >= {"calibration", "model"}:
        where = read_metadata(record.get("where", {}), "where")
        return Calibration(read_id(record["model"], "model"), where, read_weights(record["calibration"]))
    if keys == {"masking"} and isinstance(record["masking"], Mapping):
        return TeamRules.read(record["masking"].get("keep"), record["masking"].get("mask"))
    return ErasedMark(read_id(record["erased"], "erased")) if keys == {"erased"} else None


def _read_judgement(record: Mapping[str, Any]) -> Judgement:
    if record["verdict"] not in VERDICTS:
        raise InputError(
            f"a feedback's verdict must be one of {', '.join(VERDICTS)}, not {describe(record['verdict'])}"
        )
    return Judgement(
        read_id(record["feedback"], "feedback"),
        None if record.get("chat") is None else read_id(record["chat"], "chat"),
        read_id(record.get("reply"), "reply"),
        record["verdict"],
        read_conversation(record.get("turns")),
        read_metadata(record.get("metadata", {}), "metadata"),
    )
