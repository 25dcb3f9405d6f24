import logging
from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from matcher import InputError, Pool
from matcher.data.sampling import right_replies, sample_groups
from matcher.data.sources import Source
from matcher.evaluation import evaluate
from matcher.evaluation.metrics import calibration_error, confidence_interval, group_metrics
from matcher.runtime.matcher import engine_of
from tests.chats import make_chats


def plain_metrics(scores, labels):
    """The mean over every order that the scores allow."""
    rows = []
    for order in permutations(range(len(scores))):
        if [scores[at] for at in order] == sorted(scores, reverse=True):
            ranks = [rank for rank, at in enumerate(order, 1) if labels[at]]
            recalls = [sum(rank <= k for rank in ranks) / len(ranks) for k in (1, 2, 5)]
            precision = np.mean([found / rank for found, rank in enumerate(ranks, 1)])
            first_pair = order.index(labels.index(1)) < order.index(labels.index(0))
            rows.append([*recalls, precision, 1 / ranks[0], ranks[0] == 1, first_pair])
    return np.mean(rows, axis=0)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 1)), min_size=2, max_size=6))
def test_metrics_are_the_mean_over_all_orders_of_ties(group):
    scores, labels = map(list, zip(*group, strict=True))
    assume(0 < sum(labels) < len(labels))
    assert group_metrics(np.array(scores, float), labels) == pytest.approx(plain_metrics(scores, labels))


def test_a_constant_model_scores_as_chance(matcher, monkeypatch):
    score = engine_of(matcher).score
    monkeypatch.setattr(
        engine_of(matcher), "score", lambda jobs: [s._replace(scores=0 * s.scores) for s in score(jobs)]
    )
    groups = [{"messages": ["hi"], "candidates": list("abcdefghij"), "labels": [1] + [0] * 9}]
    result = evaluate(groups, model=matcher)
    assert (result.metrics["recall@1"], result.metrics["r2@1"], result.baseline["recall@1"]) == (0.1, 0.5, 0.1)


def test_intervals_and_calibration_error_on_known_values():
    assert confidence_interval(np.array([1] * 8 + [0] * 2)) == pytest.approx((0.490, 0.943), abs=1e-3)
    assert calibration_error(np.array([0.25] * 4 + [1.0] * 4), np.array([1, 0, 0, 0, 1, 1, 0, 0])) == 0.25


def test_groups_without_both_labels_are_skipped(matcher):
    groups = [{"messages": ["hi"], "candidates": ["a", "b"], "labels": labels} for labels in ([0, 0], [1, 1], [0, 1])]
    result = evaluate(groups, model=matcher)
    assert (result.groups, result.skipped) == (1, 2)
    with pytest.raises(InputError, match="nothing to score"):
        evaluate(groups[:2], model=matcher)


def test_groups_from_chats_are_seeded_and_hold_other_chats_replies():
    examples = list(right_replies(Source(make_chats(30))))
    groups = sample_groups(examples, examples, seed=1)
    assert groups == sample_groups(examples, examples, seed=1) != sample_groups(examples, examples, seed=2)
    for example, group in zip(examples, groups, strict=True):
        wrong = set(group.candidates) - {example.reply}
        assert group.candidates[group.labels.index(1)] == example.reply
        assert len(wrong) == 9 and wrong <= {other.reply for other in examples if other.chat != example.chat}


def test_new_chats_beat_tfidf_and_trained_ones_get_a_warning(matcher, caplog):
    with caplog.at_level(logging.WARNING):
        result = evaluate(make_chats(60, seed=5), model=matcher)
        assert not caplog.text
        evaluate(make_chats(100), model=matcher)
    assert "trained on 90 of these chats" in caplog.text
    assert result.metrics["recall@1"] > 0.9 > result.baseline["recall@1"] > 0.3
    assert result.calibration_error < 0.08


def test_a_pool_gets_recall_thresholds_and_a_suggestion(matcher, tmp_path):
    with Pool.open(tmp_path / "pool.db", matcher) as pool:
        pool.add_chats(make_chats(100), min_count=1, keep_details=True)
    result = evaluate(make_chats(40, seed=5), pool=tmp_path / "pool.db", precision=0.9)
    assert (result.turns, result.in_pool) == (100, 60)  # each order's confirmation is new
    assert result.retrieval["found"] == 1 and result.ranking["recall@1"] > 0.9
    assert (result.thresholds[0].answered, result.thresholds[0].precision) == (1, pytest.approx(0.6, abs=0.05))
    assert result.suggested.precision >= 0.9 and result.suggested.answered > 0.5
