"""What files hold for a pool, an export's records among it, and how it is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...checks import describe
from ...errors import InputError
from ...text.chats import Chat
from ...text.messages import read_conversation
from ..entries import ChatRecord, Judgement, NewReply, Use, read_history, read_id, read_metadata
from ..softmax import read_weights
from ..store import Writer
from . import mining, replies
from .feedback import VERDICTS


@dataclass
class Contents:
    """All that some files hold for a pool."""

    replies: dict[str, NewReply] = field(default_factory=dict)
    chats: list[Chat] = field(default_factory=list)
    bad_rows: int = 0  # that were skipped
    # The rest comes only from exports.
    waiting: dict[str, tuple[Use, ...]] = field(default_factory=dict)  # uses of replies that are not stored
    chat_records: dict[str, ChatRecord] = field(default_factory=dict)
    feedback: dict[tuple[str, str], Judgement] = field(default_factory=dict)
    calibrations: dict[str, Any] = field(default_factory=dict)

    def read_record(self, record: object) -> bool:
        """Take a record that only an export holds. Returns False for a reply, a chat or anything else.

        Raises `InputError` if the record is damaged.
        """
        if not isinstance(record, Mapping):
            return False
        if "waiting" in record and "history" in record:
            self.waiting[read_id(record["waiting"])] = read_history(record["history"])
        elif record.keys() == {"chat", "digest", "metadata"}:
            digest = None if record["digest"] is None else read_id(record["digest"], "digest")
            chat = ChatRecord(read_id(record["chat"], "chat"), digest, read_metadata(record["metadata"], "metadata"))
            self.chat_records[chat.id] = chat
        elif "feedback" in record and "verdict" in record:
            judgement = _read_judgement(record)
            self.feedback[judgement.id, judgement.reply] = judgement
        elif "calibration" in record and "model" in record:
            self.calibrations[read_id(record["model"], "model")] = read_weights(record["calibration"])
        else:
            return False
        return True


def load(writer: Writer, contents: Contents, min_count: int = 1, keep_details: bool = False) -> None:
    """Store the contents. Of the calibrations, only that of the writer's model is kept."""
    writer.note_model()
    replies.add(writer, list(contents.replies.values()))
    writer.record_uses(contents.waiting)
    writer.record_chats(list(contents.chat_records.values()))
    writer.record_feedback(list(contents.feedback.values()))
    mining.add_chats(writer, mining.read_chats(contents.chats), min_count, keep_details)
    if calibration := contents.calibrations.get(writer.engine.manifest.fingerprint):
        writer.set_calibration(calibration)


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
