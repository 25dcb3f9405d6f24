"""Whether a table is a chat log. One that is mistaken for canned replies would leak customers' messages."""

import re

from matcher.data.fields.columns import column_name
from matcher.data.fields.speakers import KNOWN_SPEAKERS
from matcher.data.fields.transcripts import is_transcript
from matcher.data.tables import canned_replies, chat_logs
from matcher.data.tables.table import Table
from matcher.runtime.text.messages import USER

_CUSTOMER_TITLE = re.compile(r"(customer|client|visitor|requester|user)(id|name|email|phone)|requester|email(address)?")
_USER_WORDS = {name for name, role in KNOWN_SPEAKERS.items() if role == USER} - {"contact"}  # also a topic
_USER_WORDS |= {"buyer", "consumer", "patient", "shopper", "cust", "kunde", "cliente"}


def is_chat_log(table: Table) -> bool:
    """Whether a table holds chats' messages, even if a column that is needed to read them has an unknown name."""
    if table.is_given("reply"):
        return False
    columns = chat_logs.find_columns(table)
    has_questions = bool(canned_replies.question_columns(table))
    has_chats = table.find("conversation") is not None or columns.parent is not None
    if None not in (columns.chat, columns.speaker, columns.text) and (has_chats or not has_questions):
        return True
    if has_questions:
        return table.find("reply") is None and columns.text is not None and names_chats(table)
    return (
        names_chats(table)
        or names_customers(table)
        or table.find_name(["role", "speaker", "sender", "sentat", "ts"]) is not None
        or any(_names_sides(table.sampled(column)) for column in range(len(table.titles)))
        or (columns.text is not None and _holds_transcripts(table.sampled(columns.text)))
    )


def names_chats(table: Table) -> bool:
    """Whether a column holds conversations' ids. One called "case" may instead name each reply's subject."""
    column = table.find("conversation")
    if column is None:
        return False
    return table.names[column] != "case" or any(map(str.isdigit, "".join(table.sampled(column))))


def names_customers(table: Table) -> bool:
    """Whether a column says which customer each row came from. A tenant is no customer."""
    tenants = set(table.tenant_columns().values())
    return any(_CUSTOMER_TITLE.fullmatch(name) for column, name in enumerate(table.names) if column not in tenants)


def _holds_transcripts(cells: list[str]) -> bool:
    """Whether each cell is a whole chat, or one line of a chat with its speaker."""
    return 2 * sum(is_transcript(cell.splitlines()) for cell in cells) > len(cells) or is_transcript(cells)


def _names_sides(cells: list[str]) -> bool:
    """Whether a column of any title holds speakers, users among them."""
    names = list(map(column_name, cells))
    speakers = sum(name in KNOWN_SPEAKERS or name in _USER_WORDS for name in names)
    return len(set(names)) > 1 and not _USER_WORDS.isdisjoint(names) and 3 * speakers > len(names)
