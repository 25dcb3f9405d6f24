"""The warning for text in a language that the model does not read."""

import pytest

from matcher import Matcher, Pool

FOREIGN = {
    "german": "Meine Bestellung ist immer noch nicht angekommen",
    "spanish": "Todavía no he recibido el pedido que hice la semana pasada",
    "french": "Je voudrais savoir quand mon remboursement sera effectué",
    "russian": "Где мой заказ, пожалуйста?",
    "chinese": "我的订单什么时候能送到？",
    "hindi": "मेरा ऑर्डर कब आएगा?",
}
ENGLISH = [
    "Hi, my parcel hasn’t arrived 😞",
    "It's QX-48213, for Zoë",
    "xkcd_fan_1987@qwertzmail.example or https://shop.example/ordrs/xyzzy",
    "sudo apt-get install libgtk2.0-dev fails with a dpkg error on xubuntu",
    "i cant recieve my pasword reset emial, plese help",
    "Przemyslaw Kowalczyk",
]


@pytest.fixture
def fresh():
    with Matcher.load(device="cpu") as matcher:
        yield matcher


def warnings(caplog):
    return [message for message in caplog.messages if "starter-multilingual" in message]


@pytest.mark.parametrize("language", FOREIGN)
def test_ranking_says_so_once_and_never_for_english(fresh, language, caplog):
    for text in ENGLISH:
        fresh.rank(text, ["One moment."])
    assert not warnings(caplog)
    for _ in range(3):
        fresh.rank(FOREIGN[language], ["OK"])
    assert len(warnings(caplog)) == 1 and FOREIGN[language] not in caplog.text


def test_adding_to_a_pool_says_so_once(fresh, tmp_path, caplog):
    with Pool.open(tmp_path / "pool.db", fresh) as pool:
        pool.add([{"id": "late", "text": "Wir prüfen das sofort.", "questions": [FOREIGN["german"]]}])
        assert len(warnings(caplog)) == 1
        pool.reply(FOREIGN["german"])
    assert len(warnings(caplog)) == 1


def test_asking_an_english_pool_says_so(fresh, tmp_path, caplog):
    with Pool.open(tmp_path / "pool.db", fresh) as pool:
        pool.add([{"id": "late", "text": "We will look into it.", "questions": ["My order has not arrived"]}])
        assert not warnings(caplog)
        pool.reply(FOREIGN["russian"])
    assert len(warnings(caplog)) == 1


def test_a_model_is_silent_on_what_it_was_trained_on(model, caplog):
    with Matcher.load(model, device="cpu") as matcher:
        matcher.rank(["我要退款", "退款已经发出。", "请给我退款"], ["退款已经发出。"])
        assert not warnings(caplog)
        matcher.rank(FOREIGN["russian"], ["OK"])
    assert len(warnings(caplog)) == 1
