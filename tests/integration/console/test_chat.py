import re

import pytest

from tests.integration.console.site import HOSTILE, assert_usable, button, field, last_change, say

pytestmark = pytest.mark.integration


def bubbles(page):
    return page.locator(".transcript .bubble")


def add_filter(page, name, value):
    button(page, "Add filter").click()
    page.keyboard.type(name)
    field(page, "Filter 1 value").fill(value)


def test_a_conversation_is_answered_edited_and_kept(console, expect):
    page = console
    field(page, "Threshold").fill("1")
    say(page, "Where is my parcel?")
    expect(bubbles(page)).to_have_text(["Where is my parcel?", "Follow your parcel under Orders."])
    assert_usable(page)

    button(page, "Edit message 1").click()
    field(page, "Edited message").fill("Where is my refund?")
    button(page, "Save").click()
    expect(bubbles(page)).to_have_text(["Where is my refund?", "A refund takes five days."])

    field(page, "Message").press_sequentially("a")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("b")
    page.reload()
    expect(bubbles(page)).to_have_text(["Where is my refund?", "A refund takes five days."])
    expect(field(page, "Message")).to_have_value("a\nb")

    field(page, "Agent").check()
    with page.expect_request(lambda sent: "a\\nb" in (sent.post_data or "") and "prefix" not in sent.post_data) as sent:
        button(page, "Send").click()
        say(page, "Thanks")
    roles = [message["role"] for message in sent.value.post_data_json["messages"]]
    assert roles == ["user", "assistant", "assistant", "user"]
    button(page, "Delete message 1").click()
    expect(bubbles(page).first).to_have_text("A refund takes five days.")
    button(page, "Start over").click()
    expect(bubbles(page)).to_have_count(0)


def test_silence_shows_the_nearest_misses_and_can_be_taught(console, pool, expect):
    page = console
    field(page, "Threshold").fill("100")
    say(page, "Another matter, which got no answer")
    say(page, "Where is my package?")
    expect(bubbles(page).last).to_contain_text("the threshold is 100%")
    expect(field(page, "The pool's replies")).to_contain_text("Follow your parcel")

    button(page, "Teach it an answer").last.click()
    expect(field(page, "The customer asked")).to_have_value("Where is my package?")
    button(page, "Write a new reply").click()
    field(page, "Reply").fill("Packages are with the courier.")
    button(page, "Save reply").click()
    expect(page.locator(".scored").first).to_contain_text("Packages are with the courier.")
    assert pool.get("packages-are-with-the").questions == ("Where is my package?",)


def test_a_wrong_answer_is_corrected_by_picking_the_right_one(console, pool, expect):
    """This is the hardest case: the message is one of the wrong reply's own questions."""
    page, before = console, list(pool)
    button(page, "Where is my parcel?").click()
    button(page, "Wrong answer").click()
    field(page, "Pick the right reply").fill("refund")
    expect(page.locator("dialog li")).to_have_count(1)
    assert_usable(page)
    page.locator("dialog li button").click()
    expect(bubbles(page).last).to_have_text("A refund takes five days.")
    assert pool.get("refund").questions[-1] == "Where is my parcel?"
    assert (pool.get("track").questions, pool.get("track").counterexamples) == ((), ("Where is my parcel?",))
    button(page, "Undo").click()
    expect(bubbles(page).last).to_have_text("Follow your parcel under Orders.")
    assert list(pool) == before


def test_what_is_taught_under_a_filter_stays_with_its_tenant(console, pool, expect):
    page, before = console, pool.get("refund")
    page.get_by_text("Filters and placeholders").click()
    add_filter(page, "team", "billing")
    say(page, "Where is my refund?")
    button(page, "Wrong answer").click()
    button(page, "Write a new reply").click()
    field(page, "Reply").fill("Ask your bank.")
    with page.expect_request("**/corrections") as rejection:
        button(page, "Save reply").click()
    expect(page.locator(".scored").first).to_contain_text("Ask your bank.")
    assert rejection.value.post_data_json["where"] == pool.get("ask-your-bank").metadata == {"team": "billing"}
    assert pool.get("refund") == before


def test_an_agent_narrows_fills_sends_and_rejects_by_keyboard(console, expect):
    page, suggestions = console, console.locator(".scored:visible > .text")
    field(page, "I answer").check()
    say(page, "Where is my parcel?")
    expect(suggestions.first).to_have_text("Follow your parcel under Orders.")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Tab")
    with page.expect_response("**/corrections") as rejection:
        page.keyboard.press("Enter")
    assert rejection.value.ok
    assert rejection.value.request.post_data_json.items() >= {"wrong": "track"}.items()
    expect(suggestions.filter(has_text="Follow your parcel")).to_have_count(0)

    field(page, "Message").press_sequentially("We w")
    expect(suggestions).to_have_text(["We will call you, {name}."])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(field(page, "Fill in {name}")).to_be_focused()
    assert_usable(page)
    page.keyboard.press("Enter")
    expect(bubbles(page)).to_have_count(1)  # not with the placeholder open
    page.keyboard.type("$& Ana")
    with page.expect_response("**/corrections") as acceptance:
        page.keyboard.press("Enter")
    assert acceptance.value.ok
    assert acceptance.value.request.post_data_json.items() >= {"right": "call"}.items()
    expect(bubbles(page).last).to_have_text("We will call you, $& Ana.")


def test_the_pool_holds_a_reply_back_until_its_placeholder_has_a_value(console, expect):
    page = console
    field(page, "Threshold").fill("20")
    say(page, "Call me back")
    expect(bubbles(page).last).to_contain_text("A reply is held back")
    button(page, "Give the values").click()
    page.keyboard.type("Ana")
    expect(bubbles(page)).to_have_text(["Call me back", "We will call you, Ana."])
    add_filter(page, "team", "billing")
    expect(page.locator(".scored", has_text="We will call you")).to_have_count(0)


def test_a_slow_answer_never_replaces_a_newer_one(console, expect):
    page, held = console, []
    # As if the old answer were already on its way when it is cancelled.
    page.evaluate("() => { const send = fetch; fetch = (url, options) => send(url, { ...options, signal: null }); }")
    page.route(
        "**/v1/reply", lambda route: held.append(route) if "parcel" in route.request.post_data else route.continue_()
    )
    field(page, "Threshold").fill("0")
    with page.expect_request("**/v1/reply"):
        say(page, "Where is my parcel?")
    button(page, "Start over").click()
    say(page, "Where is my refund?")
    expect(bubbles(page).last).to_have_text("A refund takes five days.")
    with page.expect_request_finished():
        for route in held:
            route.continue_()
    page.wait_for_timeout(200)
    assert bubbles(page).all_inner_texts() == ["Where is my refund?", "A refund takes five days."]


def test_markup_stays_text_on_a_dark_phone(console, expect):
    page = console
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    field(page, "Threshold").fill("0")
    say(page, f"Show markup {HOSTILE}")
    expect(bubbles(page)).to_contain_text([HOSTILE, HOSTILE])
    assert_usable(page)
    button(page.get_by_role("log"), "Why").click()
    expect(page.locator("section", has_text="The stored question that matched")).to_contain_text(HOSTILE)
    expect(page.locator("h2:text('The message that decided') + div")).to_contain_text(HOSTILE)
    expect(page.locator(".turn").last).to_contain_text(HOSTILE)
    page.locator("details[open] summary").click()  # the maps are checked on a short text
    assert_usable(page)
    page.get_by_role("link", name="Replies").click()
    expect(page.locator(".reply").last).to_contain_text(HOSTILE)
    assert_usable(page)


def test_undo_names_and_takes_back_the_last_change_also_in_the_transcript(console, pool, expect):
    page, before = console, list(pool)
    say(page, "Where is my parcel?")
    expect(bubbles(page)).to_have_count(2)
    say(page, "Do you sell gift cards?")
    button(page, "Wrong answer").click()
    page.locator("dialog .option", has_text="five days").click()
    expect(bubbles(page).nth(1)).to_have_text("A refund takes five days.")
    corrected = list(pool)
    button(page, "Teach it an answer").click()
    button(page, "Write a new reply").click()
    field(page, "Reply").fill("Yes, at the till.")
    button(page, "Save reply").click()
    expect(bubbles(page).last).to_have_text("Yes, at the till.")
    say(page, "Lovely")

    page.reload()
    expect(last_change(page)).to_contain_text(re.compile("Last change: Added the reply .*Yes, at the till"))
    button(page, "Undo").press("Enter")
    expect(bubbles(page).nth(3)).to_have_text("The pool gave no answer")
    expect(button(page, "Undo")).to_be_focused()
    assert list(pool) == corrected
    page.keyboard.press("Enter")
    expect(bubbles(page).nth(1)).to_have_text("Follow your parcel under Orders.")
    assert list(pool) == before and last_change(page).locator(":focus").count()


def test_an_earlier_silence_can_still_be_corrected(console, pool, expect):
    page = console
    say(page, "Has the courier been yet? Nothing on my doorstep")
    field(page, "Threshold").fill("100")
    expect(bubbles(page).last).to_contain_text("stays silent")
    say(page, "Hello?")
    expect(bubbles(page).nth(1)).to_have_text("The pool gave no answer")
    button(page, "Teach it an answer").first.click()
    page.locator("dialog .option", has_text="Follow your parcel").click()
    expect(bubbles(page).nth(1)).to_have_text("Follow your parcel under Orders.")
    assert pool.get("track").questions[-1].startswith("Has the courier")


def test_a_correction_shows_what_else_it_changes_before_it_is_saved(console, pool, expect):
    page, before = console, list(pool)
    for text in ("Where is my parcel, please?", "Where is my parcel?"):
        button(page, "Start over").click()
        say(page, text)
        expect(bubbles(page).last).to_have_text("Follow your parcel under Orders.")
    button(page, "Wrong answer").click()
    page.locator("dialog .option", has_text="five days").click()
    warning = page.get_by_role("dialog", name="This also changes 1 other answer")
    expect(warning).to_contain_text(re.compile("parcel, please.*Before.*Follow your parcel.*After"))
    assert_usable(page)
    button(page, "Go back").click()
    assert list(pool) == before
    page.locator("dialog .option", has_text="five days").click()
    button(page, "Save anyway").click()
    expect(bubbles(page).last).to_have_text("A refund takes five days.")


def test_a_value_is_shown_before_it_is_used_again_and_nothing_is_sent_open(console, pool, expect):
    page, suggestions = console, console.locator(".scored:visible > .text")
    pool.add(["Your code is {code}.", "Quote {code} at the till."])
    field(page, "I answer").check()
    for start, expected in (("Your code", ""), ("Quote", "K7")):
        say(page, "Which code?")
        field(page, "Message").fill(start)
        expect(suggestions).to_have_text([re.compile(start + r".*\{code\}")])
        button(page, "Use").click()
        expect(field(page, "Fill in {code}")).to_have_value(expected)
        if not expected:
            page.keyboard.type("K7\n")
    field(page, "Fill in {code}").fill("")
    field(page, "Customer").check()
    button(page, "Send").click()
    expect(field(page, "Fill in {code}")).to_be_focused()
    expect(bubbles(page)).to_have_text(["Which code?", "Your code is K7.", "Which code?"])


def test_quick_keys_get_the_suggestion_for_what_was_typed(console, expect):
    page = console
    field(page, "I answer").check()
    say(page, "Where is my parcel?")
    expect(page.locator(".scored:visible > .text").first).to_have_text("Follow your parcel under Orders.")
    page.keyboard.type("A ref")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(field(page, "Message")).to_have_value("A refund takes five days.")
    expect(bubbles(page)).to_have_count(1)


def test_what_the_pool_does_not_read_is_marked(console, expect):
    page = console
    for number in range(11):
        say(page, f"Message number {number}")
    say(page, "Long " * 500)
    expect(page.get_by_role("log")).to_contain_text(
        re.compile("no longer read the messages above.*only its start and its end")
    )
