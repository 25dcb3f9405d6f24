"""`starter-large` and `starter-multilingual` themselves, with their encoders from Hugging Face."""

import numpy as np
import pytest

from matcher import Matcher, Pool
from matcher.runtime.pool.pool import model_for
from tests.chats import TOPICS

pytestmark = pytest.mark.integration

MESSAGE, CANDIDATES = "My puppy is ill", ["Try rebooting.", "Take the dog to a vet.", "My puppy is ill", ""]


@pytest.fixture(scope="module")
def large():
    with Matcher.load("starter-large", device="cpu") as loaded:
        yield loaded


def test_it_ranks_by_meaning_and_explains(large):
    best = large.rank(MESSAGE, CANDIDATES)[0]
    assert best.text == "Take the dog to a vet."
    assert sum(large.explain(MESSAGE, best.text).parts.values()) == pytest.approx(best.score, abs=1e-4)


def test_a_pool_remembers_it_by_name(large, tmp_path):
    with Pool.open(tmp_path / "pool.db", large) as pool:
        pool.add([{"id": name, "text": text, "questions": asked} for name, (asked, text) in TOPICS.items()])
        assert pool.reply("the package has not turned up", min_probability=0)[0].id == "delivery"
    assert model_for(tmp_path / "pool.db", None) == "starter-large"


def test_its_own_folder_gives_the_same_scores(large, tmp_path, cli):
    cli("export", "starter-large", "--out", tmp_path / "large")
    with Matcher.load(tmp_path / "large", device="cpu") as copy:
        assert copy.fingerprint == large.fingerprint
        np.testing.assert_array_equal(copy.score(MESSAGE, CANDIDATES), large.score(MESSAGE, CANDIDATES))


@pytest.fixture(scope="module")
def multilingual():
    with Matcher.load("starter-multilingual", device="cpu") as loaded:
        yield loaded


@pytest.mark.parametrize(
    ("message", "right", "wrong"),
    [
        ("Mein Hund ist krank, was soll ich tun?", "Gehen Sie mit ihm zum Tierarzt.", "Starten Sie den Rechner neu."),
        ("Моя собака заболела, что мне теперь делать?", "Отвезите её к ветеринару.", "Перезагрузите компьютер."),
        ("我的狗生病了，我该怎么办？", "请带它去看兽医。", "请重新启动电脑。"),
        ("मेरा कुत्ता बीमार है, मैं क्या करूँ?", "उसे पशु चिकित्सक के पास ले जाइए।", "कंप्यूटर फिर से चालू कीजिए।"),
    ],
)
def test_the_multilingual_one_reads_other_languages_whole(multilingual, message, right, wrong, caplog):
    ranked = multilingual.rank(message, [wrong, message, "", right])
    assert ranked[0].text == right and not any(one.truncated for one in ranked)
    assert not caplog.records


def test_a_question_finds_its_reply_in_another_language(multilingual, tmp_path):
    with Pool.open(tmp_path / "pool.db", multilingual) as pool:
        pool.add([{"id": name, "text": text, "questions": asked} for name, (asked, text) in TOPICS.items()])
        assert pool.reply("He olvidado mi contraseña", min_probability=0)[0].id == "password"
    assert model_for(tmp_path / "pool.db", None) == "starter-multilingual"


def test_the_large_one_names_the_multilingual_one(caplog):
    with Matcher.load("starter-large", device="cpu") as fresh:
        fresh.rank("Meine Bestellung ist immer noch nicht angekommen", ["Wir kümmern uns darum."])
    assert "starter-multilingual" in caplog.text


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("我忘记了我的密码", "密码想不起来了"),
        ("パスワードを忘れてしまいました", "パスワードが思い出せません"),
        ("Я забыл свой пароль", "Не помню пароль"),
    ],
)
def test_a_pool_trusts_the_multilingual_one_in_any_script(multilingual, tmp_path, stored, asked):
    with Pool.open(tmp_path / "pool.db", multilingual) as pool:
        pool.add([{"id": name, "text": text, "questions": asked} for name, (asked, text) in TOPICS.items()])
        # No word is shared with the English questions, so only the vectors can find the reply.
        assert pool.reply(stored, min_probability=0)[0].id == "password"
        questions, text = TOPICS["password"]
        pool.add([{"id": "password", "text": text, "questions": [*questions, stored]}])
        assert [reply.id for reply in pool.reply(asked)] == ["password"]
