import json
import subprocess
import sys

import pytest

from matcher.evaluation import evaluate
from tests.chats import make_chats, write_lines
from tests.integration.console.site import KEY, REPLIES, assert_usable, button, field, paste

pytestmark = pytest.mark.integration
AWKWARD = 'It\'s "$HOME" `id` \\ 退款\nand a second line'


def test_ranking_and_the_code_to_copy(console, starter, expect):
    page = console
    page.get_by_role("link", name="Rank").click()
    button(page, "Remove message 3").click()
    button(page, "Remove message 2").click()
    field(page, "Message 1").fill("Find me a restaurant")
    field(page, "Candidate 1").fill(AWKWARD)
    page.reload()
    expect(field(page, "Candidate 1")).to_have_value(AWKWARD)
    candidates = [field(page, f"Candidate {number}").input_value() for number in range(1, 5)]
    ranked = [result.text for result in starter.rank("Find me a restaurant", candidates)]
    expect(page.locator(".scored > .text")).to_have_text(ranked)
    assert_usable(page)

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(page, "Copy the command that sets it").click()
    export = page.evaluate("navigator.clipboard.readText()")
    for language, runner in {"curl": "sh", "Python": sys.executable}.items():
        field(page, language).check()
        button(page, "Copy").click()
        code = page.evaluate("navigator.clipboard.readText()")
        assert KEY not in code
        printed = subprocess.check_output(["sh", "-c", f'{export}; "$0" -c "$1"', runner, code])
        assert [result["text"] for result in json.loads(printed)["results"]] == ranked


def test_why_gives_words_before_maps(console, starter, expect):
    page = console
    page.set_viewport_size({"width": 340, "height": 700})
    page.get_by_role("link", name="Rank").click()
    assert_usable(page)
    messages = [field(page, f"Message {number}").input_value() for number in range(1, 4)]
    row = page.locator(".scored", has_text="Italian")
    figure = row.locator(".number").inner_text()
    button(row, "Why").click()
    expect(page.locator(".figure")).to_have_text(figure)
    titles = ["The parts of the score", "The turns that counted", "Heat maps"]
    expect(page.get_by_role("heading", level=2)).to_contain_text(titles)
    explanation = starter.explain(messages, page.locator(".assistant .bubble").inner_text())
    expect(page.locator(".part .number")).to_have_text([f"{value:+.2f}" for value in explanation.parts.values()])
    expect(page.locator(".turn").nth(2).locator("mark")).to_contain_text(["San", "Italian"])
    effects = [abs(float(text)) for text in page.locator(".effect .number").all_inner_texts()]
    expect(page.locator("summary", has_text="counted most")).to_contain_text(messages[effects.index(max(effects))])
    assert_usable(page)
    button(page, "Back to Rank").click()
    page.wait_for_selector("[aria-busy=true]", state="detached")
    expect(button(row, "Why")).to_be_focused()
    expect(row).to_be_in_viewport()


def test_many_candidates_can_be_pasted_at_once(console, expect):
    page = console
    page.get_by_role("link", name="Rank").click()
    paste(page, field(page, "Candidate 4"), "\n".join(f"Table {number} is free." for number in range(200)))
    button(page, "Split into 200 candidates").click()
    expect(page.locator(".scored")).to_have_count(203)


def test_the_written_pages_are_usable_on_a_phone(page, cli, pool, tmp_path):
    cli("explain", "-m", "请给我退款", "-c", "退款已经发出。" * 4, "--out", tmp_path / "why.html")
    cli("evaluate", write_lines(tmp_path / "chats.jsonl", make_chats(8, seed=1)), "--report", tmp_path / "report.html")
    labelled = [{"messages": "Where is my parcel?", "reply": id} for id in (REPLIES[-1]["id"], "track", None)]
    evaluate(write_lines(tmp_path / "labelled.jsonl", labelled), pool=pool, report=tmp_path / "pool.html")
    page.set_viewport_size({"width": 340, "height": 700})
    for name in ("why.html", "report.html", "pool.html"):
        page.goto((tmp_path / name).as_uri())
        assert_usable(page)
    assert all(
        text in page.inner_text("body") for text in ("pool.db", "labelled.jsonl", "Silence: no stored reply fits")
    )
