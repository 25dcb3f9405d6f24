"""A log with one exchange on each row: what a customer wrote, beside the answer. It looks much like an FAQ."""

import re
from collections import defaultdict
from collections.abc import Iterator

from matcher.data.fields.times import join_times, read_time
from matcher.data.records import Labelled
from matcher.data.tables import canned_replies, chat_logs
from matcher.data.tables.chat_detection import names_chats, names_customers
from matcher.data.tables.chat_logs import Message
from matcher.data.tables.table import Table
from matcher.runtime.errors import InputError
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import ASSISTANT, MAX_CHARACTERS, USER, Turn, check_length

_WORDS = "(message|msg|text|utterance|input|query|question|response|reply|answer)"
_FROM_USER = re.compile(f"(customer|client|user|visitor|caller|human){_WORDS}?")
_FROM_ASSISTANT = re.compile(f"(agent|support|staff|operator|assistant|bot){_WORDS}?")


def fits(table: Table) -> bool:
    """Whether the rows are exchanges: they have a conversation's id or a customer, or both titles name a side."""
    asked, answered = _columns(table)
    if asked is None or answered is None or table.file.layout.columns.get("conversation") == "":
        return False
    if Labelled in table.file.wanted and not any(" " in cell for cell in table.sampled(answered)):
        return False  # they are replies' ids
    names_sides = _FROM_USER.fullmatch(table.names[asked]) and _FROM_ASSISTANT.fullmatch(table.names[answered])
    return bool(names_sides) or table.is_given("conversation") or names_chats(table) or names_customers(table)


def read(table: Table) -> Iterator[Chat]:
    """The rows that share an id are one chat. Raises `InputError` for a bad row or an unclear order."""
    (asked, answered), chat, tally = _columns(table), table.find("conversation"), table.file.tally
    assert asked is not None and answered is not None
    table.check_given("conversation", "time", "date", "private")
    time_columns, metadata_columns = chat_logs.find_time_columns(table), list(chat_logs.find_metadata_columns(table))
    table.report_columns([(chat, "conversation"), (asked, "question"), (answered, "reply")])
    tally.notes.append("each row is an exchange in a chat (if the rows are an FAQ, add --column conversation=)")
    chats: dict[tuple[str, ...], list[Message]] = defaultdict(list)
    tenant_columns = table.tenant_columns().values()
    for row in table.rows():
        with tally.checking(row.place):
            if row.missing and not row.cells[answered]:
                raise InputError('the row has too few cells; put text that holds a line break between "quotes"')
            turns = [Turn(USER, row.cells[asked]), Turn(ASSISTANT, row.cells[answered])]
            turns = [turn for turn in turns if turn.text]
            if table.is_private(row) or not turns:
                tally.skipped["private" if turns else "without text"] += 1
                continue
            check_length(max((turn.text for turn in turns), key=len), "the message", MAX_CHARACTERS)
            name = "" if chat is None else table.read_id(row, chat)
            when = join_times(*(row.cells[column] for column in time_columns))
            metadata = tuple((key, row.cells[column]) for key, column in metadata_columns if row.cells[column])
            message = Message(row.place, tuple(turns), read_time(when) if when and name else None, "", metadata)
            chats[name, "" if name else row.place, *(row.cells[column] for column in tenant_columns)].append(message)
    return chat_logs.in_order_of_time([(name, messages) for (name, *_), messages in chats.items()], table)


def _columns(table: Table) -> tuple[int | None, int | None]:
    """Of the customer's message and of the answer. A bare "customer" or "agent" may also head a column of names."""

    def named(pattern: re.Pattern[str], bare: bool) -> int | None:
        matches = ((column, pattern.fullmatch(name)) for column, name in enumerate(table.names))
        return next((column for column, match in matches if match and bool(match[2]) != bare), None)

    asked, answered = next(iter(canned_replies.question_columns(table)), None), table.find("reply")
    asked = named(_FROM_USER, bare=False) if asked is None else asked
    answered = named(_FROM_ASSISTANT, bare=False) if answered is None else answered
    if asked is None and answered is None and table.find("text") is None:
        return named(_FROM_USER, bare=True), named(_FROM_ASSISTANT, bare=True)
    return asked, answered
