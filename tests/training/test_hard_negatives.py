"""The wrong replies that training makes, and what every architecture learns from them."""

import numpy as np
import pytest

from matcher import Matcher
from matcher.data.sources import Source
from matcher.export.weights import load_network
from matcher.runtime.folder import TOKENIZER, ModelFolder
from matcher.runtime.text.messages import alternate
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.corpus import training_corpus
from matcher.training.dataset.hard_negatives import HardNegatives
from matcher.training.losses.pairs import PairLoss
from matcher.training.options import TrainingOptions
from tests.chats import TOPICS, make_chats


def test_only_a_detail_of_the_conversation_is_changed():
    misses = HardNegatives()
    assert misses.wrong_detail(alternate(["hi"]), "We open at 9 in Leeds") is None
    misses.wrong_detail(alternate(["I am maria"]), "Hello there, Maria")
    changed = {misses.wrong_detail(alternate(["I am Ahmed"]), "Thanks, Ahmed. We open at 9.") for _ in range(40)}
    assert changed - {None} == {"Thanks, Maria. We open at 9."}
    changed = {misses.wrong_detail(alternate(["room 407"]), "Is 407 on floor 4?") for _ in range(20)} - {None}
    assert changed and all(
        sum(a != b for a, b in zip(text, "Is 407 on floor 4?", strict=True)) == 1 for text in changed
    )
    assert all(text.endswith("floor 4?") for text in changed)


@pytest.mark.parametrize(
    ("message", "reply", "word"),
    [
        ("Is my subscription due?", "It renews on the first of each month.", "subscription"),
        ("Где моя квитанция?", "Мы отправили её вам сегодня рано утром.", "квитанция"),
        ("退款", "我们今天已经为您办理好了。", "退款"),
    ],
)
def test_empty_replies_borrow_the_users_word_in_any_script_and_are_never_the_right_one(message, reply, word):
    negatives = HardNegatives()
    made = [negatives.for_reply(alternate([message]), reply) for _ in range(300)]
    empty = [one.text for one in made if one and one.is_empty]
    assert sum(word in text for text in empty) > len(empty) / 2 > 40
    assert any(text.count(word) >= 4 for text in empty) and any(text.count(word) == 1 for text in empty)
    assert reply not in [one.text for one in made if one]


@pytest.mark.parametrize("text", ["", "?", "12", "👍", "{word} {0}", "a" * 5000])
def test_any_text_gets_a_negative_or_none(text):
    negatives = HardNegatives()
    for turns in (alternate([text]), alternate(["my parcel", "ok", text])):
        made = [negatives.for_reply(turns, reply) for reply in [text, "Which parcel?"] * 30]
        assert all(one is None or one.text for one in made)


def test_a_reply_that_shares_a_word_comes_from_an_earlier_chat():
    negatives = HardNegatives()
    for reply in ["Your voucher is spent.", *["Fine."] * 500]:
        negatives.for_reply(alternate(["hi"]), reply)
    assert {negatives.off_the_point("voucher") for _ in range(30)} == {"Your voucher is spent.", "voucher."}


@pytest.mark.parametrize("arch", ["smn-dynamic", "dua"])
def test_the_papers_models_meet_the_agents_earlier_reply_unless_it_is_right(trained, arch):
    folder = ModelFolder.read(trained(arch))
    tokenizer = TextTokenizer(folder.files[TOKENIZER].decode(), 20)
    corpus = training_corpus(
        [(Source([["hi", "hello", "bye", "goodbye"], ["a", "ok", "b", "ok"]]), False)], tokenizer, 4
    )
    loss = PairLoss(load_network(folder), corpus, TrainingOptions())
    met = set(zip(*loss.hard_negatives(np.arange(4), np.random.default_rng(0)), strict=True))
    assert (1, corpus.replies[0]) in met and (3, corpus.replies[2]) not in met


@pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic", "dua"])
def test_a_trained_model_prefers_the_right_reply_to_a_keyword_and_to_its_own_last_reply(trained, arch):
    with Matcher.load(trained(arch), device="cpu") as matcher:
        beats_keyword = [
            matcher.rank(question, [" ".join([max(question.split(), key=len)] * 4), answer])[0].text == answer
            for questions, answer in TOPICS.values()
            for question in questions
        ]
        chats = [[message["content"] for message in chat["messages"]] for chat in make_chats(20, seed=5)]
        beats_repeat = [matcher.rank(chat[:3], [chat[1], chat[3]])[0].text == chat[3] for chat in chats]
    assert np.mean(beats_keyword) >= 0.9 and np.mean(beats_repeat) >= 0.9
