import numpy as np
import pytest

from matcher import InputError, Pool
from matcher.runtime.pool import calibration, suggest
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.softmax import Case, Signal, choose, fit_weights, measure, read_weights
from matcher.runtime.pool.store import EVERY_REPLY
from matcher.runtime.pool.suggest.signals import SIGNALS, default_weights, sent_before, used_once
from matcher.runtime.text.chats import read_chat
from matcher.runtime.text.messages import alternate
from tests.chats import make_chats
from tests.faqs import nearest


def test_a_shortlist_marks_replies_sent_before_and_those_mined_once(pool):
    pool.add_chats([["hi", "Hello."], ["hey", "Hello."], ["yo", "Sup?"]], min_count=1)
    pool.add(["Welcome."])
    turns = alternate(["hi", "Hello.", "hi again"])
    with backend_of(pool).viewing({}) as view:
        shortlist = suggest.retrieve(view, Request(turns), EVERY_REPLY)
    marks = zip(shortlist.replies, sent_before(shortlist), used_once(shortlist), strict=True)
    assert {reply.text: found for reply, *found in marks} == {"Hello.": [1, 0], "Sup?": [0, 1], "Welcome.": [0, 0]}


def test_a_new_signal_is_one_function_and_one_default(tmp_path, matcher):
    def mentions_courier(shortlist):
        return ["courier" in reply.text for reply in shortlist.replies]

    SIGNALS.append(Signal(mentions_courier, default=100.0))
    try:
        with Pool.open(tmp_path / "pool.db", matcher) as pool:
            pool.add_chats(make_chats(40), min_count=1)
            assert "courier" in nearest(pool, "when do you open")[0].text
            examples = [example for chat in make_chats(30, seed=5) for example in read_chat(chat).examples()]
            assert calibration.fit_chats(backend_of(pool), examples, {})["mentions_courier"] < 100
    finally:
        SIGNALS.pop()


def test_the_eleven_weights_of_format_1_get_their_names():
    weights = read_weights([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 0.5])
    assert weights.keys() <= default_weights().keys()
    assert (weights["log_share"], weights["used_once"], weights["none"], weights["ceiling"]) == (2, 6, 7, 0.5)


@pytest.mark.parametrize("stored", [[1.0] * 10, {"logit": "1"}, {"logit": float("nan")}, {"ceiling": 0}, "1", None])
def test_what_is_no_calibration_is_refused(stored):
    with pytest.raises(InputError, match="calibration"):
        read_weights(stored)


def test_fitting_recovers_the_weights_behind_the_data():
    def strong(rows):
        return rows[:, 0]

    def constant(rows):
        return 0

    def none(rows):
        return 1

    signals = [Signal(strong), Signal(constant), Signal(none, for_none=True)]
    rng, truth, cases = np.random.default_rng(0), {"strong": 1.5, "constant": 7, "none": 2, "ceiling": 0.8}, []
    for _ in range(3000):
        features = measure(signals, 2 * rng.normal(size=(5, 1)))
        chances = choose(signals, features, truth).probabilities
        cases.append(Case(features, np.arange(5) == rng.choice(6, p=[*chances, 1 - chances.sum()])))
    fitted = fit_weights(
        signals, [Case(f, 1.0 * credit) for f, credit in cases], {"strong": 0, "constant": 7, "none": 0}
    )
    assert fitted == pytest.approx(truth, rel=0.1)
