import re
from dataclasses import replace

import numpy as np
import pytest

from matcher import Pool
from matcher.data.formats.json_records import read_record
from matcher.evaluation import evaluate
from matcher.evaluation.ranking import measure, metric_table
from matcher.reports.evaluation import write_report
from matcher.runtime.matcher import engine_of
from tests.chats import write_lines

# The first candidate is the right one. With a slope of 1 and no bias, a score of 3 is a probability of 95%.
SCORES = {"easy": [3, -3, -3], "unsure": [-3, -1, -2], "sure": [0, 3, -3], "tied": [-2, -2, -3]}


def text_of(file):
    return " ".join(re.sub("<.*?>", " ", file.read_text(encoding="utf-8").partition("<main")[2]).split())


@pytest.fixture
def report(starter, tmp_path):
    def write(**changes):
        records = [{"messages": name, "candidates": ["yes", "sure", "<no>"], "labels": [1, 0, 0]} for name in SCORES]
        groups, scores = list(map(read_record, records)), list(map(np.array, SCORES.values()))
        outcomes = measure(engine_of(starter), groups)
        outcomes = replace(outcomes, scores=scores, model=metric_table(groups, scores), **changes)
        write_report(outcomes, replace(engine_of(starter).manifest, calibration=[1, 0]), tmp_path / "report.html")
        return text_of(tmp_path / "report.html")

    return write


def test_mistakes_are_counted_and_the_surest_comes_first(report):
    text = report()
    assert "Right reply first 38%" in text and "Guessing gets 33%" in text and "Confident mistakes 1 " in text
    assert re.findall(r"(\w+) right reply in place (\d)", text) == [("sure", "2"), ("unsure", "3"), ("tied", "2")]
    assert "a right reply second: 2; with a first reply that repeats a message: 1." in text
    assert "95% chosen sure 50% right yes 5% &lt;no&gt;" in text


def test_stated_probabilities_stand_beside_true_shares(report):
    assert "80%–100% 2 0.953 0.500 (" in report()


def test_echoes_and_seen_chats_are_shown(report):
    assert "too good" not in report()
    text = report(beats_own_turns=np.array([1, 0, 1, 1]), seen_chats=1200)
    assert "Beats an echo 75%" in text and "The model was trained on 1,200 of these chats" in text


@pytest.fixture
def pool(starter, tmp_path):
    with Pool.open(tmp_path / "pool.db", starter) as opened:
        yield opened


def test_a_pools_page_shows_thresholds_and_what_gets_mixed_up(pool, tmp_path):
    parcel, refund = "Where is my <b>parcel?", "I want a refund"
    pool.add([{"id": "track", "text": "See <Orders>.", "questions": [parcel]}])
    pool.add([{"id": "refund", "text": "In five days.", "questions": [refund]}])
    asked = [(parcel, "track"), (refund, "refund"), (parcel, "refund"), (refund, None)]
    evaluate([{"messages": text, "reply": id} for text, id in asked], pool=pool, report=tmp_path / "pool.html")
    text = text_of(tmp_path / "pool.html")
    assert "Right reply first 67%" in text and "Out-of-scope messages answered 0 100% 50% 100%" in text
    assert "Where is my &lt;b&gt;parcel? refund In five days. track See &lt;Orders&gt;. 1" in text
    assert "track (1) refund (1)" in text


def test_a_pools_page_warns_of_chats_that_it_was_built_from(pool, tmp_path):
    messages = ["Are you open today?", "Yes, until six."]
    pool.add_chats([{"id": "old", "messages": messages}], min_count=1)
    evaluate([{"id": "new", "messages": messages}], pool=pool, report=tmp_path / "pool.html")
    assert "too good. The pool or its model already knew 1 of these" in text_of(tmp_path / "pool.html")


def test_a_pools_page_says_from_where_its_threshold_is_the_lowest(pool, tmp_path):
    pool.add([{"id": "hours", "text": "At nine.", "questions": ["When do you open?"]}])
    labelled = write_lines(tmp_path / "asked.jsonl", [{"messages": "When do you open?", "reply": "hours"}] * 10)
    evaluate(labelled, pool=pool, report=tmp_path / "pool.html")
    text = text_of(tmp_path / "pool.html")
    assert "The lowest from 0.5 up at which at least 80%" in text and "0.5 suggested" in text
    assert "Evaluation of pool.db" in text and "from asked.jsonl" in text


def test_a_pools_page_lists_its_mistakes_on_chats_masked(pool, tmp_path):
    pool.add_chats([["Are you open today?", "Yes, until six."]], min_count=1)
    chats = [["Open today?", "Yes, until six."], ["Are you open today? Mail ana@example.org", "Not for you, sorry."]]
    evaluate(chats, pool=pool, report=tmp_path / "pool.html")
    text = text_of(tmp_path / "pool.html")
    assert "Mail {email} first reply Yes, until six. right Not for you, sorry." in text and "example.org" not in text
