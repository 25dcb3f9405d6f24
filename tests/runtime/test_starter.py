"""What the bundled weights must do. The pinned scores show a change in tokenizing or export."""

import numpy as np
import pytest

from matcher.runtime.matcher import engine_of

MESSAGES = [
    "Hi, my parcel hasn’t arrived 😞",
    "Sorry to hear that! What is the order number?",
    "It's QX-48213, for Zoë",
]
PINNED = {
    "Thank you, Zoë. Order QX-48213 is on its way.": 11.560,
    "What kind of food would you like?": 1.906,
    "您的包裹明天到。": 0.842,
    "one moment " * 40: -0.584,
}
CONVERSATIONS = [
    (["I need a table for two", "Which city?", "San Jose"], "What kind of food would you like?"),
    (
        ["My laptop will not start", "Is it plugged in?", "Yes, and the light is on"],
        "Try holding the power button down.",
    ),
    (["I want to return these boots", "May I have your name?", "Ana Ruiz"], "Thanks, Ana. What is the order number?"),
]


def test_its_scores_are_pinned(starter):
    assert starter.score(MESSAGES, list(PINNED)) == pytest.approx(list(PINNED.values()), abs=2e-3)


@pytest.mark.parametrize(("messages", "reply"), CONVERSATIONS)
def test_a_reply_beats_echoes_and_blanks(starter, messages, reply):
    echoes = [*messages, *(message.lower() + "!" for message in messages)]
    assert starter.rank(messages, [*echoes, "", "  ", reply])[0].text == reply


@pytest.mark.parametrize(("messages", "reply"), CONVERSATIONS)
def test_a_reply_beats_any_long_word_of_the_conversation_said_four_times(starter, messages, reply):
    repeats = [" ".join([word] * 4) for message in messages for word in message.split() if len(word) > 4]
    assert starter.rank(messages, [*repeats, reply])[0].text == reply


def test_a_reply_with_a_wrong_detail_loses(starter):
    messages = ["Book a table at Marlowe for 4 people", "At what time?", "At 7 pm"]
    right = "Please confirm: a table at Marlowe for 4 at 7 pm."
    wrong = [right.replace("Marlowe", "Nopa"), right.replace("4", "5"), right.replace("7", "9")]
    assert starter.rank(messages, [*wrong, right])[0].text == right


def test_a_line_that_an_agent_would_repeat_stays_possible(starter):
    again = "Is there anything else I can help you with?"
    messages = [
        "What is my balance?",
        "It is $420.",
        again,
        "Yes, and my savings?",
        "That account holds $900.",
        "Thanks",
    ]
    assert starter.rank(messages, ["Your flight leaves at 6 pm.", "The film starts at nine.", again])[0].text == again


def test_meanings_ignore_the_way_of_typing_and_keep_other_texts_apart(starter):
    def cosine(*texts):
        return np.dot(*engine_of(starter).vectors(texts, "turn"))

    assert cosine("Where is the CAFÉ?", "where is the cafe?") == pytest.approx(1, abs=1e-4)
    assert cosine("I would like to cancel my reservation", "i would like to cancel my reservaton") > 0.8
    assert cosine("My parcel is late", "The package has not arrived") > cosine("My parcel is late", "My tea is cold")
    for texts in [("👍", "😡"), ("🍕", "🚗"), ("退款", "你好"), ("спасибо", "возврат")]:
        assert cosine(*texts) < 0.85, texts
