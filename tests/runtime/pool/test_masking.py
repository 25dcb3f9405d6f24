import pytest
from hypothesis import given
from hypothesis import strategies as st

from matcher.runtime.masking import mask_chats
from matcher.runtime.text.chats import read_chat


def masked(*texts):
    """The last of some texts, which alternate from the customer on."""
    return mask_chats([read_chat(list(texts)).turns])[0][-1].text


@pytest.mark.parametrize(
    ("detail", "name"),
    [
        ("ana.lopez+shop@example.co.uk", "email"),
        ("ana dot lopez at example dot com", "email"),
        ("+44 20 7946 0958", "phone"),
        ("(415) 555-0132", "phone"),
        ("415.555.0132", "phone"),
        ("06 12 34 56 78", "phone"),
        ("4111 1111 1111 1111", "card"),
        ("4111-1111-1111-1111", "card"),
        ("7512073443", "number"),
        ("078-05-1120", "number"),
        ("DE89 3704 0044 0532 0130 00", "number"),
        ("FN452218U8", "code"),
        ("ORD-2024-88123", "code"),
        ("1Z999AA10123456784", "code"),
        ("@ana_lopez", "username"),
        ("221B Baker Street, London NW1 6XE", "address"),
        ("12 elm st, springfield, il 62704", "address"),
        ("Hauptstraße 5", "address"),
        ("Flat 2, 7 Primrose Hill, Leeds", "address"),
        ("5 St. John's Road", "address"),
        ("pa34 4db", "address"),
        ("SS24 UYP", "code"),
        ("L-O-P-E-Z", "code"),
        ("shop.example/account/lopez", "link"),
        ("https://drive.example.com/file/abc", "link"),
    ],
)
def test_what_a_customer_types_is_masked_on_both_sides(detail, name):
    assert masked(f"Here: {detail}") == f"Here: {{{name}}}"
    assert masked(f"Here: {detail}", f"So that is {detail}, right?") == f"So that is {{{name}}}, right?"


@pytest.mark.parametrize(
    ("chat", "expected"),
    [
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
        (["my booking ref is QWERTZ", "QWERTZ is confirmed"], "{code} is confirmed"),
        (["Me llamo Lucía", "Gracias Lucía"], "Gracias {name}"),
        (["我叫王伟，电话13812345678", "王伟您好，是13812345678吗"], "{name}您好，是{phone}吗"),
        (["Which number?", "I have your number as 415-555-0132."], "I have your number as {phone}."),
        (["Which?", "We will call you on 415-555-0132."], "We will call you on {phone}."),
        (["Which?", "I sent it to ana@example.com."], "I sent it to {email}."),
        (["Which?", "The card ending in 4242."], "The card ending in {number}."),
        (["Where?", "See https://shop.example/track/88123456."], "See {link}."),
        (["hi", "Your date of birth?", "3 May 1984", "Was that 3 May 1984?"], "Was that {date}?"),
        (["my password is hunter", "Never send hunter in a chat"], "Never send {code} in a chat"),
        (["hi", "Your account ID?", "QWHZKPLMNB", "QWHZKPLMNB is closed"], "{code} is closed"),
        (["hi", "Your booking reference?", "It's GMKCJR", "I found GMKCJR."], "I found {code}."),
        (["my reference is BAZUXX please cancel", "BAZUXX is cancelled"], "{code} is cancelled"),
        (["my order is DAMAGED", "Sorry that it is damaged."], "Sorry that it is damaged."),
        (["hi", "Your number plate?", "901 FSA", "I added 901 FSA."], "I added {code}."),
        (["Where?", "See https://shop.example/manage?surname=Okafor"], "See {link}"),
        (["Is it late?", "Safe travels, Priya."], "Safe travels, {name}."),
        (["hi i'm priya raman and it is late", "Sorry priya, is raman right?"], "Sorry {name}, is {name} right?"),
        (["It is late. Thanks, Priya Raman", "Is Raman right?"], "Is {name} right?"),
        (["Where is it?", "Thank you, Mr van der Berg."], "Thank you, Mr {name}."),
        (["hi", "Your DOB?", "one moment", "No rush.", "12th March 85"], "{date}"),
        (["my birthday is 3 May 1980", "Noted 03/05/1980."], "Noted {date}."),
        (["hi", "Your name and reference?", "ref {code}"], "ref {code}"),
        (["ring 07700 900123 pm is best"], "ring {phone} pm is best"),
        (["order 12345678 10:30 please"], "order {number} 10:30 please"),
    ],
)
def test_details_are_found_by_what_is_said_of_them(chat, expected):
    assert masked(*chat) == expected


@pytest.mark.parametrize(
    "reply",
    [
        "Call us on 020 7946 0000, or write to support@shop.example.",
        "The line is 1-800-555-0199.",
        "See https://shop.example/returns or https://help.shop.example/articles/360012345-refunds.",
        "Our shop is at 12 High Street.",
        "Ring the harbour office on 01631 555 010, or write to tickets@shop.example.",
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
    ],
)
def test_what_is_the_teams_stays(reply):
    assert masked("I am Looking for help with my Calvin Klein jeans", reply) == reply


@pytest.mark.parametrize(
    ("chat", "expected"),
    [
        (["I am locked out", "Here is your new password: qwzkvbrtxa"], "Here is your new password: {code}"),
        (["I am locked out", "Your new password is sunflower."], "Your new password is {code}."),
        (["I am locked out", "Your username is alopez"], "Your username is {username}"),
        (["I am locked out", "alo1 is your temporary username."], "{username} is your temporary username."),
        (["I am locked out", "That is your new password."], "That is your new password."),
        (["I am locked out", "Your new password is reset."], "Your new password is reset."),
        (["I am locked out", "Your account is overdue."], "Your account is overdue."),
        (["hi", "I can send a voucher.", "Yes please", "Enter KXQPL at checkout."], "Enter {code} at checkout."),
        (["Who delivers?", "It comes by FEDEX."], "It comes by FEDEX."),
        (["hi", "What is your mother's maiden name?", "Okafor", "Okafor matches."], "{name} matches."),
        (["hi", "Your security question is your first pet.", "biscuit", "Not biscuit."], "Not {code}."),
    ],
)
def test_a_secret_of_letters_alone_is_masked(chat, expected):
    assert masked(*chat) == expected


@pytest.mark.parametrize("lead", ["Your new password is:", "Here is your new password."])
def test_a_password_that_follows_in_its_own_message_is_masked(lead):
    said = [{"role": "assistant", "content": text} for text in (lead, "sunflower")]
    assert masked({"role": "user", "content": "I am locked out"}, *said) == "{code}"


def test_a_code_that_agents_give_in_three_chats_is_the_teams():
    chats = [read_chat([f"any offers{'?' * n}", "Use the code SPRING."]).turns for n in range(3)]
    assert {turns[-1].text for turns in mask_chats(chats)} == {"Use the code SPRING."}


def test_a_brand_is_no_name():
    chat = ["hi", "Your name?", "Ana Lopez", "Which brand?", "Calvin Klein", "We have Calvin Klein, Ana."]
    assert masked(*chat) == "We have Calvin Klein, {name}."


def test_a_number_is_the_teams_once_agents_bring_it_up_in_three_chats():
    def replies(times):
        chats = [read_chat([f"hi {'!' * n}", "Try 415-555-0100."]).turns for n in range(times)]
        return {turns[-1].text for turns in mask_chats(chats)}

    assert (replies(2), replies(3)) == ({"Try {phone}."}, {"Try 415-555-0100."})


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
def test_only_an_invitation_to_get_in_touch_makes_a_detail_the_teams(reply):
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
