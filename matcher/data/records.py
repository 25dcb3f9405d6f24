"""What a data file holds, and how JSON says it: chats, groups of candidates, labelled conversations and replies."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from matcher.data.cells import cell_text, exact_id
from matcher.data.columns import COLUMN_NAMES, column_name
from matcher.data.layout import Layout
from matcher.data.speakers import SKIP, Speakers
from matcher.data.tally import Tally
from matcher.runtime.checks import as_list, describe
from matcher.runtime.errors import InputError
from matcher.runtime.pool.entries import NewReply, read_id, read_reply
from matcher.runtime.pool.importing import Contents
from matcher.runtime.results import PoolEntry
from matcher.runtime.text.chats import Chat, read_chat
from matcher.runtime.text.messages import ASSISTANT, USER, Turn, read_conversation, read_texts
from matcher.runtime.text.notes import is_private


@dataclass(frozen=True)
class Group:
    """One context with its candidates. A label is 1 for a right reply and 0 for a wrong one."""

    turns: tuple[Turn, ...]
    candidates: tuple[str, ...]
    labels: tuple[int, ...] | None = None

    @property
    def messages(self) -> list[dict[str, str]] | list[str]:
        """The context as `Matcher` takes it. An empty turn survives only as a plain string."""
        if all(turn.text.strip() for turn in self.turns):
            return [turn.as_dict() for turn in self.turns]
        return [turn.text for turn in self.turns]

    def required_labels(self) -> tuple[int, ...]:
        if self.labels is None:
            raise InputError('a group has "candidates" but no "labels"; add 1 for each right reply and 0 for the rest')
        return self.labels


@dataclass(frozen=True)
class Labelled:
    """A conversation with the id of the stored reply that is right for it, or None where no reply fits."""

    turns: tuple[Turn, ...]
    reply: str | None


@dataclass(frozen=True)
class ExportRecord:
    """A line of a pool's export that is no reply. The pool knows how to read it."""

    value: Mapping[str, Any]


Record = Chat | Group
Item = Chat | Group | Labelled | NewReply | ExportRecord
# ShareGPT's files and their kin have other names for a chat's messages.
MESSAGE_KEYS = ("messages", "conversations", "conversation")
_REPLY_KEYS = {"id", "text", "questions", "counterexamples", "blanks", "metadata", "count", "min_chats"}
_ROLE_NAMES = {USER: "user", ASSISTANT: "assistant", SKIP: "system"}


def is_for_pool(wanted: tuple[type, ...]) -> bool:
    """Whether a file is read to fill a pool. Only then is a bare text a reply."""
    return ExportRecord in wanted


def is_message(value: object) -> bool:
    """Whether a JSON value is one message of a chat."""
    return isinstance(value, Mapping) and ("role" in value or {"from", "value"} <= value.keys())


def is_record(value: Mapping[str, Any]) -> bool:
    """Whether a JSON object is an item by itself, and not one row of a table."""
    is_reply = "text" in value and (value.keys() <= _REPLY_KEYS or "history" in value)
    return is_reply or "candidates" in value or "verdict" in value or _messages_key(value) is not None


def read_items(
    values: Iterable[tuple[str, Any]], wanted: tuple[type, ...], layout: Layout, tally: Tally
) -> Iterator[Item]:
    """The items that JSON values stand for. Internal notes are left out.

    Args:
        values: Each value after its place.
        wanted: The kinds of item that the caller takes.
        layout: What the user says about the data.
        tally: Counts the values, and takes the errors of bad ones.
    """
    speakers = Speakers(layout)
    for place, value in values:
        with tally.row(place):
            # The type of a whole chat is "private" where it has just two people in it.
            if (
                isinstance(value, Mapping)
                and "candidates" not in value
                and is_private({**value, "type": None, "status": None})
            ):
                tally.skipped["private"] += 1
            else:
                yield _read_item(_with_usual_names(value, speakers, tally), wanted)


def read_record(value: Any) -> Record:
    """A chat or a group, from its JSON value. Raises `InputError` if it is neither."""
    if isinstance(value, Chat | Group):
        return value
    if not isinstance(value, Mapping) or "candidates" not in value:
        return read_chat(value)
    if "messages" not in value:
        raise InputError('a group needs the key "messages" beside "candidates"')
    turns, candidates = read_conversation(value["messages"]), read_texts(value["candidates"], "candidates")
    if value.get("labels") is None:
        return Group(turns, candidates)
    labels = tuple(map(read_label, as_list(value["labels"], "labels", "0s and 1s")))
    if len(labels) != len(candidates):
        raise InputError(f"there are {len(candidates)} candidates but {len(labels)} labels; give one label for each")
    return Group(turns, candidates, labels)


def _read_item(value: Any, wanted: tuple[type, ...]) -> Item:
    if isinstance(value, Labelled):
        return value
    if isinstance(value, NewReply | PoolEntry) or (isinstance(value, str) and is_for_pool(wanted)):
        return read_reply(value)
    if not isinstance(value, Mapping) or "candidates" in value:
        return read_record(value)
    if Labelled in wanted and "reply" in value:
        turns = read_conversation(value.get("messages", value.get("question")))
        return Labelled(turns, None if value["reply"] in (None, "") else read_id(value["reply"], "reply"))
    if "messages" in value:
        return read_chat(value)
    if Contents().read_record(value):
        return ExportRecord(value)
    return read_reply(value) if "text" in value or is_for_pool(wanted) else read_chat(value)


def _messages_key(value: Mapping[str, Any]) -> str | None:
    if "messages" in value:
        return "messages"
    return next((key for key in MESSAGE_KEYS if isinstance(value.get(key), list)), None)


def _with_usual_names(value: Any, speakers: Speakers, tally: Tally) -> Any:
    """A record with the keys "messages" and "id", and its messages with "role" and "content"."""
    if isinstance(value, list):
        return _usual_messages(value, speakers, tally)
    if not isinstance(value, Mapping) or (key := _messages_key(value)) is None:
        return value
    record = {**value, "messages": _usual_messages(value[key], speakers, tally)}
    if record.get("id") is None:
        ids = {column_name(str(name)): inner for name, inner in value.items() if isinstance(inner, str | int | float)}
        record["id"] = next((ids[name] for name in COLUMN_NAMES["conversation"] if name in ids), None)
    if isinstance(record["id"], float):  # as a data frame writes whole numbers
        record["id"] = exact_id(cell_text(record["id"]), "id") or None
    return record


def _usual_messages(messages: Any, speakers: Speakers, tally: Tally) -> Any:
    if not isinstance(messages, list):
        return messages
    usual = []
    for message in messages:
        if isinstance(message, dict) and (len(message) > 2 or message.get("role") not in ("user", "assistant")):
            if is_private(message):
                tally.left_out["private message"] += 1
                continue
            if "role" not in message and is_message(message):
                message = {"role": _ROLE_NAMES[speakers.role(str(message["from"]))], "content": message["value"]}
            elif isinstance(role := message.get("role"), str) and (role in speakers or "*" in speakers):
                message = message | {"role": _ROLE_NAMES[speakers.role(role)]}
        usual.append(message)
    return usual


_LABEL = re.compile(r"[01]([.,]0+)?(e\+00)?|true|false")


def is_label(value: object) -> bool:
    return bool(_LABEL.fullmatch(str(value).strip().lower()))


def read_label(value: object) -> int:
    if not is_label(value):
        raise InputError(f"a label must be 0 or 1, not {describe(value)}")
    return int(str(value).strip()[0] in "1tT")
