"""A help desk's canned replies, asked as people write."""

import pytest

from matcher import Pool
from tests.faqs import answer, from_user, nearest

PARCEL = "Where is my parcel?"
TRACKING = "You can follow your parcel with the tracking link under Account > Orders."
WELCOME = "You're welcome! Is there anything else I can help with?"


@pytest.fixture
def asking(starter, tmp_path):
    """Stores each question with a reply of its own, and returns which of them a message gets."""
    with Pool.open(tmp_path / "pool.db", starter) as pool:

        def store(*questions):
            pool.add([{"id": text, "text": f"Answer {n}", "questions": [text]} for n, text in enumerate(questions)])
            return lambda message: answer(pool, message)

        yield store


@pytest.mark.parametrize(
    ("messages", "right"),
    [
        (from_user("I want a refund", "please"), "refund"),
        (from_user("I forgot my password", "anyone?", "hello??"), "password"),
        (from_user("Good evening", "can I pay by credit card"), "payment"),
        (from_user("hi", "my card", "it was declined", "thanks in advance"), "declined"),
        ([PARCEL, "Is it the order from Monday?", "no"], "track"),
        (["I was billed twice", "Was that today?", "yes", "With the same card?", "I think so"], "double-charge"),
        ([PARCEL, "Is it the order from Monday?", "Actually, how do I reset my password?"], "password"),
        (["I want a refund", "What is your order number?", "let me talk to a human"], "human"),
        (["Where is my refund?", "Which payment was it?", "When are you open"], "hours"),
        (["Where is my refund?", "Was it last week?", "thank you very much"], "refund"),
        ([PARCEL, "Do you want to cancel the order?", "yes cancel my order"], "cancel"),
        (from_user("Where is my refund?", "thank you very much"), "refund"),
        (from_user("Do you have a sauna and a swimming pool?", "Get me a manager"), "human"),
        (["Delete my account", "Are you sure?", "I do not want to delete my account"], None),
        (from_user("I want to cancel my order", "wait, don't cancel"), None),
        ([PARCEL, TRACKING, "I also need an invoice"], "invoice"),
        ([PARCEL, TRACKING, "thanks"], "thanks"),
        ([PARCEL, TRACKING, "thanks", WELCOME, "no, that is all"], "goodbye"),
    ],
)
def test_it_answers_what_the_user_is_asking_now(desk, messages, right):
    assert answer(desk, messages) == right


@pytest.mark.parametrize(
    "messages",
    [
        [PARCEL, TRACKING, "It has not moved", "It can take a day.", "Can you give me a recipe for lasagne?"],
        "I want a pizza",
        "Who won the football yesterday?",
        from_user("hello", "how tall is the Eiffel Tower"),
    ],
)
def test_another_subject_gets_silence(desk, messages):
    assert answer(desk, messages) is None


@pytest.mark.parametrize(
    ("message", "right"),
    [
        ("I don't want to cancel my order", None),
        ("Please do not delete my account", None),
        ("I don't want to cancel, I just need to change the delivery address", "address"),
        ("I'm not asking for a refund but where is my parcel", "track"),
        ("I can't cancel my order", "cancel"),
        ("Can't I pay with PayPal?", "payment"),
        ("Isn't postage free?", "delivery-time"),
        ("Great, that doesn't help", None),
        ("I don't want any marketing emails any more", "newsletter"),
    ],
)
def test_what_the_user_refuses_is_not_what_they_ask_for(desk, message, right):
    assert answer(desk, message) == right


def test_a_counterexample_counts_at_the_end_of_a_conversation(pool):
    pool.add(
        [{"id": "refund", "text": "Refunded.", "questions": ["I want a refund"], "counterexamples": ["Forget it"]}]
    )
    assert answer(pool, ["I want a refund", "Are you sure?", "yes"]) == "refund"
    assert answer(pool, ["I want a refund", "Are you sure?", "forget it!"]) is None


def test_a_yes_or_no_answers_the_follow_up_question_though_the_pool_has_a_reply_to_it(asking):
    ask = asking(PARCEL, "yes I think that is right", "no I do not think so")
    assert ask([PARCEL, "Was it sent on Monday?", "yes that is right"]) == PARCEL


def test_where_numbers_tell_questions_apart_another_number_gets_silence(asking):
    ask = asking("What is error 401?", "What is error 500?", "I was charged 5 dollars too much")
    assert ask("What is error 503?") is None
    assert ask("I was charged 8 dollars too much") == "I was charged 5 dollars too much"


def test_a_filter_or_an_exclusion_makes_no_other_reply_likely(desk):
    assert answer(desk, "How do I cancel my order?") == "cancel"
    assert answer(desk, "How do I cancel my order?", exclude_ids=["cancel"]) is None
    assert answer(desk, PARCEL, where={"team": "orders"}) == "track"
    assert answer(desk, PARCEL, where={"team": "billing"}) is None


@pytest.mark.parametrize(
    "questions",
    [
        ("Change from monthly to yearly", "Change from yearly to monthly"),
        ("Rule 1.3", "Rule 3.1"),
        ("केला चाहिए", "कील चाहिए"),
        ("பால் வேண்டும்", "பல் வேண்டும்"),
        ("চাল চাই", "চুল চাই"),
        ("👍", "👎"),
    ],
)
def test_a_stored_question_wins_as_it_stands(asking, questions):
    ask = asking(*questions)
    assert tuple(map(ask, questions)) == questions


@pytest.mark.parametrize(
    ("asked", "right", "other"),
    [
        ("I don't want to cancel", "I do not want to cancel", "I want to cancel"),
        ("i dont want to cancel it", "I do not want to cancel", "I want to cancel"),
        ("I want to cancel it", "I want to cancel", "I do not want to cancel"),
        ("please change from yearly to monthly", "Change from yearly to monthly", "Change from monthly to yearly"),
        ("what is rule 3.1", "Rule 3.1", "Rule 1.3"),
        ("Envio", "Envío", "Devolución"),
        ("που ειναι η παραγγελια μου", "Πού είναι η παραγγελία μου;", "Θέλω επιστροφή χρημάτων"),
        ("don hang cua toi o dau", "Đơn hàng của tôi ở đâu?", "Tôi muốn hoàn tiền"),
        ("👍🏽", "👍", "👎"),
    ],
)
def test_order_numbers_and_negation_count_but_accents_and_contractions_do_not(asking, asked, right, other):
    assert asking(other, right)(asked) == right


@pytest.mark.parametrize(
    ("asked", "right"), [("Helo", "greeting"), ("Thnaks", "thanks"), ("I forgot my pasword", "password")]
)
def test_a_typo_is_read_as_if_spelled_right(desk, asked, right):
    assert answer(desk, asked) == right


@pytest.mark.parametrize(
    "message",
    [
        "I need an invoice\n\nOn 3 May 2024, at 10:02, Shop <help@example.com> wrote:\n> Where is my order?",
        '<html><style>p {margin: 0}</style><body><p style="font-family: Arial">I need an invoice</p></body></html>',
        "<div>I need an invoice</div><blockquote>My card was declined. My payment failed.</blockquote>",
    ],
)
def test_quoted_mail_and_markup_are_left_out(desk, message):
    assert nearest(desk, message)[0] == nearest(desk, "I need an invoice")[0]


def test_a_question_about_markup_keeps_its_text(asking):
    questions = "What does <div> do?", "What does <span> do?", "Is a > b?", "Is a < c?"
    assert tuple(map(asking(*questions), questions)) == questions
