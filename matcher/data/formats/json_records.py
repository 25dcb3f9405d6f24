"""JSON values as items: from a JSON or Parquet file, or given in memory."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from matcher.data.fields.cells import cell_text, exact_id
from matcher.data.fields.columns import COLUMN_NAMES, by_name, column_name
from matcher.data.fields.speakers import NOTE, SKIP, Speakers
from matcher.data.fields.transcripts import ADVICE, is_transcript
from matcher.data.files.tally import Tally
from matcher.data.layout import Layout
from matcher.data.products import help_desks
from matcher.data.records import Conversation, ExportRecord, Group, Item, Labelled, Record, is_for_pool, read_label
from matcher.runtime.checks import as_list, describe
from matcher.runtime.errors import InputError
from matcher.runtime.pool.bound import Drawn
from matcher.runtime.pool.edit import contents
from matcher.runtime.pool.entries import NewReply, read_id, read_metadata, read_reply
from matcher.runtime.results import PoolEntry
from matcher.runtime.text.chats import Chat, read_chat
from matcher.runtime.text.messages import ASSISTANT, USER, read_conversation, read_texts
from matcher.runtime.text.notes import is_private, marks_private

# ShareGPT's files and similar ones have other names for a chat's messages.
MESSAGE_KEYS = ("messages", "conversations", "conversation", "turns", "dialog", "dialogue", "transcript", "steps")
_REPLY_KEYS = {"id", "text", "questions", "counterexamples", "blanks", "metadata", "count", "min_chats", "revision"}
_STANDARD_KEYS, _STANDARD_ROLES = {"role", "content"}, ("user", "assistant")
_ROLE_NAMES = {USER: "user", ASSISTANT: "assistant", SKIP: "system"}


def is_message(value: object) -> bool:
    """Whether a JSON value is one message of a chat."""
    if not isinstance(value, Mapping):
        return False
    is_typed = "lc" in value or value.get("type") in ("human", "ai", "system", "user_input")  # LangChain's or Gemini's
    return is_typed or "role" in value or "speaker" in value or {"from", "value"} <= value.keys()


def is_record(value: Mapping[str, Any]) -> bool:
    """Whether a JSON object is an item by itself, and not one row of a table."""
    is_reply = "text" in value and (value.keys() <= _REPLY_KEYS or "history" in value)
    is_chat = _messages_key(value) is not None or help_desks.help_desk_of(value) is not None
    return is_reply or is_chat or "candidates" in value or "verdict" in value


def read_items(
    values: Iterable[tuple[str, Any]], wanted: tuple[type, ...], layout: Layout, tally: Tally
) -> Iterator[Item]:
    """The items that JSON values stand for. Internal notes are left out.

    Args:
        values: Each value after its place.
        wanted: The kinds of item that the caller takes.
        layout: The user's options for reading the data.
        tally: Counts the values, and takes the errors of bad ones.
    """
    names = _MessageNames(layout)
    for place, value in values:
        with tally.row(place):
            # The type of a whole chat is "private" where it has just two people in it.
            is_whole = isinstance(value, Mapping) and "candidates" not in value
            if is_whole and is_private({**value, "type": None, "status": None, "channel": None}):
                tally.skipped["private"] += 1
                continue
            desk = help_desks.help_desk_of(value)
            if desk:
                tally.form, value = f"{desk.name}'s tickets", help_desks.as_chat(desk, value)
            record = _normalize_record(value, names, tally)
            item = _with_tenant(_read_item(record, wanted), record, layout)
            if Conversation in wanted and isinstance(item, Conversation):
                item = replace(item, id=record.get("id") if isinstance(record, Mapping) else None, place=place)
            messages = record.get("messages") if isinstance(record, Mapping) else record
            if isinstance(item, Chat) and isinstance(messages, list) and len(messages) > len(item.turns):
                tally.left_out["system, tool or empty message"] += len(messages) - len(item.turns)
            yield item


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
    if Conversation in wanted and not (isinstance(value, Mapping) and "candidates" in value):
        if isinstance(value, Mapping) and "messages" not in value:
            raise InputError(f'a conversation needs the key "messages"; this one has {describe(list(value))}')
        return Conversation(read_conversation(value["messages"] if isinstance(value, Mapping) else value))
    if not isinstance(value, Mapping) or "candidates" in value:
        return read_record(value)
    if Labelled in wanted and "reply" in value:
        turns = read_conversation(value.get("messages", value.get("question")))
        reply = None if value["reply"] in (None, "") else read_id(value["reply"], "reply")
        return Labelled(turns, reply, drawn=Drawn.read(value))
    if "messages" in value:
        return read_chat(value)
    if contents.read_record(value):
        return ExportRecord(value)
    if value.keys() <= {"id", "text"} and is_transcript(str(value.get("text")).splitlines()):
        raise InputError(f"this text looks like a chat's transcript, and not like a reply; {ADVICE}")
    if "text" not in value and is_for_pool(wanted):
        keys = ", ".join(map(str, value))[:100]
        raise InputError(
            f"an object with the keys {keys} is in no known layout; what is read is a reply with "
            '"text", a chat with "messages", flat rows, "intents", FAQPage data, and tickets of Freshdesk, Zendesk, '
            "Intercom and Chatwoot with their messages"
        )
    return read_reply(value) if "text" in value else read_chat(value)


def _with_tenant(item: Item, record: Any, layout: Layout) -> Item:
    """A conversation may name its tenant in its metadata, or beside it."""
    if not layout.tenant_keys or not isinstance(item, Chat | Labelled) or not isinstance(record, Mapping):
        return item
    named = {key: value for title, value in record.items() if (key := layout.tenant_key_of(str(title)))}
    return replace(item, metadata=named | read_metadata(record.get("metadata") or {}, "metadata"))


def _messages_key(value: Mapping[str, Any]) -> str | None:
    if "messages" in value:
        return "messages"
    if "verdict" in value:  # feedback, in a pool's export
        return None
    return next((key for key in MESSAGE_KEYS if isinstance(value.get(key), list)), None)


class _MessageNames:
    """A message's keys and speakers may have the names that a table's columns and speakers have."""

    def __init__(self, layout: Layout) -> None:
        self._speakers = Speakers(layout)
        given = {kind: [column_name(title)] for kind, title in layout.columns.items() if title}
        self._speaker_keys = (*given.get("speaker", ()), *COLUMN_NAMES["speaker"])
        self._text_keys = (*given.get("text", ()), *COLUMN_NAMES["text"], "value")
        self._private_keys = given.get("private", ())

    def normalize(self, message: dict[Any, Any]) -> dict[Any, Any] | None:
        """The message with a "role" and a "content" as far as it has those, or None for an internal note."""
        fields = by_name(message)
        if is_private(message) or any(marks_private(key, fields.get(key)) for key in self._private_keys):
            return None
        key = next((key for key in self._speaker_keys if fields.get(key) is not None), None)
        if key is None:
            return message
        speaker = fields[key]
        if isinstance(speaker, dict):  # {"author": {"type": "admin"}}
            speaker = speaker.get("role") or speaker.get("type") or speaker.get("name")
        role = self._speakers.role(cell_text(speaker), key)
        if role == NOTE:
            return None
        texts = [fields[key] for key in self._text_keys if key in fields]
        if texts and message.keys().isdisjoint(("content", "parts", "blocks")):
            message = message | {"content": texts[0]}
        return message | {"role": _ROLE_NAMES[role]}


def _normalize_record(value: Any, names: _MessageNames, tally: Tally) -> Any:
    """A record with the keys "messages" and "id", and its messages with "role" and "content"."""
    if isinstance(value, list):
        return _normalize_messages(value, names, tally)
    key = _messages_key(value) if isinstance(value, Mapping) else None
    if key is None:
        return value
    record = {**value, "messages": _normalize_messages(value[key], names, tally)}
    if record.get("id") is None:
        ids = {column_name(str(name)): inner for name, inner in value.items() if isinstance(inner, str | int | float)}
        record["id"] = next((ids[name] for name in COLUMN_NAMES["conversation"] if name in ids), None)
    if isinstance(record["id"], float):  # as a data frame writes whole numbers
        record["id"] = exact_id(cell_text(record["id"]), "id") or None
    return record


def _normalize_messages(messages: Any, names: _MessageNames, tally: Tally) -> Any:
    if not isinstance(messages, list):
        return messages
    normalized = []
    for message in messages:
        if not isinstance(message, dict) or (message.keys() == _STANDARD_KEYS and message["role"] in _STANDARD_ROLES):
            normalized.append(message)
            continue
        renamed = names.normalize(message)
        if renamed is None:
            tally.left_out["private message"] += 1
        else:
            normalized.append(renamed)
    return normalized
