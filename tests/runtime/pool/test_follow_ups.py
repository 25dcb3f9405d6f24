"""Conversations that no single message explains, and FAQs as teams write them."""

import pytest

from matcher import Pool
from tests.faqs import answer, from_user, nearest

CANCEL = "I want to cancel my order"
FOOTER = (
    "This e-mail and its attachments are confidential and may be privileged. If you are not the addressee, please "
    "notify the sender immediately and delete all copies. Northwind Trading accepts no responsibility for any loss "
    "that arises from its use. Registered office: 4 Mill Lane, Leeds."
)
HOTEL = {
    "gym-place": ("Where is the gym?", "The gym is on the second floor, next to the lifts."),
    "gym-price": ("How much does the gym cost?", "The gym costs 10 euros a day."),
    "gym-hours": ("When is the gym open?", "The gym is open from 6 am to 11 pm."),
    "spa-place": ("Where is the spa?", "The spa is in the basement."),
    "spa-price": ("How much does the spa cost?", "The spa costs 35 euros a visit."),
    "spa-hours": ("When is the spa open?", "The spa is open from 9 am to 8 pm."),
}
SHOP = {
    "track": ("How do I follow my shipment?", "Use the link in your confirmation e-mail."),
    "return": ("How do I return an item?", "Print a label from your account."),
    "pay": ("Which payment methods do you accept?", "Cards and bank transfer."),
    "password": ("How do I reset my password?", "Choose Forgot password."),
    "hours": ("When are you open?", "Monday to Friday, 9 to 5."),
}
GERMAN = {
    "paket": ("Wo ist meine Bestellung?", "Den Link zur Sendung finden Sie in Ihrer E-Mail."),
    "retoure": ("Wie kann ich einen Artikel zurückgeben?", "Drucken Sie das Etikett in Ihrem Konto aus."),
    "zahlung": ("Welche Zahlungsarten gibt es?", "Karte, Rechnung und Überweisung."),
    "passwort": ("Ich habe mein Passwort vergessen", "Wählen Sie Passwort vergessen."),
    "zeiten": ("Wann haben Sie geöffnet?", "Montag bis Freitag, von 9 bis 17 Uhr."),
}


@pytest.fixture
def faq(starter, tmp_path):
    """Makes a pool with one question for each reply."""
    with Pool.open(tmp_path / "pool.db", starter) as pool:

        def fill(replies):
            pool.add([{"id": id, "text": text, "questions": [question]} for id, (question, text) in replies.items()])
            return pool

        yield fill


@pytest.mark.parametrize("refusal", ["no thanks", "No.", "not now"])
def test_a_declined_offer_is_not_answered(desk, refusal):
    assert answer(desk, [CANCEL, "Shall I explain how that works?", refusal]) in (None, "goodbye")


@pytest.mark.parametrize(
    ("messages", "right"),
    [
        (["Hi", "Would you like to close your account?", "yes"], "delete-account"),
        (["Hello", "Do you need an invoice?", "yes please"], "invoice"),
        ([CANCEL, "Shall I explain how that works?", "yes"], "cancel"),
        (["Where is my refund?", "Please give me your order number", "48213"], "refund"),
        (["It is about my order", "Do you want to track it or cancel it?", "cancel"], "cancel"),
        (from_user("What's the capital of Australia?", "refund please"), "refund"),
        ("Is American Express OK?", "payment"),
    ],
)
def test_the_reply_is_to_what_the_user_wants_now(desk, messages, right):
    assert answer(desk, messages) == right


def test_sorry_i_meant_replaces_the_request(desk):
    assert answer(desk, [CANCEL, desk.get("cancel").text, "sorry, I meant return it"]) == "return"


def test_a_picture_after_an_answer_does_not_get_that_answer_again(desk):
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}]}
    answered = [*from_user("My item arrived damaged"), {"role": "assistant", "content": desk.get("damaged").text}]
    assert answer(desk, [*answered, picture]) is None


@pytest.mark.parametrize(
    "below", [f"\n\n{FOOTER}", f" {FOOTER}", "\n\nBest wishes\nAna Quimby\nHead of Sales\n020 7946 0000"]
)
def test_a_footer_or_a_signature_changes_no_reply(desk, below):
    assert answer(desk, f"Could you send me a receipt?{below}") == "invoice"


@pytest.mark.parametrize(
    ("first", "then", "right"),
    [
        ("gym-place", "How much is it?", "gym-price"),
        ("spa-place", "How much is it?", "spa-price"),
        ("spa-price", "and when is it open?", "spa-hours"),
        ("gym-price", "And the spa?", "spa-price"),
        ("spa-hours", "sorry, I meant the gym", "gym-hours"),
        ("gym-place", "When is the spa open?", "spa-hours"),
        ("gym-price", "And the pool?", None),
        ("gym-price", "great, thanks", None),
    ],
)
def test_a_follow_up_keeps_what_it_does_not_change(faq, first, then, right):
    assert answer(faq(HOTEL), [*HOTEL[first], then]) == right


def test_the_reply_names_the_turn_and_the_question_that_decided(desk):
    (reply,) = nearest(desk, ["My package has not arrived", "Please give me your order number", "48213"], top_k=1)
    assert (reply.matched_turn, reply.matched) == ("My package has not arrived", "My package hasn't arrived yet")


def test_one_question_for_each_reply_is_enough(faq):
    assert answer(faq(SHOP), "where's my parcel") == "track"


def test_a_product_that_the_faq_lacks_gets_silence(faq):
    pool = faq(
        {
            "tarnbook": ("What is Tarnbook?", "Tarnbook is a notebook app."),
            "sync": ("What is Tarnbook Sync?", "It keeps your notes the same on all devices."),
        }
    )
    assert [answer(pool, text) for text in ("What is Tarnbook Pay?", "what's tarnbook sync")] == [None, "sync"]


@pytest.mark.parametrize(
    ("message", "right"),
    [
        ("Verkaufen Sie auch Gutscheine?", None),
        ("Wie kann ich meine Adresse ändern?", None),
        ("Ich möchte mit einem Menschen sprechen", None),
        ("Passwort vergessen", "passwort"),
        ("wo ist denn meine Bestellung", "paket"),
    ],
)
def test_a_language_that_the_model_does_not_read_goes_by_spelling(faq, message, right):
    assert answer(faq(GERMAN), message) == right
