"""Help desks' tickets: the whole conversation is read, and no note or event."""

import json

import pytest

from matcher import InputError
from matcher.data.sources import Source
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import ASSISTANT, USER, Turn

ASK, ANSWER, THANKS, HIDDEN = "Where is my cake?", "In the oven & nearly done.", "Thanks", "Assigned to the night shift"
HTML = "<p>In the oven &amp; <b>nearly</b> done.</p>"
CHAT = Chat((Turn(USER, ASK), Turn(ASSISTANT, ANSWER), Turn(USER, THANKS)), "7")
FRESHDESK = {
    "id": 7,
    "status": 2,
    "description": f"<div>{ASK}</div>",
    "description_text": ASK,
    "conversations": [
        {"body_text": THANKS, "incoming": True, "private": False, "created_at": "2026-03-01T09:09:00Z"},
        {"body_text": HIDDEN, "incoming": False, "private": True, "created_at": "2026-03-01T09:02:00Z"},
        {"body": HTML, "incoming": False, "private": False, "created_at": "2026-03-01T09:01:00Z"},
    ],
}
COMMENTS = [
    {"author_id": 1, "body": ASK, "public": True},
    {"author_id": 2, "body": HIDDEN, "public": False},
    {"author_id": -1, "body": HIDDEN, "public": True},
    {"author_id": 2, "body": HIDDEN, "public": True, "via": {"channel": "rule"}},
    {"author_id": 2, "html_body": HTML, "public": True},
    {"author_id": 3, "plain_body": THANKS, "public": True},
]
ZENDESK = {"id": 7, "description": ASK, "requester_id": 1, "collaborator_ids": [3], "comments": COMMENTS}
USERS = [{"id": 1, "role": "end-user"}, {"id": 2, "role": "admin"}, {"id": 3, "role": "end-user"}]
PARTS = [
    {"part_type": "assignment", "body": None, "author": {"type": "bot"}},
    {"part_type": "note", "body": HIDDEN, "author": {"type": "admin"}},
    {"part_type": "snoozed", "body": HIDDEN, "author": {"type": "admin"}},
    {"part_type": "comment", "body": HTML, "author": {"type": "admin"}},
    {"part_type": "comment", "body": f"<p>{THANKS}</p>", "author": {"type": "lead"}},
]
INTERCOM = {
    "type": "conversation",
    "id": "7",
    "source": {"type": "conversation", "body": f"<p>{ASK}</p>", "author": {"type": "user"}},
    "conversation_parts": {"type": "conversation_part.list", "conversation_parts": PARTS},
}
MESSAGES = [
    {"conversation_id": 7, "message_type": kind, "content": text, "private": private, "sender_type": sender}
    for kind, text, private, sender in [
        (0, ASK, False, "Contact"),
        (2, HIDDEN, False, None),
        (3, HIDDEN, False, None),
        (1, HIDDEN, True, "User"),
        (1, ANSWER, False, "User"),
        (0, THANKS, False, "Contact"),
    ]
]
TICKETS = {
    "Freshdesk": FRESHDESK,
    "Freshdesk's list": [FRESHDESK],
    "Zendesk": ZENDESK,
    "Zendesk's later comments": ZENDESK | {"comments": [*COMMENTS[4:], COMMENTS[1]]},
    "Zendesk's page": {"tickets": [ZENDESK], "next_page": None, "count": 1},
    "Zendesk's users": {"ticket": {"id": 7}, "comments": COMMENTS, "users": USERS},
    "Intercom": INTERCOM,
    "Intercom's list": {"type": "conversation.list", "conversations": [INTERCOM], "pages": {}},
    "Chatwoot": {"id": 7, "status": "resolved", "messages": MESSAGES},
    "Chatwoot's messages": {"meta": {}, "payload": MESSAGES},
    "Chatwoot's bare messages": MESSAGES,
    "Chatwoot's list": {"data": {"meta": {}, "payload": [{"id": 7, "messages": MESSAGES}]}},
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", TICKETS)
def test_a_ticket_is_one_chat(save, said, name, indent):
    assert Source(save(json.dumps(TICKETS[name], indent=indent), "a.json")).chats() == [CHAT]
    assert f"read as {name.partition(chr(39))[0]}'s tickets with 1 chat" in said()[0] and "1 private" in said()[0]


def test_chatwoots_table(for_pool):
    rows = [MESSAGES[0].keys(), *(message.values() for message in MESSAGES)]
    content = "\n".join(";".join("" if cell is None else str(cell) for cell in row) for row in rows)
    assert for_pool(content).chats == [CHAT]


def test_what_opens_a_freshdesk_ticket_is_kept_with_its_side():
    unanswered = {"id": 8, "description_text": ASK, "conversations": []}
    outbound = FRESHDESK | {"source": 10, "conversations": FRESHDESK["conversations"][:1]}
    turns = [chat.turns for chat in Source([unanswered, outbound]).chats()]
    assert turns == [CHAT.turns[:1], (Turn(ASSISTANT, ASK), Turn(USER, THANKS))]


def test_authors_whose_side_nothing_shows_are_not_guessed(for_pool):
    content = json.dumps({"id": 7, "comments": COMMENTS})
    with pytest.raises(InputError, match="unknown speaker '1'; say who"):
        for_pool(content, "a.json")
    assert for_pool(content, "a.json", roles={"2": "assistant", "*": "user"}).chats == [CHAT]
