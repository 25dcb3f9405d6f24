import copy
import gc
import subprocess
import sys

import numpy as np
import pytest

from matcher import InputError, Matcher, ModelError
from matcher.runtime.matcher import engine_of
from tests.chats import sentences

ASK = ["can I get a refund"]
REPLIES = ["We open at nine.", "Your refund is on its way.", "The courier comes tomorrow."]


def test_the_right_reply_comes_first(matcher):
    ranked, scores = matcher.rank(ASK, REPLIES), matcher.score(ASK, REPLIES)
    assert (ranked[0].index, ranked[0].text, ranked[0].truncated) == (1, REPLIES[1], False)
    assert [result.score for result in ranked] == sorted(scores.tolist(), reverse=True)
    assert 1 > ranked[0].probability > ranked[1].probability > 0
    assert matcher.rank(ASK, REPLIES, top_k=1) == ranked[:1]


def test_chinese_is_ranked(matcher):
    assert matcher.rank("请给我退款", [*REPLIES, "退款已经发出。"])[0].index == 3


def test_a_code_that_training_never_saw_counts(matcher):
    messages = ["when do you open", "We open at nine.", "also check order wj0071"]
    assert matcher.rank(messages, ["Order yb0530 is confirmed.", "Order wj0071 is confirmed."])[0].index == 1


def test_no_candidates_give_an_empty_result(matcher):
    assert matcher.rank(ASK, []) == []
    assert matcher.score(ASK, []).shape == (0,)
    assert [len(own) for own in matcher.rank_many([(ASK, []), (ASK, REPLIES)])] == [0, 3]


@pytest.mark.parametrize(
    ("messages", "candidates", "cause"),
    [
        ([], REPLIES, "no user or assistant text"),
        ([{"role": "system", "content": "Be kind"}], REPLIES, "no user or assistant text"),
        (None, REPLIES, "messages must be a list"),
        ([{"role": "wizard", "content": "hi"}], REPLIES, r"messages\[0\].*'wizard'"),
        ([{"role": "user", "text": "hi"}], REPLIES, "rename its key 'text'"),
        ([{"role": "user", "content": "hi"}, "there"], REPLIES, r"messages\[1\]"),
        (ASK, "hello", "candidates must be a list"),
        (ASK, {"a", "b"}, "candidates must be a list"),
        (ASK, ["a", None], r"candidates\[1\].*None"),
        (ASK, ["a", "b", 3], r"candidates\[2\].*int"),
        (ASK, ["a"] * 10_001, "limit of 10,000"),
        (["a" * 100_001], REPLIES, r"messages\[0\].*limit of 100,000"),
    ],
)
def test_bad_input_names_its_cause(matcher, messages, candidates, cause):
    with pytest.raises(InputError, match=cause):
        matcher.rank(messages, candidates)


@pytest.mark.parametrize("top_k", [0, -1, 1.5, True, "3"])
def test_a_bad_top_k_is_refused(matcher, top_k):
    with pytest.raises(InputError, match="top_k"):
        matcher.rank(ASK, REPLIES, top_k=top_k)


def test_limits_can_be_raised(model):
    roomy = Matcher.load(model, max_candidates=10_001, max_characters=100_001)
    assert len(roomy.score(["a " * 50_000 + "a"], ["a"] * 10_001)) == 10_001


def test_every_form_of_a_conversation_scores_alike(matcher):
    dicts = [
        {"role": "System", "content": "Be kind"},
        {"role": "CUSTOMER", "content": [{"type": "text", "text": "hello"}, {"type": "image_url", "image_url": "x"}]},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "tool", "content": "42"},
        {"role": "Bot", "content": "Hi"},
        {"role": "human", "content": ASK[0]},
    ]
    before = copy.deepcopy(dicts)
    np.testing.assert_array_equal(matcher.score(dicts, REPLIES), matcher.score(["hello", "Hi", *ASK], REPLIES))
    np.testing.assert_array_equal(matcher.score(ASK[0], np.array(REPLIES)), matcher.score(ASK, REPLIES))
    assert dicts == before


def test_the_hybrid_knows_who_spoke(matcher):
    as_user, as_assistant = (matcher.score([{"role": role, "content": ASK[0]}], REPLIES) for role in ("user", "ai"))
    assert np.abs(as_user - as_assistant).max() > 1e-3


@pytest.mark.parametrize("arch", ["hybrid", "smn-dynamic", "dua"])
def test_odd_text_gets_a_finite_score(trained, arch):
    odd = ["", "   ", "🙂", "caf\ud83d", "\0", "[PAD]", "x" * 5000]
    loaded = Matcher.load(trained(arch))
    assert all(np.isfinite(loaded.score([text], odd)).all() for text in odd)
    assert {result.text for result in loaded.rank(ASK, odd)} == set(odd)


def test_special_tokens_are_read_as_text(matcher):
    empty, padded, spaced = matcher.score(ASK, ["", "[PAD]", "[ pad ]"])
    assert padded == pytest.approx(spaced, abs=1e-5)
    assert padded != pytest.approx(empty, abs=1e-3)


def test_long_drafts_that_differ_at_the_end_score_differently(matcher):
    first, second = matcher.rank(ASK, ["Thank you for writing to us. " * 30 + end for end in REPLIES[:2]])
    assert first.truncated and second.truncated
    assert first.score - second.score > 1e-3


def test_only_the_newest_turns_are_read(matcher):
    turns = sentences(40)
    np.testing.assert_array_equal(matcher.score(turns, REPLIES), matcher.score(turns[-4:], REPLIES))
    assert not np.allclose(matcher.score(turns, REPLIES), matcher.score(turns[-3:], REPLIES))


def test_order_follows_the_logit_when_probabilities_are_both_one(matcher, monkeypatch):
    monkeypatch.setattr(engine_of(matcher), "probabilities", np.ones_like)
    assert matcher.rank(ASK, REPLIES)[0].index == 1


def test_a_closed_matcher_says_so(model):
    with Matcher.load(model) as loaded:
        loaded.score(ASK, REPLIES)
    with pytest.raises(ModelError, match="closed"):
        loaded.score(ASK, REPLIES)


def test_ranking_imports_nothing_heavy_and_turns_telemetry_off():
    code = """
import os, sys
del os.environ["ORT_DISABLE_TELEMETRY"]
import matcher
matcher.Matcher.load().rank("hi", ["hello"])
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert not {"torch", "fastapi", "onnx", "rich"} & sys.modules.keys()
import matcher.cli, matcher.evaluation, matcher.serve
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("arch", "ablation", "matrices"),
    [
        ("hybrid", None, {"M1", "M2", "overlap"}),
        ("dua", None, {"M1", "M2"}),
        ("smn-dynamic", None, {"M1", "M2"}),
        ("smn-dynamic", "only-m1", {"M1"}),
        ("smn-dynamic", "replace-m", set()),
    ],
)
def test_explain_shows_each_turn(trained, arch, ablation, matrices):
    loaded, messages = Matcher.load(trained(arch, ablation)), ["hello", "", "已经退款"]
    explanation = loaded.explain(messages, "退款已经发出。")
    assert explanation.score == pytest.approx(loaded.score(messages, ["退款已经发出。"])[0])
    assert [turn.role for turn in explanation.turns] == ["user", "assistant", "user"]
    assert explanation.turns[2].tokens == list("已经退款")
    assert sum(turn.weight for turn in explanation.turns) == pytest.approx(1, abs=1e-5)
    for turn in explanation.turns:
        assert {name: m.shape for name, m in turn.matrices.items()} == dict.fromkeys(matrices, (len(turn.tokens), 7))
        assert ((turn.update_gate > 0) & (turn.update_gate < 1)).all()


def test_the_overlap_matrix_marks_shared_tokens(matcher):
    (turn,) = matcher.explain("我退款", "退款已经发出。").turns
    assert np.argwhere(turn.matrices["overlap"] > 1e-4).tolist() == [[1, 0], [2, 1]]


def test_the_garbage_collector_need_not_walk_through_cached_texts(starter):
    starter.score("hello", ["one"])
    gc.collect()
    before = len(gc.get_objects())
    for number in range(100):
        starter.score([f"message {number} {place}" for place in range(9)], ["one"])
    gc.collect(), gc.collect()  # a tuple is let go only after those in it
    assert len(gc.get_objects()) - before < 400
