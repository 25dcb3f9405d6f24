"""What the shipped tagger and the patterns find in a chat. None of these chats is in its training data."""

import re
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from matcher import InputError
from matcher.runtime.masking import TeamRules, mask_chats
from matcher.runtime.masking.tagger import TAGS, shipped_tagger
from matcher.runtime.masking.tokens import UNKNOWN
from matcher.runtime.text.chats import read_chat


def masked(*texts):
    """The last of some texts, which alternate from the customer on."""
    return mask_chats([read_chat(list(texts)).turns])[0][-1].text


@pytest.mark.parametrize(
    ("detail", "name"),
    [
        ("ana.lopez+shop@example.co.uk", "email"),
        ("ilse＠example.com", "email"),
        ("ilse.brandvold@ example.com", "email"),
        ("ilse @ example.com", "email"),
        ("+44 20 7946 0958", "phone"),
        ("4111 1111 1111 1111", "card"),
        ("4111-1111-1111-1111", "card"),
        ("10.0.0.7", "ip"),
        ("2001:db8:85a3::8a2e:370:7334", "ip"),
        ("3C:22:FB:9A:10:5E", "mac"),
        ("aa-bb-cc-dd-ee-ff", "mac"),
        ("3c22.fb9a.105e", "mac"),
        ("shop.example/account/lopez", "link"),
        ("http://10.0.0.7/reset?token=abcdef", "link"),
        ("https://drive.example.com/file/abc", "link"),
    ],
)
def test_what_has_a_fixed_shape_is_masked_on_both_sides(detail, name):
    assert masked(f"Here: {detail}") == f"Here: {{{name}}}"
    assert masked(f"Here: {detail}", f"So that is {detail}, right?") == f"So that is {{{name}}}, right?"
    assert masked("Which is it?", f"You have registered {detail}.") == f"You have registered {{{name}}}."


@pytest.mark.parametrize(
    "detail",
    [
        *("ana dot lopez at example dot com", "(415) 555-0132", "415.555.0132", "06 12 34 56 78", "7512073443"),
        *("078-05-1120", "DE89 3704 0044 0532 0130 00", "FN452218U8", "ORD-2024-88123", "1Z999AA10123456784"),
        *("@ana_lopez", "221B Baker Street, London NW1 6XE", "12 elm st, springfield, il 62704", "Hauptstraße 5"),
        *("Flat 2, 7 Primrose Hill, Leeds", "5 St. John's Road", "pa34 4db", "SS24 UYP", "L-O-P-E-Z"),
    ],
)
def test_what_a_customer_types_is_masked_on_both_sides(detail):
    """Nothing says what it is, so any placeholder will do."""
    assert re.fullmatch(r"Here: \{[a-z]+\}", masked(f"Here: {detail}"))
    assert re.fullmatch(r"So that is \{[a-z]+\}, right\?", masked(f"Here: {detail}", f"So that is {detail}, right?"))


@pytest.mark.parametrize(
    ("chat", "expected"),
    [
        (["hi", "What is your CVV?", "317", "I have entered 317."], ["{pin}", "I have entered {pin}."]),
        (["HI THIS IS PRIYA NANDAKUMAR", "Hello Priya."], ["HI THIS IS {name}", "Hello {name}."]),
        (["Ilse Brandvold <ilse@example.com>", "Noted, Brandvold."], ["{name} <{email}>", "Noted, {name}."]),
        (["I am Happy Singh", "Happy to help, Happy Singh."], ["I am {name}", "Happy to help, {name}."]),
        (["My name is Siobhán O'Dwyer-Nkosi", "Is Nkosi last?"], ["My name is {name}", "Is {name} last?"]),
        (["send it to Oliver Brandt", "It goes to Oliver."], ["send it to {name}", "It goes to {name}."]),
        (["ok", "If it fails, just call back here Torsten"], ["ok", "If it fails, just call back here {name}"]),
        (["hi", "Hello, this is Marta from support."], ["hi", "Hello, this is {agent} from support."]),
        (["Hi, this is Wi-Fi trouble again", "Please restart your Wi-Fi router."], None),
    ],
)
def test_names_and_secrets_are_found_in_any_case_and_person(chat, expected):
    assert [turn.text for turn in mask_chats([read_chat(chat).turns])[0][-2:]] == (expected or chat)


def test_each_kind_of_detail_has_its_own_placeholder():
    reply = "Your new password is xk29fjq1. Use the promo code SAVE7QK for order 88231907."
    assert masked("hi", reply) == "Your new password is {password}. Use the promo code {promo} for order {order}."


def test_one_persons_value_does_not_fill_anothers_placeholder():
    chat = ["I am Ana Lopez. Please send it to Oliver Brandt", "Thanks Ana, it goes to Oliver. Bye, Ms Lopez."]
    assert masked(*chat) == "Thanks {name}, it goes to {name_2}. Bye, Ms {name}."


def test_a_detail_is_masked_wherever_its_chat_repeats_it():
    """The last mention is spelled otherwise, and further from the first than the tagger reads at once."""
    filler = ["And what then?", "Then press the button on the left, and wait for the light."] * 80
    chat = ["My voucher code is GIFT-CARD-SALE7", "Thanks.", *filler, "ok", "The gift card sale7 is over."]
    assert masked(*chat) == "The {promo} is over."


def test_the_teams_words_stay_and_its_patterns_are_masked():
    rules = TeamRules.read(["oliver brandt", "ORD"], {"member": r"M\d\d"})
    turns = read_chat(
        ["I am Ana, m12. Send it to Oliver Brandt", "M 12 gets the Oliver-Brandt, order ORD-88123."]
    ).turns
    assert mask_chats([turns], rules=rules)[0][1][1:] == (
        "{member} gets the Oliver-Brandt, order ORD-{order}.",
        ("member", "order"),
    )
    assert mask_chats([read_chat(["oliver.brandt@example.com"]).turns], rules=rules)[0][0].text == "{email}"


@pytest.mark.parametrize(
    ("keep", "mask", "cause"),
    [
        ("Wi-Fi", None, "keep must be a list"),
        (["--"], None, r"keep\[0\] must be a word"),
        (["a" * 101], None, "limit"),
        (None, ["M1"], "mask must map names"),
        (None, {"my id": "M1"}, "cannot name a placeholder"),
        (None, {"member": "M("}, "no regular expression"),
        (None, {"member": "(?a)(?u)a"}, "no regular expression"),
        (None, {"member": re.compile("M 1", re.VERBOSE)}, "flags"),
        (None, {"member": r"\d*"}, "matches an empty text"),
        (None, {f"kind{n}": "M" for n in range(101)}, "100 patterns"),
    ],
)
def test_a_bad_rule_is_refused(keep, mask, cause):
    with pytest.raises(InputError, match=cause):
        TeamRules.read(keep, mask)


@pytest.mark.parametrize(
    ("text", "mask", "expected"),
    [
        ("我的套餐：猎鹰", {"plan": "套餐：猎鹰"}, "我的{plan}"),
        ("Thanks {name}, I will tell the falcon.", {"name": "falcon"}, "Thanks {name}, I will tell the {name_2}."),
        ("my card is {4111 1111 1111 1111}, mail {{ana@example.com}}", {}, "my card is {card}, mail {email}"),
        ("my order is {88231907}", {"order": r"\d{8}"}, "my order is {order}"),
    ],
)
def test_braces_and_full_width_marks_hide_no_detail(text, mask, expected):
    assert mask_chats([read_chat([text]).turns], rules=TeamRules.read(None, mask))[0][0].text == expected


def test_a_pattern_that_stalls_is_refused(monkeypatch):
    monkeypatch.setattr("matcher.runtime.masking.team_rules._PATTERN_SECONDS", 0.05)
    with pytest.raises(InputError, match="'member' takes too long"):
        mask_chats([read_chat(["a" * 60 + "!"]).turns], rules=TeamRules.read(None, {"member": r"(a|aa)+\1$"}))


SAID_OF = [
    (["my name is ana lopez", "Thanks ana, one moment"], "Thanks {name}, one moment"),
    (["Hi, I'm José Núñez.", "I found the account of Jose Nunez."], "I found the account of {name}."),
    (["hi", "Your name, please?", "sure, its priya raman", "All set for priya"], "All set for {name}"),
    (["hi", "Who am I speaking with?", "Mary-Jane O'Neil", "Is Mary-Jane O'Neil right?"], "Is {name} right?"),
    (["hi", "May I have your name?", "Will Smith", "Thanks Will. I will check."], "Thanks {name}. I will check."),
    (["My name is May Lee", "May I have your order, May?"], "May I have your order, {name}?"),
    (["My name is Alessandro", "Bear with me Alesandro"], "Bear with me {name}"),
    (["My name is John Smith", "Log in as jsmith"], "Log in as {username}"),
    (["It broke.\nRegards,\nOlga", "I have sent Olga's refund"], "I have sent {name}'s refund"),
    (["Where is it?", "Hi Tomasz, let me look."], "Hi {name}, let me look."),
    (["Where is it?", "It has left, Mrs. Okafor."], "It has left, Mrs. {name}."),
    (["hello, im dave", "sorry to hear that dave"], "sorry to hear that {name}"),
    (["My daughter Emily needs a seat", "It is booked for Emily."], "It is booked for {name}."),
    (["The account is under Li Wei", "I see Li Wei's account"], "I see {name}'s account"),
    (["my booking ref is QWERTZ", "QWERTZ is confirmed"], "{order} is confirmed"),
    (["Me llamo Lucía", "Gracias Lucía"], "Gracias {name}"),
    (["我叫王伟，电话13812345678", "王伟您好，是13812345678吗"], "{name}您好，是{phone}吗"),
    (["Which number?", "I have your number as 415-555-0132."], "I have your number as {phone}."),
    (["Which?", "We will call you on 415-555-0132."], "We will call you on {phone}."),
    (["Which?", "I sent it to ana@example.com."], "I sent it to {email}."),
    (["Which?", "The card ending in 4242."], "The card ending in {number}."),
    (["Where?", "See https://shop.example/track/88123456."], "See {link}."),
    (["hi", "Your date of birth?", "3 May 1984", "Was that 3 May 1984?"], "Was that {date}?"),
    (["my password is hunter", "Never send hunter in a chat"], "Never send {password} in a chat"),
    (["hi", "Your account ID?", "QWHZKPLMNB", "QWHZKPLMNB is closed"], "{account} is closed"),
    (["hi", "Your booking reference?", "It's GMKCJR", "I found GMKCJR."], "I found {order}."),
    (["my reference is BAZUXX please cancel", "BAZUXX is cancelled"], "{order} is cancelled"),
    (["hi", "Your number plate?", "901 FSA", "I added 901 FSA."], "I added {code}."),
    (["Where?", "See https://shop.example/manage?surname=Okafor"], "See {link}"),
    (["Is it late?", "Safe travels, Priya."], "Safe travels, {name}."),
    (["hi i'm priya raman and it is late", "Sorry priya, is raman right?"], "Sorry {name}, is {name} right?"),
    (["It is late. Thanks, Priya Raman", "Is Raman right?"], "Is {name} right?"),
    (["Where is it?", "Thank you, Mr van der Berg."], "Thank you, Mr {name}."),
    (["hi", "Your DOB?", "one moment", "No rush.", "12th March 85"], "{date}"),
    (["my birthday is 3 May 1980", "Noted 03/05/1980."], "Noted {date}."),
    (["ring 07700 900123 pm is best"], "ring {phone} pm is best"),
    (["order 12345678 10:30 please"], "order {order} 10:30 please"),
    (["I am locked out", "Here is your new password: qwzkvbrtxa"], "Here is your new password: {password}"),
    (["I am locked out", "Your new password is sunflower."], "Your new password is {password}."),
    (["I am locked out", "Your username is alopez"], "Your username is {username}"),
    (["I am locked out", "alo1 is your temporary username."], "{username} is your temporary username."),
    (["hi", "I can send a voucher.", "Yes please", "Enter KXQPL at checkout."], "Enter {promo} at checkout."),
    (["hi", "What is your mother's maiden name?", "Okafor", "Okafor matches."], "{name} matches."),
    (["hi", "Your security question is your first pet.", "biscuit", "Not biscuit."], "Not {password}."),
]


@pytest.mark.parametrize(("chat", "expected"), SAID_OF)
def test_details_are_found_by_what_is_said_of_them(chat, expected):
    def words(text):
        return Counter(re.findall(r"\w+", re.sub(r"\{\w+\}", " ", text)))

    assert not words(masked(*chat)) - words(expected)


def test_most_of_those_get_the_right_kind_and_lose_no_other_word():
    """A miss above is a leak. One here only costs a suggestion, and each training run has a few."""
    wrong = [masked(*chat) for chat, expected in SAID_OF if masked(*chat) != expected]
    assert len(wrong) <= 0.15 * len(SAID_OF), wrong


NO_DETAILS = [
    "Our shop is at 12 High Street.",
    "It is 1250 SEK, or CHF 1295.",
    "We ship from Lyon, France.",
    "It costs $1,299.99, or 1250 euros, and Gold starts at $2000.",
    "We open 9am-5pm, 24/7 in 2025, from 09:00-17:30, until 2025-12-31.",
    "It takes 24-48 hours, or 3-5 days for the 256GB iPhone 15, under our 30-day policy.",
    "Error 0x80070005 needs version 10.2.1 and form DS-2019.",
    "Thanks again! Hello there. Okay, Great. Thank you, Sir.",
    "Sorry about that. Essentially, it is sold out.",
    "Your password is stored safely, and your ID is required.",
    'Send {"name": 1} to {url}.',
]
NEAR_MISSES = [
    ["my order is DAMAGED", "Sorry that it is damaged."],
    ["hi", "Your name and reference?", "ref {code}"],
    ["I am locked out", "That is your new password."],
    ["I am locked out", "Your new password is reset."],
    ["I am locked out", "Your account is overdue."],
    ["Who delivers?", "It comes by FEDEX."],
    ["hi", "Your name?", "Ana Lopez", "Which brand?", "Calvin Klein", "We have Calvin Klein."],
]


def test_most_of_what_only_looks_like_a_detail_stays():
    chats = [["I am Looking for help with my Calvin Klein jeans", reply] for reply in NO_DETAILS] + NEAR_MISSES
    wrong = [masked(*chat) for chat in chats if masked(*chat) != chat[-1]]
    assert len(wrong) <= 0.2 * len(chats), wrong


@pytest.mark.parametrize(
    "reply",
    [
        "Call us on 020 7946 0000, or write to support@shop.example.",
        "The line is 1-800-555-0199.",
        "See https://shop.example/returns or https://help.shop.example/articles/360012345-refunds.",
        "Ring the harbour office on 01631 555 010, or write to tickets@shop.example.",
    ],
)
def test_a_way_to_reach_the_team_stays_once_agents_give_it_in_three_chats(reply):
    def replies(times):
        return {
            turns[-1].text for turns in mask_chats([read_chat([f"hi{'!' * n}", reply]).turns for n in range(times)])
        }

    assert reply not in replies(2) and replies(3) == {reply}


@pytest.mark.parametrize("lead", ["Your new password is:", "Here is your new password."])
def test_a_password_that_follows_in_its_own_message_is_masked(lead):
    said = [{"role": "assistant", "content": text} for text in (lead, "sunflower")]
    assert masked({"role": "user", "content": "I am locked out"}, *said) == "{password}"


def test_a_code_that_agents_give_in_three_chats_is_the_teams():
    chats = [read_chat([f"any offers{'?' * n}", "Use the promo code SPRING20."]).turns for n in range(3)]
    assert {turns[-1].text for turns in mask_chats(chats)} == {"Use the promo code SPRING20."}
    assert {turns[-1].text for turns in mask_chats(chats[:2])} == {"Use the promo code {promo}."}


@pytest.mark.parametrize("reply", ["Is your number still {phone}?", "I sent the ticket to {email}."])
def test_a_customer_who_comes_back_does_not_make_a_detail_the_teams(reply):
    chats = [read_chat(["hi", reply.format(phone="415-555-0132", email="ana@example.com")]).turns] * 5
    assert {turns[-1].text for turns in mask_chats(chats)} == {reply}


@pytest.mark.parametrize(
    "reply",
    [
        "You registered with us as {email}.",
        "Our records show {phone}.",
        "Our courier will bring it to {address}.",
        "Our driver will call {phone} from outside.",
        "Phone number is {phone}.",
    ],
)
def test_what_an_agent_brings_up_once_is_masked(reply):
    assert masked("Which?", reply.format(email="ana@example.com", phone="415-555-0132", address="4 Elm Road")) == reply


PIECES = [
    "my name is ",
    "Ana",
    " ",
    "\n",
    "Mr. ",
    "@",
    "1",
    "55512",
    "(",
    "-",
    ".",
    "{",
    "}",
    "ß",
    "İ",
    "²",
    "名",
    "id: ",
]


@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=1).map("".join), min_size=1, max_size=4))
def test_any_text_is_masked_without_error_and_declares_what_was_put_in(texts):
    turns = read_chat(texts).turns
    for before, after in zip(turns, mask_chats([turns])[0], strict=True):
        assert all(f"{{{name}}}" in after.text for name in after.blanks)
        assert bool(after.blanks) == (after.text != before.text)


class Doubtful:
    """A tagger that is sure of an unknown word with a capital, and gives any other too low a chance."""

    vocabulary = shipped_tagger().vocabulary

    def tag(self, chat):
        has_a_capital = np.array([chat.text[start].isupper() for start in chat.starts])
        probabilities = np.zeros((len(chat.words), len(TAGS)))
        is_unknown = (chat.rows == UNKNOWN) & (chat.hashes != 0)
        probabilities[:, TAGS.index("name")] = np.where(has_a_capital, 1, 0.03) * is_unknown
        probabilities[:, 0] = 1 - probabilities.sum(axis=1)
        return probabilities


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        (["the zorblat broke"] * 60, "ask {name} about the zorblat"),
        (["the zorblat broke"] * 5, "ask qwyzzle about the zorblat"),
        (["i am Qwyzzle"] * 2, "ask {name} about the zorblat"),
        (["i am Qwyzzle"], "ask qwyzzle about the zorblat"),
    ],
)
def test_a_word_that_no_other_chat_holds_or_that_others_have_as_a_name_needs_less_evidence(others, expected):
    chats = [read_chat([text]).turns for text in ["ask qwyzzle about the zorblat", *others]]
    assert mask_chats(chats, tagger=Doubtful())[0][0].text == expected
