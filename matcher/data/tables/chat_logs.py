"""A help desk's export: a table with one row for each message."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from matcher.data.fields.columns import COLUMN_NAMES, column_name
from matcher.data.fields.speakers import NOTE, SKIP, Speakers
from matcher.data.fields.times import DATE_ORDERS, Time, is_date, is_time_of_day, join_times, read_time, sort_keys
from matcher.data.files.tally import ChoiceNeededError, Tally
from matcher.data.products.help_desks import CHATWOOT
from matcher.data.records import is_for_pool
from matcher.data.tables.table import Row, Table
from matcher.runtime.errors import InputError
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import ASSISTANT, MAX_CHARACTERS, USER, Turn, check_length

_MESSAGE_IDS = ("tweetid", "statusid", "messageid", "msgid", "postid", "commentid", "id")
# These name the speaker only if they hold the words for both sides. A column such as "to" holds those too.
_MAYBE_SPEAKERS = ("messagetype", "type", "party", "side", "who", "user", "participant", "actor", "sentby", "source")
_DURATION = re.compile(r"duration|wait|response|handl|length|elapsed|spent")


class ChatColumns(NamedTuple):
    """`chat` holds a conversation's id or, where there is a `parent`, the id of the message itself."""

    chat: int | None
    parent: int | None
    speaker: int | None
    text: int | None


class Message(NamedTuple):
    place: str
    turns: tuple[Turn, ...]  # none, if the row is only here to hold a thread together
    time: dict[str, Time] | None  # by the order of day and month
    parent: str
    metadata: tuple[tuple[str, str], ...]


def find_columns(table: Table) -> ChatColumns:
    """The columns that make a table a chat log, as far as it has them."""
    speaker, text = _find_speaker_column(table), table.find("text")
    parent = table.find("parent") if table.find("conversation") is None or table.is_given("parent") else None
    message_id = None if parent is None else table.find("id", _MESSAGE_IDS)
    if message_id is not None:
        return ChatColumns(message_id, parent, speaker, text)
    return ChatColumns(table.find("conversation", (*COLUMN_NAMES["conversation"], "id")), None, speaker, text)


def read(table: Table) -> Iterator[Chat]:
    """The chats, each in order of time. Raises `InputError` for a missing column, a bad row or an unclear order."""
    chat, parent, speaker, text = find_columns(table)
    if chat is None or speaker is None or text is None:
        kind = "conversation" if chat is None else "speaker" if speaker is None else "text"
        if not is_for_pool(table.file.wanted):
            table.fail_missing_column(kind)
        cause = f"this looks like a chat log, but has no {kind} column"
        table.fail_missing_column(kind, cause, " or, if the rows are canned replies, add --column reply=NAME")
    table.check_given("conversation", "time", "date", "parent", "private")
    tally, speakers, time_columns = table.file.tally, Speakers(table.file.layout), find_time_columns(table)
    table.report_columns([(chat, "conversation"), (speaker, "speaker"), (text, "text")])
    table.report_columns((column, "time") for column in time_columns)
    message_type = _find_message_type(table)
    metadata_columns = list(find_metadata_columns(table))
    tenant_columns = table.tenant_columns().values()
    by_tenant: dict[tuple[str, ...], dict[str, list[Message]]] = defaultdict(lambda: defaultdict(list))
    for row in table.rows():
        with tally.checking(row.place):
            side = None if message_type is None else CHATWOOT.sides.get(row.cells[message_type].lower())
            role = speakers.find(side) if side else speakers.find(row.cells[speaker], table.names[speaker])
            turn = _read_turn(table, row, role, speaker, text, speakers)
            if isinstance(turn, Turn) or parent is not None:
                name = unicodedata.normalize("NFC", table.read_id(row, chat))
                if not name:
                    raise InputError(f"{table.titles[chat]!r} is empty; every message needs its conversation")
                when = join_times(*(row.cells[column] for column in time_columns))
                time = read_time(when) if when else None
                answered = "" if parent is None else table.read_id(row, parent)
                metadata = tuple((key, row.cells[column]) for key, column in metadata_columns if row.cells[column])
                messages = by_tenant[tuple(row.cells[column] for column in tenant_columns)]
                messages[name].append(
                    Message(row.place, (turn,) if isinstance(turn, Turn) else (), time, answered, metadata)
                )
            if isinstance(turn, str):
                tally.skipped[turn] += 1
    are_alone = [len(rows) == 1 and rows[0].parent not in own for own in by_tenant.values() for rows in own.values()]
    if len(are_alone) > 1 and all(are_alone):
        table.fail(
            f"no two rows share a value of {table.titles[chat]!r}; "
            "name the column that tells conversations apart with --column conversation=NAME"
        )
    if parent is None:
        return in_order_of_time([pair for own in by_tenant.values() for pair in own.items()], table)
    return (thread for own in by_tenant.values() for thread in _threads(own, tally))


def _find_speaker_column(table: Table) -> int | None:
    """Of several, such as one with names and one with roles, the first that shows both sides."""
    if "speaker" not in table.file.layout.columns:
        speakers = Speakers(table.file.layout)
        for name in (*COLUMN_NAMES["speaker"], *_MAYBE_SPEAKERS):
            cells = table.sampled(table.names.index(name)) if name in table.names else []
            if {USER, ASSISTANT} <= {speakers.find(cell, name) for cell in cells}:
                return table.find_name([name])
    speaker = table.find("speaker")
    return _find_message_type(table) if speaker is None else speaker


def _find_message_type(table: Table) -> int | None:
    """Chatwoot's column, which tells the sides and its own activity lines apart where the sender's type does not."""
    if "speaker" in table.file.layout.columns or "content" not in table.names or "role" in table.names:
        return None
    column = table.find_name(["messagetype"])
    cells = {cell.lower() for cell in ([] if column is None else table.sampled(column))}
    return column if len(cells) > 1 and cells <= CHATWOOT.sides.keys() else None


def _read_turn(table: Table, row: Row, role: int | None, speaker: int, text: int, speakers: Speakers) -> Turn | str:
    """A row's turn, or the reason for skipping the row."""
    name = row.cells[speaker]
    if row.missing and role is None and not (name and row.cells[text]):
        raise InputError(
            f"the row has {len(row.cells) - row.missing} of the header's {len(row.cells)} cells; "
            'put text that holds a line break between "quotes"'
        )
    if role == NOTE or table.is_private(row):
        return "private"
    if not row.cells[text]:
        return "without text"
    check_length(row.cells[text], "the message", MAX_CHARACTERS)
    role = speakers.role(name) if role is None else role
    return "from other speakers" if role == SKIP else Turn(role, row.cells[text])


def find_time_columns(table: Table) -> list[int]:
    """No column, one of times, or one of dates and one of times of day. Each half is found by what it holds."""
    time = table.find("time")
    if time is None:
        return []
    dates, clocks = _columns_of(table, is_date), _columns_of(table, is_time_of_day)
    # Such as 0930, which by itself could also be a turn's number.
    is_bare = "time" in table.names[time] and time in _columns_of(table, lambda cell: len(cell) <= 6)
    if time in clocks or is_bare or table.is_given("date"):
        date = next((column for column in (table.find("date"), *dates) if column not in (None, time)), None)
        return [time] if date is None else [date, time]
    clocks = [c for c in clocks if ":" in table.sampled(c)[0] and not _DURATION.search(table.names[c])]
    return [time, *clocks[:1]] if time in dates else [time]


def _columns_of(table: Table, is_kind: Callable[[str], bool]) -> list[int]:
    """The columns in which most of the first cells are of a kind."""
    samples = (table.sampled(column) for column in range(len(table.titles)))
    return [column for column, cells in enumerate(samples) if 2 * sum(map(is_kind, cells)) > len(cells)]


def find_metadata_columns(table: Table) -> Iterator[tuple[str, int]]:
    for title in filter(None, table.file.layout.columns.get("metadata", "").split(",")):
        column = table.find_name([column_name(title)])
        if column is None:
            table.fail_missing_column("metadata")
        if table.file.layout.tenant_key_of(title) is None:
            yield table.titles[column].strip(), column
    yield from table.tenant_columns().items()


def _metadata(messages: Iterable[Message]) -> dict[str, str]:
    metadata: dict[str, str] = {}
    for key, value in (pair for message in messages for pair in message.metadata):
        if metadata.setdefault(key, value) != value:
            raise InputError(f"this chat has more than one {key!r}; if it is several chats, give each its own id")
    return metadata


def in_order_of_time(chats: list[tuple[str, list[Message]]], table: Table) -> Iterator[Chat]:
    """A chat for each id with its messages. Raises `InputError` if their order is unclear."""
    orders = _date_orders(table, (message for _, messages in chats for message in messages))
    for name, messages in chats:
        orderings = set()
        with table.file.tally.checking(messages[0].place, rows=len(messages)):
            metadata = _metadata(messages)
            orderings = {_in_order(messages, order) for order in orders}
        if len(orderings) > 1:
            cause = "the order of this conversation depends on whether its dates have the day or the month first"
            advice = "say which with --date-order dmy or --date-order mdy"
            table.file.tally.fail(messages[0].place, ChoiceNeededError(cause, advice, "date_order"))
        yield from (Chat(turns, name or None, metadata) for turns in orderings)


def _date_orders(table: Table, messages: Iterable[Message]) -> set[str]:
    """The orders of day and month that can read every time in the table."""
    given = table.file.layout.date_order
    orders = {given} if given else set(DATE_ORDERS)
    for message in messages:
        if message.time and not given:
            orders &= message.time.keys()
        if not orders:
            table.file.tally.fail(message.place, "some dates have the day first and some the month; use one order")
    return orders


def _in_order(messages: list[Message], order: str) -> tuple[Turn, ...]:
    known = sort_keys([m.time.get(order) or next(iter(m.time.values())) for m in messages if m.time])
    remaining, key, keys = iter(known), known[0] if known else 0.0, []
    for message in messages:  # a row without a time stays with the one above it
        key = next(remaining) if message.time else key
        keys.append(key)
    positions = list(range(len(messages)))
    if keys[0] > keys[-1] and keys == sorted(keys, reverse=True):
        positions.reverse()  # newest first, also within one minute
    return _turns(messages[position] for position in sorted(positions, key=keys.__getitem__))


def _turns(messages: Iterable[Message]) -> tuple[Turn, ...]:
    return tuple(turn for message in messages for turn in message.turns)


def _threads(rows: dict[str, list[Message]], tally: Tally) -> Iterator[Chat]:
    """Chats from messages that each name the one that they answer. An answer comes right after its parent."""
    messages, answers = {}, defaultdict(list)
    for name, (message, *duplicates) in rows.items():
        messages[name] = message
        answers[message.parent if message.parent in rows else None].append(name)
        for duplicate in duplicates:
            with tally.checking(duplicate.place, rows=len(_turns([duplicate]))):
                if duplicate.turns != message.turns:
                    raise InputError(f"the message id {name!r} is also at {message.place}; give each its own")
                tally.skipped["repeated"] += len(_turns([duplicate]))

    def rank(name: str) -> tuple[bool, float]:
        # Of an answer in several parts, the one that was answered in turn comes last.
        time = messages[name].time
        return name in answers, next(iter(time.values())).seconds if time else 0.0

    for root in answers.pop(None, []):
        thread, waiting = [], [root]
        while waiting:
            name = waiting.pop()
            thread.append(messages.pop(name))
            waiting += sorted(answers.get(name, ()), key=rank)[::-1]
        turns = _turns(thread)
        if turns:
            with tally.checking(thread[0].place, rows=len(turns)):
                yield Chat(turns, root, _metadata(thread))
    for message in messages.values():
        with tally.checking(message.place, rows=len(_turns([message]))):
            raise InputError("this message and those that it answers form a circle; check the column of parents")
