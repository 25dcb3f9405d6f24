import pytest

from matcher.data.conversations import conversation_keys, digest, trained_conversations
from matcher.data.records import Group
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.messages import Turn, alternate


def chat(texts, id=None):
    return Chat(tuple(Turn(1 + place % 2, text) for place, text in enumerate(texts)), id)


def said(number):
    return ["/start", "Welcome!", "help", "With what?", *(f"line {line} of chat {number}" for line in range(6))]


def count(*files):
    key = conversation_keys(*files)
    return len({key(record) for records in files for record in records})


@pytest.mark.parametrize(
    "again",
    [
        lambda texts: texts,
        lambda texts: texts[:5],
        lambda texts: [*texts, "one more", "and another"],
        lambda texts: [*texts[6:], "one more", "and another"],
        lambda texts: [*texts[:-1], f"{texts[-1]} and the next message"],
        lambda texts: [*texts[:6], "[removed]", *texts[7:]],
        lambda texts: [f" {text.upper()} " for text in texts],
    ],
    ids=["copy", "earlier", "grown", "later window", "last message grew", "edited", "other spelling"],
)
def test_exports_of_one_chat_are_one_conversation(again):
    assert count([chat(said(n)) for n in range(20)], [chat(again(said(n))) for n in range(20)]) == 20


def test_a_shared_opening_links_nothing():
    assert count([chat(said(n)) for n in range(20)] + [chat(said(0)[:2]), chat(said(0)[:4])]) == 22


@pytest.mark.parametrize("others", [1, 2, 5])
def test_two_exports_of_a_long_chat_do_not_draw_in_others_that_share_its_greeting(others):
    long = ["hi", "Hello!", *(f"line {line}" for line in range(28))]
    short = [chat([*long[:2], f"question {n}", f"answer {n}"]) for n in range(others)]
    assert count([chat(long), chat(long[:28]), *short]) == count([*short, chat(long[:28]), chat(long)]) == 1 + others


def test_groups_that_are_cut_from_a_chat_are_one_conversation():
    texts = [(said(n), end) for n in range(20) for end in (5, 7, 9)]
    assert count([Group(alternate(own[end - 5 : end]), ("no", own[end]), (0, 1)) for own, end in texts]) == 20


def test_an_id_links_unless_it_is_a_row_number():
    monday = [chat(said(n), f"ticket-{n}") for n in range(20)]
    tuesday = [chat([f"any news on {n}?", f"Yes, on {n}."], f"ticket-{n}") for n in range(18, 30)]
    assert count(monday, tuesday) == 30
    assert count(monday, [chat(said(100 + n), f"ticket-{n}") for n in range(5)]) == 25
    assert count(monday, [chat([said(n)[-1], f"and {n} more"], f"ticket-{n}") for n in range(20)]) == 20


def test_a_trained_chat_is_known_when_it_has_grown_and_a_trained_greeting_is_not():
    trained = {digest(chat(said(0)[:7])), digest(chat(said(1))), digest(chat(said(0)[:2]))}
    records = [chat(said(n)) for n in range(5)]
    key = conversation_keys(records)
    assert trained_conversations(records, key, trained) == {key(records[0]), key(records[1])}
    assert not trained_conversations(records[2:3], key, trained)
