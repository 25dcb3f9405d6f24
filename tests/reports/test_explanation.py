import re
from dataclasses import replace

import numpy as np
import pytest

from matcher.reports.explanation import render_explanation
from matcher.reports.heat_maps import similarity_maps
from matcher.reports.marking import group_by_character, mark
from matcher.reports.pages import percent
from matcher.runtime.matcher import engine_of
from tests.faqs import DESK


@pytest.mark.parametrize(
    "text, tokens, cut",
    [
        ("one two three four five", ["one", "two", "four", "five"], " three "),
        ("a a a a a a", ["a", "a", "a", "a"], " a a "),
        ("请给我退款吧", ["请", "给", "款", "吧"], "我退"),
        ("退款退款退款", [*"退退退款", *"退款款款"], "退款"),  # several tokens for one character
        ("re\u200bfund  it\n", ["re", "fund", "it"], None),
        ("", [], None),
    ],
)
def test_marking_finds_what_was_cut_and_keeps_the_text(text, tokens, cut):
    segments = mark(text, tokens, [False] * len(tokens), is_cut=bool(cut))
    assert "".join(segment.text for segment in segments) == text
    assert [segment.text for segment in segments if segment.kind == "cut"] == ([cut] if cut else [])


@pytest.mark.parametrize("word", ["refund ", "退款", "Envío, "])
def test_the_page_says_cut_exactly_when_the_model_does(starter, word):
    for repeats in range(1, 2 * engine_of(starter).manifest.max_tokens, 7):
        page = render_explanation(starter, "Hi", word * repeats)
        is_cut = starter.rank("Hi", [word * repeats])[0].truncated
        assert ("the middle of the reply" in page) == is_cut


def test_dropped_turns_are_counted_and_shared_words_marked(starter):
    limit = engine_of(starter).manifest.max_turns
    messages = ["Hello"] * (limit + 2) + ["My <b>CARD</b> is lost."]
    page = render_explanation(starter, messages, "A new card.")
    assert "did not see the first 3" in page and f"{limit + 3}. Customer" in page
    assert re.findall("<mark>(.*?)</mark>", page) == ["marked", "CARD", "card"]
    assert "<b>" not in page and "style=" not in page


def test_a_negative_part_runs_left_from_zero(starter, monkeypatch):
    explanation = replace(starter.explain("Hi", "Hello"), parts={"vector": 3.0, "overlap": 0.0, "sequential": -1.0})
    monkeypatch.setattr(starter, "explain", lambda *_: explanation)
    bars = re.findall(r'class="fill (\w*)" x="(.*?)%" width="(.*?)%"', render_explanation(starter, "Hi", "Hello"))
    assert bars[1:4] == [("", "25.0", "75.0"), ("", "25.0", "0.0"), ("against", "0.0", "25.0")]


def test_a_percentage_claims_no_certainty():
    assert [percent(share) for share in (0, 0.004, 0.5, 0.996, 1)] == ["0%", "<1%", "50%", ">99%", "100%"]


def test_a_turns_effect_is_what_the_score_loses_without_it(starter):
    messages = [{"role": "user", "content": text} for text in ("Find me an Italian restaurant", "Nice weather today")]
    reply = "Luigi's is an Italian restaurant."
    both, first, second = (starter.rank(kept, [reply])[0].score for kept in (messages, messages[:1], messages[1:]))
    shown = re.findall(r'"effect"><span class="number">(.*?)<', render_explanation(starter, messages, reply))
    assert list(map(float, shown)) == pytest.approx([both - second, both - first], abs=0.011)


@pytest.mark.parametrize(
    "text, tokens, groups",
    [
        ("no no no", ["no"] * 3, [[0], [1], [2]]),
        ("退款", [*"退退退款款"], [[0, 1, 2], [3, 4]]),
        ("谢谢 ok", [*"谢谢谢谢", "ok"], [[0, 1], [2, 3], [4]]),
    ],
)
def test_the_bytes_of_a_character_are_grouped(text, tokens, groups):
    assert group_by_character(text, tokens) == groups


def test_a_map_has_one_cell_for_two_chinese_characters(starter):
    explanation = starter.explain("请退款", "已退")
    (heat_map,), (turn,) = similarity_maps(explanation, "M1"), explanation.turns
    assert (heat_map.rows, [label.text for label in heat_map.columns]) == ([*"请退款"], [*"已退"])
    block = turn.matrices["M1"][np.array(turn.tokens) == "款"][:, np.array(explanation.tokens) == "已"]
    assert float(heat_map.cells[2][0].value) == pytest.approx(block.mean(), abs=0.006)


def test_explaining_a_pools_reply_names_the_message_and_the_question_that_decided(cli, tmp_path):
    pool, page = tmp_path / "desk.db", tmp_path / "why.html"
    cli("pool", "add", pool, DESK)
    messages = ["-m", "<b>I was billed twice", "-m", "What is your order number?", "-m", "48213"]
    cli("explain", "--pool", pool, *messages, "--out", page)
    decided = page.read_text(encoding="utf-8").partition("The message that decided")[2].partition("</section>")[0]
    assert "&lt;b&gt;I was billed twice" in decided and "48213" not in decided
    assert "I was charged twice" in decided or "You billed me two times" in decided
    assert "is an input" in cli("explain", "--pool", pool, *messages, "--out", pool, status=2).err
    assert "no candidates" in cli("explain", "--pool", pool, *messages, "-c", "Hi", "--out", page, status=2).err
