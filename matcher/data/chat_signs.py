"""Telling a chat log from canned replies. A log that is taken for replies offers customers' messages to others."""

import re
from itertools import pairwise

from matcher.data import chat_tables, reply_tables
from matcher.data.columns import column_name
from matcher.data.speakers import USUAL_SPEAKERS
from matcher.data.tables import Table
from matcher.runtime.text.messages import USER

_SPEAKER_TITLE = re.compile(
    r"(is|from|by|sent|sentby|postedby|message|msg)?"
    r"(speaker|sender|author|user|role|participant|actor|party|who|from|side|direction|agent|customer|person)"
    r"(type|role|name|id|kind|email|handle)?|sentby|postedby"
)
_USER_WORDS = {name for name, role in USUAL_SPEAKERS.items() if role == USER} - {"contact"}  # also a topic
_USER_WORDS |= {"in", "received", "buyer", "consumer", "patient", "member", "lead", "cust", "kunde", "cliente"}
_VERSION_TITLE = re.compile(r".*(lang|language|locale|channel|tone|country|region|platform)(code)?")


def is_chat_log(table: Table) -> bool:
    """Whether a table holds chats' messages, even if a column that is needed to read them has an unknown name."""
    if table.is_given("reply"):
        return False
    columns = chat_tables.find_columns(table)
    has_questions = bool(reply_tables.question_columns(table))
    has_chats = table.find("conversation") is not None or columns.parent is not None
    if None not in (columns.chat, columns.speaker, columns.text) and (has_chats or not has_questions):
        return True
    if has_questions:
        return False
    signs = [
        table.find("conversation") is not None
        or any("replyto" in name or "responseto" in name for name in table.names),
        columns.speaker is not None or any(map(_SPEAKER_TITLE.fullmatch, table.names)),
        table.find_name(["role", "speaker", "sender"]) is not None,
        any(_names_users(table.sampled(column)) for column in range(len(table.titles))),
        _takes_turns(table),
    ]
    # A column called "reply" is itself a sign of canned replies; one called "text" is not.
    return sum(signs) > (table.find("reply") is not None)


def _names_users(cells: list[str]) -> bool:
    names = list(map(column_name, cells))
    speakers = sum(name in USUAL_SPEAKERS or name in _USER_WORDS for name in names)
    return len(set(names)) > 1 and not _USER_WORDS.isdisjoint(names) and 3 * speakers > len(names)


def _takes_turns(table: Table) -> bool:
    """Whether one column holds ids that come again, while another goes to and fro between two or three values."""
    repeating, alternating = set(), set()
    for column, name in enumerate(table.names):
        cells = table.sampled(column)
        values = set(cells)
        if 0 < 2 * len(values) <= len(cells) and all(re.search(r"\d", value) for value in values):
            repeating.add(column)
        changes = sum(first != second for first, second in pairwise(cells))
        if (
            2 <= len(values) <= min(3, len(cells) / 2)
            and 2 * changes > len(cells)
            and not _VERSION_TITLE.fullmatch(name)
        ):
            alternating.add(column)
    return bool(repeating and alternating and len(repeating | alternating) > 1)
