"""Tickets as help desks give them, each layout described as data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from matcher.data.fields.cells import cell_text
from matcher.data.fields.columns import by_name, column_name
from matcher.data.fields.times import read_time, sort_keys
from matcher.runtime.errors import InputError
from matcher.runtime.text.markup import from_html
from matcher.runtime.text.notes import is_private


class HelpDesk(NamedTuple):
    """Where a ticket keeps each thing. A path has dots between its keys, and of several the first that is there counts.

    Attributes:
        messages: The ticket's list of messages.
        side: What says who wrote a message. Its presence shows that a ticket is of this help desk.
        sides: The role for each value of that, in lower case.
        text, html: A message's words.
        opening: The first message, where that is not in the list.
        unspoken: Paths, each with a value that marks a message as none that a person has said.
    """

    name: str
    messages: tuple[str, ...]
    side: tuple[str, ...]
    sides: Mapping[str, str]
    text: tuple[str, ...] = ()
    html: tuple[str, ...] = ()
    opening: tuple[str, ...] = ()
    unspoken: tuple[tuple[str, str], ...] = ()


FRESHDESK = HelpDesk(
    "Freshdesk",
    messages=("conversations",),
    side=("incoming",),
    sides={"true": "user", "false": "assistant"},
    text=("body_text", "description_text"),
    html=("body", "description"),
    unspoken=(("deleted", "true"),),
)
ZENDESK = HelpDesk(
    "Zendesk",
    messages=("comments",),
    side=("author.role", "author_id", "author.id"),
    sides={"end-user": "user", "agent": "assistant", "admin": "assistant", "-1": "system"},
    text=("plain_body", "body"),
    html=("html_body",),
    unspoken=(("via.channel", "rule"), ("via.channel", "system"), ("via.source.rel", "merge")),
)
INTERCOM = HelpDesk(
    "Intercom",
    messages=("conversation_parts.conversation_parts", "conversation_parts"),
    side=("author.type",),
    sides=dict.fromkeys(("user", "lead", "contact"), "user") | dict.fromkeys(("admin", "bot", "team"), "assistant"),
    html=("body",),
    opening=("source", "conversation_message"),
    unspoken=(("redacted", "true"),),
)
CHATWOOT = HelpDesk(
    "Chatwoot",
    messages=("messages", "payload"),
    side=("message_type",),
    sides={"0": "user", "incoming": "user", "1": "assistant", "outgoing": "assistant"}
    | dict.fromkeys(("2", "activity", "3", "template"), "system"),
    text=("content",),
    unspoken=(("content_attributes.deleted", "true"),),
)
_HELP_DESKS = (FRESHDESK, ZENDESK, INTERCOM, CHATWOOT)
MESSAGE_KEYS = {path.partition(".")[0] for desk in _HELP_DESKS for path in desk.messages}
# Every record of a file is looked at, and one with none of these keys is passed over at once.
_TICKET_KEYS = {*map(column_name, (*MESSAGE_KEYS, *INTERCOM.opening, "description_text"))}
# An API's answer has its tickets under one of these keys, beside its paging.
_ENVELOPES = ("tickets", "ticket", "conversations", "conversation", "results", "payload", "data")
# Any other part of an Intercom conversation is an event, even if it has a body.
_SPOKEN_PARTS = ("", "comment", "assignment", "open", "close")
_OUTBOUND_EMAIL = 10  # the `source` of a Freshdesk ticket that an agent has opened


def help_desk_of(ticket: object) -> HelpDesk | None:
    """The help desk whose layout a JSON value has."""
    if not isinstance(ticket, dict) or _is_our_own(ticket) or _TICKET_KEYS.isdisjoint(by_name(ticket)):
        return None
    for desk in _HELP_DESKS:
        messages = _at(ticket, *desk.messages)
        first = messages[0] if messages and isinstance(messages, list) else None
        if isinstance(first, dict) and "role" not in first and _shows_side(desk, first):
            return desk
    if _at(ticket, "description_text") is not None:  # nobody has answered yet
        return FRESHDESK
    return INTERCOM if _at(ticket, "source.author.type", "conversation_message.author.type") else None


def tickets_in(value: object, depth: int = 2) -> list[Any] | None:
    """The tickets in an API's answer, each with the users and comments that came beside it."""
    if not isinstance(value, dict) or not depth:
        return None
    beside = {name: value[name] for name in ("users", "comments") if name in value}
    names = by_name(value)
    for key in (key for key in _ENVELOPES if key in names):
        inner = _at(value, key)
        listed = inner if isinstance(inner, list) else [inner]
        tickets = [beside | ticket if isinstance(ticket, dict) else ticket for ticket in listed]
        found = tickets if any(map(help_desk_of, tickets[:20])) else tickets_in(inner, depth - 1)
        if found:
            return found
    return None


def as_chat(desk: HelpDesk, ticket: dict[str, Any]) -> dict[str, Any]:
    """A ticket as a record of ours, with its messages in order of time. Raises `InputError` if they are no objects."""
    listed = _at(ticket, *desk.messages)
    listed = listed if isinstance(listed, list) else []
    if not all(isinstance(message, dict) for message in listed):
        raise InputError(f"each message of a {desk.name} ticket must be an object")
    opening = _at(ticket, *desk.opening)
    if desk is FRESHDESK:
        opening = {key: _at(ticket, key) for key in ("description_text", "description")}
        opening["incoming"] = _at(ticket, "source") != _OUTBOUND_EMAIL
    sides = {**desk.sides, **_zendesk_authors(ticket, listed)} if desk is ZENDESK else desk.sides
    messages = [opening, *_in_order(listed)] if isinstance(opening, dict) else _in_order(listed)
    said = [_as_message(desk, message, sides) for message in messages]
    description = _at(ticket, "description")
    # Zendesk repeats the description as the first comment, which an export may have left out.
    if desk is ZENDESK and isinstance(description, str) and said[0]["role"] == "assistant":
        is_repeated = said[0]["content"].split()[:5] == description.split()[:5]
        said = said if is_repeated else [{"role": "user", "content": description}, *said]
    chat_id = _at(ticket, "id", "ticket_id") or _at(listed[0] if listed else {}, "conversation_id")
    return ticket | {"id": chat_id, "messages": said}


def _is_our_own(record: dict[str, Any]) -> bool:
    messages = record.get("messages")
    if not isinstance(messages, list) or not messages:
        return "messages" in record
    return not isinstance(messages[0], dict) or "role" in messages[0]


def _shows_side(desk: HelpDesk, message: dict[str, Any]) -> bool:
    side = _at(message, *desk.side)
    return side is not None and (desk is not CHATWOOT or cell_text(side).lower() in desk.sides)


def _as_message(desk: HelpDesk, message: dict[str, Any], sides: Mapping[str, str]) -> dict[str, Any]:
    if is_private(message):
        return {"role": "note"}
    text, html = _at(message, *desk.text), _at(message, *desk.html)
    text = text or (from_html(html, keep_links=True) if isinstance(html, str) else "")
    is_event = desk is INTERCOM and _word(message, "part_type") not in _SPOKEN_PARTS
    if not text or is_event or any(_word(message, path) == value for path, value in desk.unspoken):
        return {"role": "system"}
    side = cell_text(_at(message, *desk.side))
    return {"role": sides.get(side.lower(), side), "content": text}


def _zendesk_authors(ticket: dict[str, Any], comments: list[Any]) -> dict[str, str]:
    """The role for each author's id. Without a list of users, whoever is not on the requester's side is an agent."""
    requester, roles = _at(ticket, "requester_id", "requester.id"), {}
    if requester is not None:
        roles = {cell_text(_at(comment, *ZENDESK.side)): "assistant" for comment in comments}
        copied = (_at(ticket, key) for key in ("collaborator_ids", "email_cc_ids", "collaborator"))
        for person in [requester, *(one for people in copied if isinstance(people, list) for one in people)]:
            roles[cell_text(_at(person, "id") or person)] = "user"
    users = ticket.get("users")
    for user in users if isinstance(users, list) else ():
        if _at(user, "role") in ZENDESK.sides and (requester is None or _at(user, "id") != requester):
            roles[cell_text(_at(user, "id"))] = ZENDESK.sides[_at(user, "role")]
    return {author: role for author, role in roles.items() if author and author not in ZENDESK.sides}


def _in_order(messages: list[Any]) -> list[Any]:
    """Some APIs give the newest first."""
    times = [cell_text(_at(message, "created_at")) for message in messages]
    if not times or not all(times):
        return messages
    keys = sort_keys([next(iter(read_time(time).values())) for time in times])
    return [messages[position] for position in sorted(range(len(keys)), key=keys.__getitem__)]


def _word(message: dict[str, Any], path: str) -> str:
    return cell_text(_at(message, path)).strip().lower()


def _at(value: Any, *paths: str) -> Any:
    """The first value that is at one of these paths. Keys may be in any letter case."""
    for path in paths:
        found = value
        for key in path.split("."):
            is_exact = isinstance(found, dict) and key in found
            found = found[key] if is_exact else by_name(found).get(column_name(key))
        if found is not None:
            return found
    return None
