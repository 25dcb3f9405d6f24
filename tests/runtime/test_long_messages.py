import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from matcher import Matcher
from matcher.reports.explanation import render_explanation
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.runtime.matcher import engine_of
from matcher.runtime.text.passages import MOST_PASSAGES, split_passages
from tests.chats import sentences

REPLIES = [
    "You can reset your password from the sign-in page.",
    "Your parcel left our warehouse, and you can track it online.",
    "We are open from nine to five on weekdays.",
    "Refunds reach your card within five days.",
]
BEFORE = (
    "Hello,\nI hope you are all keeping well. We moved house last month and it has been chaos here ever since then."
)
AFTER = "My sister recommended your shop to me years ago, and I have told all my neighbours about it. Regards,\nMo"
QUESTIONS = [
    "How do I reset my password?",
    "Where is my parcel?",
    "What time are you open?",
    "When will I get my refund?",
]


@pytest.mark.parametrize("question", QUESTIONS)
def test_a_question_in_the_middle_of_a_mail_gets_the_reply_that_it_gets_alone(starter, question):
    mail = f"{BEFORE} {question} {AFTER}"
    assert engine_of(starter).tokenizer.is_cut(mail)
    best, alone = starter.rank(mail, REPLIES)[0], starter.rank(question, REPLIES)[0]
    assert (best.text, best.truncated) == (REPLIES[QUESTIONS.index(question)], False)
    assert best.score == pytest.approx(alone.score, abs=1e-4)
    explanation = starter.explain(mail, best.text)
    assert (explanation.passage, explanation.score) == (question, pytest.approx(best.score, abs=1e-4))
    assert "read it in 4 passages" in render_explanation(starter, mail, best.text)


def test_every_way_of_asking_reads_a_mail_whole(starter):
    messages = [("user", f"{BEFORE} {QUESTIONS[0]} {AFTER}"), ("user", "Are you there?")]
    expected = starter.score(messages, REPLIES)
    assert expected.argmax() == 0
    for ranked in (
        starter.rank_many([("hi", REPLIES), (messages, REPLIES)])[1],
        asyncio.run(starter.arank(messages, REPLIES)),
    ):
        assert [result.score for result in ranked] == pytest.approx(sorted(expected, reverse=True), abs=1e-4)


def test_a_mail_against_several_blocks_of_candidates_keeps_each_ones_best(starter):
    mail, candidates = ["hi", "What is your name?", f"{BEFORE} {QUESTIONS[0]} {AFTER}"], sentences(1100, longest=6)
    ranked = sorted(asyncio.run(starter.arank(mail, candidates)), key=lambda result: result.index)
    assert [result.score for result in ranked] == pytest.approx(starter.score(mail, candidates).tolist(), abs=1e-4)


def test_a_passage_that_follows_less_well_is_penalised_and_explain_says_so(starter):
    before, aside = ["I have lost my password", "What is your email address?"], "It rained all day at the beach."
    messages, reply = (
        [*before, f"{BEFORE} {aside} My email address is mo@example.com. {AFTER}"],
        "The forecast has more rain and wind for the coast.",
    )
    explanation = starter.explain(messages, reply)
    assert explanation.passage == aside and explanation.parts["passage"] < 0
    assert explanation.score == pytest.approx(starter.score(messages, [reply])[0], abs=1e-4)
    assert explanation.score == pytest.approx(sum(explanation.parts.values()), abs=1e-4)
    alone = starter.score([*before, aside], [reply])[0]
    assert explanation.score - explanation.parts["passage"] == pytest.approx(alone, abs=1e-4)


def test_a_message_that_fits_is_read_once(starter):
    message = "Hello. I ordered a lamp from you last week. It has not come yet. Where is my parcel? Thank you."
    engine = engine_of(starter)
    (whole,) = engine.score([engine.read_job(message, REPLIES)])
    assert starter.score(message, REPLIES).tolist() == whole.scores.tolist()
    assert starter.explain(message, REPLIES[0]).passage is None


@pytest.mark.parametrize(
    ("arch", "tiled"), [("hybrid", False), ("smn-dynamic", False), ("dua", False), ("hybrid", True)]
)
def test_a_result_says_when_anything_was_left_unread(trained, arch, tiled):
    loaded = Matcher(Engine(ModelFolder.read(trained(arch)), Device(), tiled=tiled))
    long, endless = ". ".join(sentences(12, longest=5)), ". ".join(sentences(600))

    def flags(messages, candidates=("ok", "no")):
        return [result.truncated for result in sorted(loaded.rank(messages, candidates), key=lambda r: r.index)]

    assert flags(["hi"]) == flags([long]) == [False, False]
    assert flags([long, "ok", "hi"]) == flags([("assistant", long)]) == flags([endless]) == [True, True]
    assert (flags(["hi"] * 4), flags(["hi"] * 5)) == ([False, False], [True, True])
    assert flags([long], ["ok", long]) == [False, True]


@given(st.lists(st.sampled_from([*sentences(20), "x" * 300, "我要退款。", "?", ".", "\n", " ", "\ud83d"]), max_size=80))
def test_passages_fit_and_hold_every_word_unless_they_say_otherwise(starter, parts):
    tokenizer, text = engine_of(starter).tokenizer, " ".join(parts)
    passages = split_passages(text, tokenizer)
    assert 0 < len(passages.texts) <= MOST_PASSAGES and not any(map(tokenizer.is_cut, passages.texts))
    if passages.is_whole:
        read = "".join("".join(passages.texts).split())
        assert all(word in read for word in text.split())


def test_many_sentences_are_joined_before_any_is_left_out(starter):
    text = " ".join(f"This is line {number}." for number in range(150))
    passages = split_passages(text, engine_of(starter).tokenizer)
    assert passages.is_whole and " ".join(passages.texts) == text
