"""Whether a table is a chat log. One that is mistaken for canned replies would leak customers' messages."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from matcher.data.fields.columns import column_name
from matcher.data.fields.speakers import KNOWN_SPEAKERS
from matcher.data.fields.times import is_date
from matcher.data.fields.transcripts import is_transcript, speaks_again
from matcher.data.tables import canned_replies, chat_logs
from matcher.data.tables.table import Table
from matcher.runtime.text.messages import USER

_SPEAKER_TITLE = re.compile(
    r"(is|from|by|sent|sentby|postedby|message|msg)?"
    r"(speaker|sender|author|user|role|participant|actor|party|who|from|side|direction|agent|customer|person"
    r"|requester|visitor)"
    r"(type|role|name|id|kind|email|handle)?|sentby|postedby"
)
_USER_WORDS = {name for name, role in KNOWN_SPEAKERS.items() if role == USER} - {"contact"}  # also a topic
_USER_WORDS |= {"in", "received", "buyer", "consumer", "patient", "member", "shopper", "cust", "kunde", "cliente"}
# Canned replies are grouped by such columns, whose values may alternate as speakers do.
_CATEGORY_TITLE = re.compile(
    r"(?!(group|topic|channel)id)"  # which may be a chat's
    r".*(lang|language|locale|channel|tone|country|region|platform|team|category|topic|tag|group|department|tenant|tier"
    r"|plan|brand|product|shop|store|folder|status|active|enabled|approved|title|intent|priority|version|shortcut)"
    r"s?(code|id|name)?"
)
_SENT_AT = ("timestamp", "sentat", "datetime", "time", "ts")
_COMPARED_COLUMNS = 40


def is_chat_log(table: Table) -> bool:
    """Whether a table holds chats' messages, even if a column that is needed to read them has an unknown name."""
    if table.is_given("reply"):
        return False
    columns = chat_logs.find_columns(table)
    has_questions = bool(canned_replies.question_columns(table))
    has_chats = table.find("conversation") is not None or columns.parent is not None
    if None not in (columns.chat, columns.speaker, columns.text) and (has_chats or not has_questions):
        return True
    if has_questions:  # a bot's log of questions and answers is an FAQ; a log of texts is not
        return table.find("reply") is None and columns.text is not None and _names_chats(table)
    signs = [
        _names_chats(table) or any("replyto" in name or "responseto" in name for name in table.names),
        columns.speaker is not None or any(map(_SPEAKER_TITLE.fullmatch, table.names)),
        table.find_name(["role", "speaker", "sender"]) is not None,
        any(_names_users(table.sampled(column)) for column in range(len(table.titles))),
        _takes_turns(table),
        columns.text is not None and _holds_transcripts(table.sampled(columns.text)),
    ]
    # A column called "reply" is itself a sign of canned replies; one called "text" is not.
    return sum(signs) > (table.find("reply") is not None)


def _names_chats(table: Table) -> bool:
    """A column called "case" may also name each reply's subject. Then its values do not repeat."""
    column = table.find("conversation")
    if column is None:
        return False
    cells = table.sampled(column)
    return len(set(cells)) < len(cells) or _have_digits(cells)


def _holds_transcripts(cells: list[str]) -> bool:
    """Whether each cell is a whole chat, or one line of a chat with its speaker."""
    return 2 * sum(is_transcript(cell.splitlines()) for cell in cells) > len(cells) or is_transcript(cells)


def _names_users(cells: list[str]) -> bool:
    names = list(map(column_name, cells))
    speakers = sum(name in KNOWN_SPEAKERS or name in _USER_WORDS for name in names)
    return len(set(names)) > 1 and not _USER_WORDS.isdisjoint(names) and 3 * speakers > len(names)


def _takes_turns(table: Table) -> bool:
    """Whether a column alternates as speakers do, among rows that share an id or that are sent one by one."""
    rows = [row for row in table.sample if len(row) == len(table.titles) and any(row)]
    text = table.find("text")
    columns = [
        [row[column].strip() for row in rows]
        for column, name in enumerate(table.names[:_COMPARED_COLUMNS])
        if column != text and not _CATEGORY_TITLE.fullmatch(name)
    ]
    columns = [cells for cells in columns if len(set(cells)) < len(cells) or len(cells) <= 3]
    columns = [cells for cells in columns if 2 * cells.count("") < len(cells) and not any(map(is_date, cells))]
    chats = [cells for cells in columns if not {cell.lower() for cell in cells} <= {"true", "false", "yes", "no", ""}]
    if table.find_name(_SENT_AT) is not None:
        chats.append(["one chat"] * len(rows))
    return any(_alternate(ids, speakers) for ids in chats for speakers in columns)


def _alternate(ids: list[str], speakers: list[str]) -> bool:
    chats = defaultdict(list)
    for chat, speaker in zip(ids, speakers, strict=True):
        if chat and speaker:
            chats[chat].append(speaker)
    changes = [first != second for chat in chats.values() for first, second in pairwise(chat)]
    if not changes:
        return False
    share, sides = sum(changes) / len(changes), {speaker for chat in chats.values() for speaker in chat}
    two_sides = len(sides) == 2 and (len(speakers) > 3 or (_have_digits(chats) and not _have_digits(sides)))
    comes_back = any(len(set(chat)) <= 3 and speaks_again(chat) for chat in chats.values())
    return (two_sides and share >= 1 / 2) or (comes_back and share >= 1 / 3)


def _have_digits(cells: Iterable[str]) -> bool:
    return all(re.search(r"\d", cell) for cell in cells)
