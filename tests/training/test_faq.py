"""Training on canned replies with example questions, and on a pool's feedback."""

import numpy as np
import pytest

from matcher import InputError, Matcher, Pool
from matcher.evaluation import evaluate
from matcher.runtime.matcher import engine_of
from matcher.training import train
from matcher.training.dataset.sources import TrainingSource, ValidationSource
from matcher.training.dataset.split import split_data
from matcher.training.distillation.targets import sentence_embeddings
from tests.chats import QUICK, TINY, TOPICS, make_chats, write_lines

FORMS = ("{}", "hi, {}", "{}?", "so {}", "{}!")  # a word needs five questions to become a token
FAQ = [
    {"id": name, "text": answer, "questions": [form.format(q) for q in questions for form in FORMS]}
    for name, (questions, answer) in TOPICS.items()
]


def labelled(source):
    return {group.turns[-1].text: dict(zip(group.candidates, group.labels, strict=True)) for group in source}


def test_a_model_learns_an_faq_together_with_feedback(tmp_path):
    feedback = [
        {"messages": ["is the shop shut today"], "candidates": ["We open at nine."], "labels": [1]},
        {"messages": ["do not cancel"], "candidates": ["Your plan ends this month."], "labels": [0]},
        {
            "messages": ["no parcel"],
            "candidates": ["We open at nine.", "The courier comes tomorrow."],
            "labels": [0, 1],
        },
    ]
    files = [write_lines(tmp_path / "faq.jsonl", FAQ), write_lines(tmp_path / "feedback.jsonl", feedback)]
    train(files, tmp_path / "model", negatives="given", epochs=25, **TINY, **QUICK)
    answers = [answer for _, answer in TOPICS.values()]
    with Matcher.load(tmp_path / "model", device="cpu") as model:
        firsts = [model.rank(f"{questions[0]} please", answers)[0].text for questions, _ in TOPICS.values()]
        with Pool.open(tmp_path / "pool.db", model) as pool:
            pool.add(FAQ)
    assert firsts == answers
    held_out = evaluate(pool=tmp_path / "pool.db", model=tmp_path / "model")
    assert held_out.seen_chats > held_out.turns / 2 and held_out.suggested.min_probability >= 0.5


def test_from_the_starter_it_learns_which_questions_ask_the_same(starter, tmp_path, monkeypatch):
    asked = ["The zorblatt is humming", "I would like a gift voucher"]
    faq = [*FAQ, {"text": "See the manual.", "questions": [form.format(q) for q in asked for form in ("{}", "{}!")]}]
    trained = []
    monkeypatch.setattr("matcher.training.run.publish_best", lambda network, *_: trained.append(network) or {})
    train(faq, tmp_path / "model", valid=make_chats(5), epochs=45, device="cpu", progress=False)
    before = engine_of(starter).vectors(asked, "turn")
    after = sentence_embeddings(trained[0], engine_of(starter).tokenizer, asked).numpy()
    assert np.dot(*after) > np.dot(*before) + 0.5


def test_each_question_becomes_one_group_with_all_that_is_known_of_it(caplog):
    replies = [
        {"id": "cancel", "text": "Cancelled.", "questions": ["cancel it"], "counterexamples": ["keep it", "hello"]},
        {"id": "keep", "text": "Kept.", "questions": ["keep it"]},
        {"id": "keep", "text": "Kept.", "questions": ["leave it"]},
        {"id": "bye", "text": "Bye."},
    ]
    source = TrainingSource(replies)
    assert labelled(source) == labelled(source.parts()[0])
    assert labelled(source) == {
        "cancel it": {"Cancelled.": 1},
        "keep it": {"Cancelled.": 0, "Kept.": 1},
        "leave it": {"Kept.": 1},
        "hello": {"Cancelled.": 0},
    }
    assert caplog.text.count("1 of its replies") == 1


def test_a_table_of_questions_and_answers_is_read(tmp_path):
    (tmp_path / "faq.csv").write_text("question,answer\nWhen?,At nine.\nWhat time?,At nine.\nWhere?,In Leeds.\n")
    expected = {"When?": {"At nine.": 1}, "What time?": {"At nine.": 1}, "Where?": {"In Leeds.": 1}}
    assert labelled(TrainingSource(tmp_path / "faq.csv")) == expected


def test_replies_without_questions_are_refused():
    with pytest.raises(InputError, match="without example questions"):
        list(TrainingSource([{"text": "Hello."}, {"text": "Bye."}]))


def test_validation_may_name_its_replies_by_id():
    source = TrainingSource(FAQ)
    valid = [{"messages": ["money back"], "reply": "refund"}, {"messages": ["open?"], "reply": "hours"}]
    split = split_data(source, ValidationSource([*valid, {"messages": ["moo"], "reply": None}], source), 0)
    rights = {(group.turns[0].text, group.candidates[group.labels.index(1)]) for group in split.groups}
    assert rights == {("money back", TOPICS["refund"][1]), ("open?", TOPICS["hours"][1])}
    with pytest.raises(InputError, match="'nothing', which the FAQ lacks"):
        list(ValidationSource([{"messages": ["moo"], "reply": "nothing"}], source))
