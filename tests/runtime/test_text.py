import pytest

from matcher.runtime.text.markup import written_text
from matcher.runtime.text.tfidf import READ_CHARACTERS, words

QUESTION = "Where is my parcel?"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Envío RÁPIDO", ["envio", "rapido"]),
        ("Πού είναι;", ["που", "ειναι"]),
        ("Đơn hàng", ["don", "hang"]),
        ("केला चाहिए।", ["केला", "चाहिए"]),
        ("வணக்கம் নমস্কার", ["வணக்கம்", "নমস্কার"]),
        ("ok👍🏽👎", ["ok", "👍", "👎"]),
        ("ガス 환불", ["ガ", "ス", "환", "불", "ガス", "ス환", "환불"]),
    ],
)
def test_words_lose_their_accents_and_keep_their_vowels(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    "message",
    [
        f"{QUESTION}\n\nOn 3 May 2024, Shop <help@example.com> wrote:\n> Reset your password.\n> Thanks",
        f"{QUESTION}\r\n\r\nOn Fri, 3 May 2024 at 10:00, Shop\r\n<help@example.com> wrote:\r\n\r\nReset your password.",
        f"{QUESTION}\nAm 03.05.2024 um 10:00 schrieb Shop:\n> Passwort vergessen?",
        f"{QUESTION}\n-----Original Message-----\nFrom: Shop\nSubject: Password\n\nReset your password.",
        f"{QUESTION}\n\nFrom: Shop <help@example.com>\nSent: Friday\nTo: Ana\nSubject: Password\n\nReset it.",
        f"On 3 May, Shop wrote:\n> Reset your password.\n\n{QUESTION}",
        f"> Reset your password.\n{QUESTION}",
        f"{QUESTION}\n-- \nAna, head of invoices",
        f"<html><head><style>{'p {color: red} ' * 500}</style></head><body><p>{QUESTION}</p></body></html>",
        '<div style="font: 9pt Arial">Where is\n my <b>par</b>cel&#63;<!-- note --></div>',
        f"<div>{QUESTION}</div><div>On 3 May, Shop wrote:<blockquote><p>Reset your password.</p></blockquote></div>",
        "Where is my <strong>parcel</strong>?",
        f"{QUESTION}\n\n发件人: 商店 <help@example.com>\n发送时间: 2024年5月3日\n主题: 密码\n\n请重置密码。",
        f"{QUESTION}\n------------------ 原始邮件 ------------------\n请重置密码。",
        f"{QUESTION}\n在 2024年5月3日，商店 写道：\n请重置密码。",
        f"<pre>{QUESTION}\n\nOn 3 May, Shop wrote:\n&gt; Reset your password.\n</pre>",
        f"<p>{QUESTION}</p><pre>From: Shop\nSubject: Password\n\nReset your password.</pre>",
        f"{QUESTION}\n\n##- Please type your reply above this line -##\n\nReset your password.",
        f"{QUESTION}\n\nOn 3 May, Shop wrote:\n> ##- Bitte oberhalb dieser Zeile antworten -##\nReset your password.",
    ],
)
def test_quoted_mail_and_markup_are_left_out(message):
    assert written_text(message) == QUESTION


@pytest.mark.parametrize(
    "message",
    [
        "How do I centre a <div>?",
        "<div> or <span>?",
        "Is it <br> or <br/>?",
        "Do I close it with </div>?",
        "<div></div>",
        "Is a > b, or b < a?",
        "> 5 items",
        "我的包裹在哪里\n发件人：商店\n收件人：我",
        "Two lines\nof my own",
    ],
)
def test_a_message_about_markup_keeps_its_text(message):
    assert written_text(message) == message


@pytest.mark.parametrize("filler", ["\ufdfa", "<a>", "<b>x</b>", "Am schrieb \n", "> a\n", "\0\ud800<p>x</p>"])
def test_a_long_message_is_clipped(filler):
    assert 0 < len(written_text(filler * (100_000 // len(filler)))) <= READ_CHARACTERS
