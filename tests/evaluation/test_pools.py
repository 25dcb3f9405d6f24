import json
import sys

import numpy as np
import pytest

from matcher import InputError, Pool
from matcher.evaluation import evaluate
from matcher.evaluation.judges import Judged, judge_lists
from tests.chats import TOPICS, make_chats, write_lines

LABELLED = [
    ("I forgot the password", "password"),
    ("my delivery is very late", "delivery"),
    ("please send me a receipt", "refund"),  # the pool gives the invoice
    ("how tall is the Eiffel Tower", None),
]


@pytest.fixture
def faq(starter, tmp_path):
    with Pool.open(tmp_path / "faq.db", starter) as pool:
        pool.add([{"id": id, "text": text, "questions": questions} for id, (questions, text) in TOPICS.items()])
        yield pool


def test_labelled_questions_give_accuracy_silence_and_confusions(faq, tmp_path, cli):
    lines = write_lines(tmp_path / "asked.jsonl", [{"messages": [text], "reply": id} for text, id in LABELLED])
    result = evaluate(lines, pool=faq, progress=False)
    assert (result.data, result.turns, result.in_pool, result.seen_chats) == ("labelled", 4, 3, 0)
    assert result.ranking["recall@1"] == pytest.approx(2 / 3)
    assert (result.thresholds[0].strangers, result.thresholds[5].strangers) == (1, 0)
    assert [(c.right, c.given, c.example) for c in result.confusions] == [("refund", "invoice", LABELLED[2][0])]
    table = tmp_path / "asked.csv"
    table.write_text("question,reply_id\n" + "".join(f"{text},{id or ''}\n" for text, id in LABELLED))
    assert json.loads(cli("evaluate", table, "--pool", tmp_path / "faq.db", "--json").out)["ranking"] == result.ranking


def test_without_data_each_question_is_held_out_in_turn(faq, tmp_path, cli):
    faq.add([{"id": "odd", "text": "Hm.", "questions": ["I forgot my passwords", "purple llamas"]}, "No questions."])
    result = evaluate(pool=faq, progress=False)
    assert (result.data, result.turns) == ("held out", 23)
    assert ("odd", "password") in [(c.right, c.given) for c in result.confusions]
    assert list(result.few_questions.values())[:3] == [0, 2, 3]
    assert list(result.unnamed.values()) == ["No questions."]
    printed = cli("evaluate", "--pool", tmp_path / "faq.db").out
    assert 'Replies with fewer than 5 questions: "No questions." (0), odd (2)' in printed


def test_what_the_pool_or_its_model_has_seen_is_counted_under_any_id(matcher, faq, tmp_path, caplog):
    def renamed(chats):
        return [chat | {"id": f"other-{number}"} for number, chat in enumerate(chats)]

    with Pool.open(tmp_path / "pool.db", matcher) as pool:
        pool.add_chats(make_chats(10, seed=3), min_count=1)
        assert evaluate(renamed(make_chats(5, seed=4)), pool=pool, progress=False).seen_chats == 0
        assert not caplog.text
        assert evaluate(renamed(make_chats(4, seed=3)), pool=pool, progress=False).seen_chats == 4
        assert "the pool holds 4 of these chats" in caplog.text
        assert evaluate(renamed(make_chats(10)), pool=pool, progress=False).seen_chats > 5
        assert "the model was trained on" in caplog.text
    assert evaluate([{"messages": ["cancel my plan"], "reply": "cancel"}], pool=faq, progress=False).seen_chats == 1


def by_first_letter(texts):
    return np.eye(128)[[ord(text[0]) % 128 for text in texts]]


def test_a_judge_counts_fits_and_near_duplicates():
    lists = [["a1", "b1", "b2"], ["c1", "a2"], ["d1"], []]
    judged, first = judge_lists(by_first_letter, ["a", "a", "a", "a"], lists, np.array([0.5, 0.2, 0.1, 0]))
    assert judged == Judged(0.25, 0.5, 0.25, pytest.approx(0.2)) and first.tolist() == [True, False, False, False]


def test_a_judge_measures_turns_whose_exact_text_the_pool_lacks(faq, monkeypatch):
    chats = [["when do you open today", "We start at 9."], ["I forgot the password", "Click on the link."]]
    chats = [{"messages": messages} for messages in chats]
    assert evaluate(chats, pool=faq, judge=by_first_letter, progress=False).judged.first_fits == 0.5
    with pytest.raises(InputError, match="--judge"):
        evaluate(chats, pool=faq, progress=False)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match="`encoder` extra"):
        evaluate(chats, pool=faq, judge="any", progress=False)
