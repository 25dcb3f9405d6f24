"""Neither a customer's message nor an internal note may become a reply."""

import json

import pytest

from matcher import InputError
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import Turn

QUESTION, ANSWER = "My card is 4821", "Thank you"
TURNS = (Turn(1, QUESTION), Turn(2, ANSWER))


def log(header, user, agent):
    return header + "".join(f"\n{chat},{user},{QUESTION}\n{chat},{agent},{ANSWER}" for chat in ("c1", "c2"))


@pytest.mark.parametrize("name", ["log.csv", "log.txt", "log"])
@pytest.mark.parametrize(
    "content",
    [
        log("conversation_id,user_type,text", "customer", "agent"),
        log("ticket,is_agent,body", "FALSE", "TRUE"),
        log("conversation_id,sender_type,message_type,content", "Contact,incoming", "User,outgoing"),
        log("chat,author,user_type,body", "Ana,visitor", "Ben,admin"),
        log("room_id,from_customer,message", "1", "0"),
    ],
)
def test_speaker_columns_of_other_systems_are_read(for_pool, content, name):
    contents = for_pool(content, name)
    assert contents.chats == [Chat(TURNS, "c1"), Chat(TURNS, "c2")] and not contents.replies


@pytest.mark.parametrize("name", ["log.csv", "log.txt"])
@pytest.mark.parametrize(
    ("content", "column"),
    [
        (log("conversation_id,wer,text", "Ana", "Ben"), "speaker"),
        (log("thread,who,response", "Ana", "Ben"), "speaker"),
        (log("chat,wer,text,query", "K", "B"), "speaker"),
        (log("chat,to,text", "agent", "customer"), "speaker"),
        (log("id,category,text", "agent", "customer"), "speaker"),
        ('nr,text\n1,"Customer: My card is 4821\nAgent: Thank you"\n', "conversation"),
        ("nr,text\n1,Customer: My card is 4821\n2,Agent: Thank you\n", "conversation"),
        ("subject,requester,body\nCard,Ana,My card is 4821\n", "conversation"),
        ("name,email,text\nAna,ana@example.org,My card is 4821\n", "conversation"),
        ("name,email,response\nAna,ana@example.org,My card is 4821\n", "conversation"),
        (log("fall,wer,reply", "Kunde", "Berater"), "conversation"),
        (log("ts,wer,reply", "K", "B"), "conversation"),
        (log("fall,wer,inhalt", "K", "B"), "text"),
        (log("fall,art,inhalt", "text", "text"), "text"),
    ],
)
def test_a_log_with_unknown_columns_is_refused_with_the_column_to_name(for_pool, content, column, name):
    with pytest.raises(InputError, match=f"name it with --column {column}=NAME"):
        for_pool(content, name)


@pytest.mark.parametrize("name", ["log.csv", "log.txt"])
@pytest.mark.parametrize(
    "content",
    [
        log("fall,user,text", "Ana", "Ben"),
        log("fall,wer,content", "K", "B"),
        log("group_id,wer,text", "K", "B"),
        "timestamp,name,text\n09:00,Ana,Hi\n09:01,Ben,Hello\n09:02,Cy,Bye\n",
        "text,urgent\nMy card is 4821,yes\n",
        '{"name": "Ana", "text": "My card is 4821"}',
    ],
)
def test_a_plain_text_beside_unknown_columns_needs_the_users_word(for_pool, content, name):
    with pytest.raises(InputError, match=r"may hold customers' messages.*--column reply=(text|content)"):
        for_pool(content, name)


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("ticket_id,customer_message,agent_response", {}),
        ("ticket_id,customer_message,agent_response", {"question": "customer_message", "reply": "agent_response"}),
        ("Session;Question;Answer", {}),
        ("chat,customer,agent", {}),
        ("Fall,Frage,Antwort", {"conversation": "Fall", "question": "Frage", "reply": "Antwort"}),
    ],
)
def test_a_log_of_exchanges_is_read_as_chats(for_pool, header, options):
    rows = f"7,{QUESTION},{ANSWER}\n8,{QUESTION},\n7,{QUESTION},{ANSWER}\n".replace(",", ";" if ";" in header else ",")
    contents = for_pool(f"{header}\n{rows}", columns=options)
    assert contents.chats == [Chat(TURNS * 2, "7"), Chat(TURNS[:1], "8")] and not contents.replies


@pytest.mark.parametrize("header", ["nr,customer_message,agent_reply", "email,question,answer"])
def test_exchanges_without_an_id_are_each_a_chat_unless_the_user_calls_them_an_faq(for_pool, header):
    content = f"{header}\n1,{QUESTION},{ANSWER}\n2,{QUESTION},{ANSWER}\n"
    assert for_pool(content).chats == [Chat(TURNS)] * 2
    assert [reply.questions for reply in for_pool(content, columns={"conversation": ""}).replies] == [(QUESTION,)]


def test_the_remedies_of_that_refusal_work(for_pool):
    content = log("fall,wer,text", "K", "B")
    named = {"columns": {"conversation": "fall", "speaker": "wer"}, "roles": {"K": "user", "B": "assistant"}}
    assert [chat.turns for chat in for_pool(content, **named).chats] == [TURNS, TURNS]
    assert len(for_pool(content, columns={"reply": "text"}).replies) == 2


@pytest.mark.parametrize(
    "content",
    [
        "id,category,text\n1,contact,Write to us\n2,billing,Pay by card\n3,support,Restart it\n",
        "macro,lang,text\nm1,en,Hello\nm1,de,Hallo\nm2,en,Bye\nm2,de,Tschüss\n",
        "id,tenant,team,text\n1,t1,billing,A\n2,t1,orders,B\n3,t2,billing,C\n4,t2,orders,D\n",
        "reply,formal,urgent\nA,yes,yes\nB,yes,no\nC,no,yes\nD,no,no\n",
        "case,question,answer\nrefund,Why?,A\nrefund,How?,B\n",
        "reply,author\nHello,Ana\nBye,Ben\n",
        "id,text,questions,author\n1,Hello,Hi,Ana\n2,Bye,See you,Ben\n",
        "title,body,status\nGreeting,Hello,published\nFarewell,Bye,published\n",
    ],
)
def test_canned_replies_are_not_mistaken_for_a_log(for_pool, content):
    assert len(for_pool(content).replies) == content.count("\n") - 1


def test_flat_json_is_a_table_of_messages(for_pool):
    rows = [{"chat_id": chat, "role": t.as_dict()["role"], "text": t.text} for chat in "ab" for t in TURNS]
    for content in (json.dumps(rows), "\n".join(map(json.dumps, rows))):
        assert for_pool(content, "log.txt").chats == [Chat(TURNS, "a"), Chat(TURNS, "b")]


@pytest.mark.parametrize("chat", [[QUESTION, ANSWER], {"dialog": [QUESTION, ANSWER]}])
def test_arrays_of_strings_are_chats_unless_one_is_the_whole_file(for_pool, chat):
    contents = for_pool(f"{json.dumps(chat)}\n" * 2, "log.jsonl")
    assert contents.chats == [Chat(TURNS)] * 2 and not contents.replies
    assert len(for_pool(json.dumps(chat), "log.json").replies) == (2 if isinstance(chat, list) else 0)


@pytest.mark.parametrize(
    "lines",
    [
        ["[09:00] Customer: Hi", "[09:01] Agent: Hello"],
        ["12/03/2024, 9:00 PM - Ana Díaz: Hi", "12/03/2024, 9:01 PM - Shop: Hello"],
        ["Chat started", "Visitor (09:00:01): Hi", "Operator (09:00:09): Hello"],
        ["[09:00] <ana> Hi", "[09:01] <ben> Hello"],
        ['{"text": "### Human: Hi### Assistant: Hello"}'],
        ["Ana: Hi", "Ben: Hello", "Ana: Bye"],
        ["客户：你好", "客服：您好", "客户：再见"],
    ],
)
def test_a_transcript_is_no_list_of_replies(for_pool, lines):
    with pytest.raises(InputError, match="transcript"):
        for_pool("\n".join(lines), "log.txt")


@pytest.mark.parametrize("start", ['<?xml version="1.0"?>', "<!DOCTYPE html>"])
def test_a_document_is_no_list_of_replies(for_pool, start):
    with pytest.raises(InputError, match="no known format"):
        for_pool(f"{start}\n<p>{QUESTION}</p>", "log.xls")


def test_a_log_without_an_assistant_is_pointed_out(for_pool, said):
    content = log("chat,author_type,text", "customer", "user")
    for_pool(content)
    assert for_pool(content, roles={"user": "assistant"}).chats[0].turns == TURNS
    assert ["no message is the assistant's" in line for line in said()] == [True, False]


TWEETS = """tweet_id,author_id,inbound,created_at,text,in_response_to_tweet_id
4,shop,False,Tue Oct 31 22:13:00 +0000 2017,Anything else?,2.0
5,u1,True,Tue Oct 31 22:14:00 +0000 2017,No,4.0
1,shop,False,Tue Oct 31 22:12:00 +0000 2017,It left today,2.0
2,u1,True,Tue Oct 31 22:10:00 +0000 2017,Where is it?,
7,shop,False,Tue Oct 31 22:11:00 +0000 2017,At nine,6.0
6,u2,True,Tue Oct 31 22:09:00 +0000 2017,When do you open?,99.0
"""


def test_messages_that_name_their_parent_are_threaded(for_pool):
    first = (Turn(1, "Where is it?"), Turn(2, "It left today"), Turn(2, "Anything else?"), Turn(1, "No"))
    assert for_pool(TWEETS).chats == [Chat(first, "2"), Chat((Turn(1, "When do you open?"), Turn(2, "At nine")), "6")]
    with pytest.raises(InputError, match=r"line 2: .*circle"):
        for_pool(TWEETS.replace("it?,", "it?,5.0"))
    with pytest.raises(InputError, match=r"line 8: .*also at line 3"):
        for_pool(TWEETS + "5,u1,True,,Yes,4.0")


@pytest.mark.parametrize(
    ("title", "shown", "hidden"),
    [
        ("private", "false", "true"),
        ("Public", "TRUE", "FALSE"),
        ("is_internal", "0", "1"),
        ("Internal note", "", "yes"),
        ("visibility", "public", "internal"),
        ("message_type", "reply", "Private Note"),
        ("comment.is_public", "t", "f"),
        ("Public comment", "Yes", "No"),
        ("IsPublished", "true", "false"),
        ("jsdPublic", "true", "false"),
        ("show_to_customer", "1", "0"),
        ("hidden_from_customer", "0", "1"),
        ("agents_only", "false", "true"),
        ("is_note", "false", "true"),
        ("visible_to", "everyone", "Agents"),
        ("part_type", "comment", "note_and_reopen"),
        ("channel", "email", "internal-note"),
        ("element", "comments", "work_notes"),
    ],
)
def test_private_rows_are_skipped_and_counted(for_pool, said, title, shown, hidden):
    rows = f"a,user,{QUESTION},{shown}\na,agent,A fraud,{hidden}\na,agent,{ANSWER},{shown}\n"
    assert for_pool(f"chat,role,text,{title}\n{rows}").chats == [Chat(TURNS, "a")]
    replies = for_pool(f"reply,{title}\nA fraud,{hidden}\n{ANSWER},{shown}\n").replies
    assert [reply.text for reply in replies] == [ANSWER]
    messages = [*(turn.as_dict() | {title: shown} for turn in TURNS), {"role": "agent", "content": "!", title: hidden}]
    assert for_pool(json.dumps({"messages": messages})).chats == [Chat(TURNS)]
    assert "used 2 rows and skipped 1 (1 private)" in said()[0] and "skipped 1 (1 private)" in said()[1]
    assert "left out 1 private message" in said()[2]


def test_other_marks_of_a_json_message(for_pool):
    notes = [{"role": "note"}, {"role": "agent", "metadata": {"private": True}}, {"role": "agent", "intern": True}]
    messages = [*(turn.as_dict() for turn in TURNS), *(note | {"content": "A fraud"} for note in notes)]
    assert for_pool(json.dumps({"messages": messages}), columns={"private": "intern"}).chats == [Chat(TURNS)]


@pytest.mark.parametrize("title", ["internal_id", "public_id", "account_type", "note", "publisher"])
def test_a_column_that_only_sounds_like_a_mark_is_none(for_pool, title):
    assert len(for_pool(f"reply,{title}\nA,0\nB,1\nC,private\n").replies) == 3


def test_a_private_mark_is_never_guessed(for_pool):
    content = f"chat,role,text,private\na,user,{QUESTION},no\na,agent,{ANSWER},vielleicht\n"
    with pytest.raises(InputError, match=r"line 3: 'private' .* must be true or false"):
        for_pool(content)
    assert for_pool(content, columns={"private": ""}).chats == [Chat(TURNS, "a")]
    renamed = content.replace("private", "intern").replace("vielleicht", "x")
    assert for_pool(renamed, columns={"private": "intern"}).chats == [Chat(TURNS[:1], "a")]
    with pytest.raises(InputError, match="no private column"):
        for_pool(renamed, columns={"private": "intren"})


def test_only_the_columns_that_are_named_become_a_chats_metadata(for_pool):
    content = f"chat,role,text,Shop,email\na,user,{QUESTION},north,a@example.org\na,agent,{ANSWER},,\n"
    assert for_pool(content).chats == [Chat(TURNS, "a")]
    assert for_pool(content, columns={"metadata": "shop"}).chats == [Chat(TURNS, "a", {"Shop": "north"})]
    with pytest.raises(InputError, match="line 2: this chat has more than one 'Shop'"):
        for_pool(content + "a,user,Hello,south,\n", columns={"metadata": "shop,email"})
