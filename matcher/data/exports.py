"""A help desk's export: a table with one row per message."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from matcher.data.layout import Layout
from matcher.data.lines import located
from matcher.data.tables import Header, column_name, read_rows
from matcher.data.times import DATE_ORDERS, possible_orders, read_time
from matcher.runtime.errors import InputError
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import ASSISTANT, MAX_CHARACTERS, SKIPPED_ROLES, SPEAKERS, USER, Turn, check_length

_CHATS = ("conversation", "conv", "chat", "dialogue", "dialog", "session", "thread", "ticket", "case")
# The earlier name wins where a file has several.
COLUMN_NAMES = {
    "conversation": (*(name + ending for ending in ("id", "number", "no", "") for name in _CHATS), "id"),
    "speaker": ("role", "speaker", "sendertype", "authortype", "authorrole", "sender", "author", "from", "direction"),
    "text": ("text", "content", "messagetext", "messagebody", "body", "message", "utterance", "msg", "comment"),
    "time": ("timestamp", "datetime", "createdat", "sentat", "time", "created", "sent", "date", "turn", "position"),
}
_ROLES = (
    SPEAKERS
    | dict.fromkeys(("client", "visitor", "caller", "contact", "enduser", "guest", "requester", "inbound"), USER)
    | dict.fromkeys(("operator", "support", "supportagent", "rep", "staff", "admin", "chatbot", "outbound"), ASSISTANT)
    | dict.fromkeys(SKIPPED_ROLES, 0)
)


def _find(layout: Layout, header: Header, kind: str) -> int | None:
    if kind in layout.columns:
        return header.find([layout.columns[kind]]) if layout.columns[kind] else None
    return header.find(COLUMN_NAMES[kind])


def missing(layout: Layout, header: Header) -> list[str]:
    needed = ["conversation", "speaker", "text", *(["time"] if layout.columns.get("time") else [])]
    return [kind for kind in needed if _find(layout, header, kind) is None]


class _Row(NamedTuple):
    turn: Turn
    time: str
    place: str


def read_export(path: Path, lines: Iterable[str], header: Header, layout: Layout) -> Iterator[Chat]:
    conversation, speaker, text, time = (_find(layout, header, kind) for kind in COLUMN_NAMES)
    assert conversation is not None and speaker is not None and text is not None
    # A date and a time of day may stand in two columns.
    date = header.find(["date"]) if time is not None and header.names[time] == "time" else None
    roles = _ROLES | {column_name(name) or name: SPEAKERS.get(role, 0) for name, role in layout.roles.items()}
    chats: dict[str, list[_Row]] = defaultdict(list)
    for place, cells in read_rows(path, lines, header):
        with located(path, place):
            role = roles.get(column_name(cells[speaker]) or cells[speaker], roles.get("*"))
            if role == 0 or not cells[text]:
                continue
            if role is None:
                raise InputError(
                    f"unknown speaker {cells[speaker][:40]!r}; say who that is with --role NAME=user, "
                    "--role NAME=assistant or, for all other names, --role '*=assistant'"
                )
            if not cells[conversation]:
                raise InputError(f"{header.titles[conversation]!r} is empty; every message needs its conversation")
            check_length(cells[text], "the message", MAX_CHARACTERS)
        when = " ".join(cells[column] for column in (date, time) if column is not None).strip()
        chats[cells[conversation]].append(_Row(Turn(role, cells[text]), when, place))
    if len(chats) > 1 and all(len(rows) == 1 for rows in chats.values()):
        raise InputError(
            f"{path}: no two rows share a value of {header.titles[conversation]!r}; "
            "name the column that tells conversations apart with --column conversation=NAME"
        )
    orders = {layout.date_order} if layout.date_order else _date_orders(path, chats.values())
    for name, rows in chats.items():
        yield Chat(_in_order(path, rows, orders), name)


def _date_orders(path: Path, chats: Iterable[list[_Row]]) -> set[str]:
    orders = set(DATE_ORDERS)
    for row in (row for rows in chats for row in rows):
        orders &= possible_orders(row.time)
        if not orders:
            raise InputError(f"{path}, {row.place}: some dates have the day first and some the month; use one order")
    return orders


def _in_order(path: Path, rows: list[_Row], orders: set[str]) -> tuple[Turn, ...]:
    readings = {_sorted(path, rows, order) for order in orders}
    if len(readings) > 1:
        raise InputError(
            f"{path}, {rows[0].place}: the order of this conversation depends on whether {rows[0].time!r} has the "
            "day or the month first; say which with --date-order dmy or --date-order mdy"
        )
    return readings.pop()


def _sorted(path: Path, rows: list[_Row], order: str) -> tuple[Turn, ...]:
    known = {}
    for row in rows:
        if row.time:
            with located(path, row.place):
                known[row.time] = read_time(row.time, order)
    times: list[float] = []
    for row in rows:  # a row without a time stays with the one above it
        times.append(known.get(row.time, times[-1] if times else next(iter(known.values()), 0.0)))
    positions = list(range(len(rows)))
    if times[0] > times[-1] and times == sorted(times, reverse=True):
        positions.reverse()  # newest first, also within one minute
    return tuple(rows[at].turn for at in sorted(positions, key=times.__getitem__))
