import json
from dataclasses import replace

import pytest

from tests.integration.console.site import assert_usable, button, field, last_change, paste

pytestmark = pytest.mark.integration


@pytest.fixture
def replies(console):
    console.get_by_role("link", name="Replies").click()
    return console


def test_search_and_pages_come_from_the_server(console, pool, expect):
    page, rows = console, console.locator(".reply")
    pool.add([f"Note number {number}." for number in range(30)])
    page.get_by_role("link", name="Replies").click()
    expect(rows).to_have_count(25)
    button(page, "Next").press("Enter")
    expect(page.get_by_text("26–34 of 34 replies")).to_be_visible()
    expect(button(page, "Next")).to_be_focused()
    button(page, "Previous").click()
    expect(rows).to_have_count(25)
    field(page, "Search replies").fill("NUMBER 29")  # which is not on this page
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("Note number 29.")
    field(page, "Search replies").fill("zebra")
    expect(page.get_by_text("No reply matches")).to_be_visible()


def test_an_edit_loses_nothing(replies, pool, expect):
    page, before = replies, pool.get("refund")
    button(page, "Edit refund").click()
    field(page, "Reply").fill("A refund takes\nthree days.")
    field(page, "Question 1").fill("Refund?")
    field(page, "Field 1 value").fill("finance")
    page.reload()
    expect(field(page, "Reply")).to_have_value("A refund takes\nthree days.")
    assert_usable(page)
    page.keyboard.press("Escape")
    button(page, "Keep it").click()
    # Meanwhile, a colleague edits it too.
    pool.update("refund", questions=[*before.questions, "Theirs"], metadata=before.metadata | {"owner": "them"})
    button(page, "Save reply").click()
    expect(page.locator(".reply", has_text="three days")).to_be_visible()

    metadata = before.metadata | {"team": "finance", "owner": "them"}
    questions = ("Refund?", "Money back,\nplease", "Theirs")
    after = pool.get("refund")
    assert after == replace(before, text="A refund takes\nthree days.", questions=questions, metadata=metadata)
    assert json.dumps(after.metadata["tags"]) == '["a", {"b": 1.0}]'


def test_adding_never_replaces(replies, pool, expect):
    page = replies
    button(page, "New reply").click()
    field(page, "Reply").fill("{track}")
    field(page, "Question 1").fill("Is it new?")
    page.keyboard.type("\nNew?")
    button(page, "Add counterexample").click()
    page.keyboard.type("Is it old?")
    button(page, "Add field").click()
    page.keyboard.type("tier")
    field(page, "Field 1 value").fill("2")
    field(page, "Id").fill("track")
    button(page, "Save reply").click()
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("already has a reply with the id")
    field(page, "Id").fill("")
    button(page, "Save reply").click()
    expect(page.locator(".reply code")).to_have_text(["track-2"])
    added = pool.get("track-2")
    assert (added.questions, added.counterexamples) == (("Is it new?", "New?"), ("Is it old?",))
    assert added.metadata == {"tier": 2}
    assert pool.get("track").text == "Follow your parcel under Orders."


def test_deleting_asks_first_and_the_rest_can_be_taken_away(replies, pool, expect):
    page = replies
    button(page, "Delete a/b?#<i>").click()
    page.keyboard.press("Enter")  # the safe answer has the focus
    expect(page.locator("dialog")).to_have_count(0)
    assert_usable(page)
    assert len(pool) == 4
    button(page, "Delete a/b?#<i>").click()
    button(page, "Delete").click()
    expect(page.locator(".reply")).to_have_count(3)

    with page.expect_download() as download:
        button(page, "Download JSON Lines").click()
    records = map(json.loads, download.value.path().read_text(encoding="utf-8").splitlines())
    assert [record["id"] for record in records if "text" in record] == ["track", "refund", "call"]
    with page.expect_download() as download:
        button(page, "Download CSV").click()
    assert download.value.suggested_filename == "replies.csv"
    assert "track,Follow your parcel" in download.value.path().read_text(encoding="utf-8")


def test_a_colleagues_newer_text_is_shown_before_it_is_replaced(replies, pool, expect):
    page = replies
    button(page, "Edit track").click()
    field(page, "Reply").fill("Mine.")
    pool.update("track", text="Theirs.")
    button(page, "Save reply").click()
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("Theirs.")
    assert pool.get("track").text == "Theirs."
    assert_usable(page)
    button(page, "Put their text below mine").click()
    button(page, "Save reply").click()
    expect(page.locator(".reply", has_text="Mine.")).to_be_visible()
    assert pool.get("track").text == "Mine.\n\nTheirs."


def test_a_draft_outlives_its_replys_deletion(replies, pool, expect):
    page = replies
    button(page, "Edit track").click()
    field(page, "Reply").fill("Mine.")
    pool.remove(["track"])
    button(page, "Save reply").click()
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("deleted this reply")
    button(page, "Save reply").click()
    expect(page.locator(".reply", has_text="Mine.")).to_be_visible()
    assert pool.get("track").questions == ("Where is my parcel?",)


def test_saving_again_after_a_lost_answer_makes_one_reply(replies, pool, expect):
    page, before = replies, list(pool)
    page.route("**/corrections", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "New reply").click()
    field(page, "Reply").fill("We wrap gifts.")
    with page.expect_event("requestfailed"):
        button(page, "Save reply").click()
    field(page, "Reply").fill("Gifts are wrapped for free.")
    button(page, "Save reply").click()
    expect(last_change(page)).to_contain_text("for free")
    assert [entry.text for entry in pool][len(before) :] == ["Gifts are wrapped for free."]
    button(page, "Undo").click()
    expect(last_change(page)).to_contain_text("Taken back")
    assert list(pool) == before


def test_lists_split_a_paste_lose_one_row_to_a_double_click_and_refuse_contradictions(replies, pool, expect):
    page, alert = replies, replies.locator("dialog").get_by_role("alert")
    button(page, "New reply").click()
    field(page, "Reply").fill("Version 1.10 is out.")
    paste(page, field(page, "Question 1"), "One?\r\nTwo?\n\nThree?\n")
    button(page, "Split into 3 questions").click()
    button(page, "Remove question 1").dblclick()
    button(page, "Add counterexample").click()
    page.keyboard.type("two")
    button(page, "Add field").click()
    field(page, "Field 1 value").fill("1.10")
    field(page, "Id").fill("..")
    button(page, "Save reply").click()
    expect(alert).to_contain_text("both a question and a counterexample")
    button(page, "Remove counterexample 1").click()
    button(page, "Save reply").click()
    expect(alert).to_contain_text("has no name")
    field(page, "Field 1 name").fill("version")
    button(page, "Save reply").click()
    button(page, "Edit ..").click()
    expect(field(page, "Field 1 value")).to_have_value("1.10")
    assert (pool.get("..").questions, pool.get("..").metadata) == (("Two?", "Three?"), {"version": "1.10"})


def test_a_search_counts_and_a_filter_narrows(console, pool, expect):
    page = console
    pool.add([{"id": "double-charge", "text": "Shipping is paid once.", "metadata": {"team": "billing"}}])
    page.get_by_role("link", name="Replies").click()
    for search, count in (("shippi", "1 match"), ("Billing", "2 matches"), ("Double-Charge", "1 match")):
        field(page, "Search replies").fill(search)
        expect(page.get_by_text(f"{count} among 5 replies")).to_be_visible()
    field(page, "Search replies").fill("")
    field(page, "Filter by metadata").select_option("team: billing")
    expect(page.locator(".reply code")).to_have_text(["refund", "double-charge"])


def test_feedback_is_listed_in_the_editor_and_can_be_removed(replies, pool, expect):
    page = replies
    pool.feedback("Where is my parcel now?", reply_id="track", accepted=False)
    assert not pool.reply("Where is my parcel now?")
    button(page, "Edit track").click()
    feedback = page.get_by_role("group", name="Feedback")
    expect(feedback).to_contain_text("Wrong for Where is my parcel now?")
    button(page, "Remove feedback 1").click()
    expect(feedback).to_contain_text("None yet")
    assert pool.reply("Where is my parcel now?")[0].id == "track"
