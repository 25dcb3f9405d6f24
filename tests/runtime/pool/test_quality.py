"""The marked sample stays fair while the pool is edited, and dismissed gaps stay away."""

import numpy as np
import pytest

from matcher import Pool
from matcher.runtime.errors import ConflictError
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.traffic import gaps, quality
from matcher.runtime.pool.traffic.recording import Decision, Names, Retention, record
from matcher.runtime.text.messages import alternate

PARCEL, REFUND, JOKE = "Where is my parcel?", "Where is my refund?", "Tell me a joke"


@pytest.fixture
def pool(location, starter):
    with Pool.open(location, starter) as opened:
        opened.add([{"id": "track", "text": "It is on its way.", "questions": [PARCEL]}])
        opened.add([{"id": "refund", "text": "It takes five days.", "questions": [REFUND]}])
        yield opened


def send(pool, messages, start=0):
    asked = {text: (Request(alternate([text])), pool.reply(text)) for text in set(messages)}
    decisions = [Decision.of(Names(f"r{at}"), *asked[text], 0.5, 2) for at, text in enumerate(messages, start)]
    record(backend_of(pool).store, decisions, Retention())


def assess(pool):
    return quality.assess(backend_of(pool), {}, 0.2, lambda done, total: None)


def mark_all(pool, wrong=()):
    quality.draw(backend_of(pool), {})
    while waiting := assess(pool).waiting:
        for one in waiting:
            quality.judge(
                backend_of(pool), {}, one.id, one.reply_id, one.said, "wrong" if one.reply_id in wrong else "right"
            )


def test_an_edit_reopens_right_marks_and_leaves_wrong_ones_counted(pool):
    send(pool, [PARCEL] * 50 + [REFUND] * 2 + [JOKE] * 13)
    mark_all(pool, wrong=["refund"])
    found = assess(pool)
    assert (found.marked, found.wrong, found.curve[0].answers) == (52, 2, 52) and found.supported >= 0.5
    pool.update("refund", text="It takes two days.")
    assert (assess(pool).wrong, assess(pool).mistakes[0].text) == (2, None)
    pool.update("track", text="See Orders.")
    assert assess(pool).marked == 2
    with pytest.raises(ConflictError, match="do not support"):
        quality.save_threshold(backend_of(pool), {}, 0.2, lambda done, total: None)


def test_a_threshold_needs_a_whole_round_of_marks():
    def supported(count):
        return quality.supported_threshold(np.full(count, 0.995), np.zeros(count, bool), 0.2, 0.5)

    assert (supported(quality.ROUND - 1), supported(quality.ROUND)) == (None, 0.5)


def test_a_dismissed_message_stays_away_when_it_is_sent_again(pool):
    send(pool, [JOKE])
    backend = backend_of(pool)
    gaps.dismiss(backend, {}, gaps.find_gaps(backend, {}).results[0].wordings)
    send(pool, [JOKE.upper()], start=1)
    (dismissed,) = gaps.find_gaps(backend, {}, dismissed=True).results
    assert dismissed.count == 2 and not gaps.find_gaps(backend, {}).results
    gaps.bring_back(backend, {}, dismissed.wordings)
    assert gaps.find_gaps(backend, {}).results[0].count == 2
