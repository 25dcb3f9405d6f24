"""Import, Gaps, Quality, History and tenants: on a phone, by keyboard, and in both stores."""

import re

import httpx
import pytest

from tests.integration.console.site import (
    HOSTILE,
    KEY,
    REPLIES,
    assert_plain_words,
    assert_usable,
    button,
    field,
    go,
    last_change,
    press,
    say,
    tab_to,
)

pytestmark = pytest.mark.integration
NORTH, SOUTH = {"shop": "north"}, {"shop": "south"}


def send_traffic(url, messages, where=None):
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {KEY}"}, timeout=30) as client:
        for message in messages:
            client.post("v1/reply", json={"messages": message, "where": where}).raise_for_status()


def choose_file(page, name, content):
    with page.expect_file_chooser() as chooser:
        press(page, button(page, "Choose a file"))
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})


def check(page):
    assert_usable(page)
    assert_plain_words(page)


def test_a_file_is_previewed_remapped_and_stored_only_when_confirmed(shop, page, expect):
    pool, _ = shop(max_body_bytes=2**16)
    press(page, page.get_by_role("link", name="Import a file"))
    choose_file(page, "huge.csv", b"a" * (2**20 + 1))
    expect(page.locator("#screen").get_by_role("alert")).to_contain_text("over the limit of 1 MB")
    choose_file(page, "faq.csv", f"Nr;Frage;Antwort\na;Wann?;Früh.\nb;Wo?;{HOSTILE}\nc;Wie?;\n".encode("cp1252"))
    tab_to(page, page.get_by_label("The file holds"))
    page.keyboard.press("ArrowDown")
    for label, title in (("The reply", "Antwort"), ("Example questions", "Frage"), ("The reply's id", "Nr")):
        tab_to(page, page.get_by_role("combobox", name=label, exact=True))
        page.keyboard.press(title[0] if title != "Nr" else "ArrowDown")
    tab_to(page, page.get_by_label("How was the file saved?"))
    page.keyboard.press("ArrowDown")
    expect(page.locator(".figures dd")).to_have_text(["2", "0", "0", "1"])
    expect(page.locator("#screen")).to_contain_text(["Line 4: the reply is blank"])
    expect(page.locator("#screen")).to_contain_text(HOSTILE)
    check(page)
    assert not len(pool)
    press(page, button(page, "Import"))
    expect(last_change(page)).to_contain_text("faq.csv")
    assert [(entry.id, entry.text, entry.questions) for entry in pool] == [
        ("a", "Früh.", ("Wann?",)),
        ("b", HOSTILE, ("Wo?",)),
    ]

    pool.update("a", text="Um neun.")
    choose_file(page, "faq.csv", b"id,question,answer\na,Wann?,Um acht.\n")
    expect(page.locator("del, ins")).to_have_text(["Um neun.", "Um acht."])
    pool.update("a", text="Um zehn.")
    press(page, button(page, "Import, and replace those changes"))
    expect(page.locator("del, ins")).to_have_text(["Um zehn.", "Um acht."])  # nothing unseen was replaced
    press(page, button(page, "Import, and replace those changes"))
    expect(page.get_by_text("0 new replies and 1 changed")).to_be_visible()
    assert pool.get("a").text == "Um acht."


def test_a_log_is_never_offered_as_replies_once_it_is_said_to_be_one(console, pool, expect):
    page = console
    go(page, "Import")
    rows = "".join(f"{number},I am Ana Diaz. Are you open?,We are open until six.\n" for number in range(2))
    drop = page.evaluate_handle(
        "text => { const data = new DataTransfer(); data.items.add(new File([text], 'log.csv')); return data; }",
        f"ref,question,answer\n{rows}",
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": drop})
    page.get_by_label("The file holds").select_option("exchanges")
    expect(page.locator("#screen").get_by_role("alert")).to_contain_text("need a column")
    expect(button(page, "Import")).to_have_count(0)
    page.get_by_label("The conversation's id").select_option("ref")
    expect(page.locator(".figures dd")).to_have_text(["2", "1", "0"])
    assert len(pool) == len(REPLIES)


def test_gaps_are_answered_joined_and_dismissed_and_agents_text_is_reviewed(shop, page, expect):
    pool, url = shop(REPLIES[:2])
    go(page, "Gaps")
    expect(page.get_by_role("heading", name="No conversations yet")).to_be_visible()
    asked = ["Do you sell gift cards?"] * 4 + ["Has the postman been?"] * 3 + [f"Tell me a joke {HOSTILE}"] * 2
    send_traffic(url, asked)
    pool.feedback("Are dogs allowed?", text="Dogs are welcome.")
    page.reload()
    expect(page.locator(".gap .number")).to_have_text(["4", "3", "2"])
    check(page)

    press(page, button(page, "Write a reply").first)
    page.keyboard.type("Yes, at the till.")
    press(page, button(page, "Save reply"))
    expect(page.locator(".gap")).to_have_count(2)
    press(page, button(page, "Add to a reply").first)
    check(page)
    press(page, page.locator("dialog .option", has_text="Follow your parcel"))
    expect(page.locator(".gap")).to_have_count(1)
    assert [pool.reply(text)[0].text for text in asked[3:5]] == ["Yes, at the till.", REPLIES[0]["text"]]
    press(page, button(page, "Dismiss"))
    expect(page.get_by_role("heading", name="No gaps")).to_be_visible()
    press(page, button(page, "Undo"))
    expect(page.locator(".gap")).to_have_count(1)

    press(page, button(page, "Make it a reply"))
    field(page, "Reply").fill("Dogs on a lead are welcome.")
    press(page, button(page, "Save reply"))
    expect(page.get_by_text("Waiting for your review")).to_be_hidden()
    assert pool.reply("Are dogs allowed?")[0].text == "Dogs on a lead are welcome."


def test_marks_are_plotted_and_give_a_threshold_that_the_pool_keeps(shop, page, expect):
    pool, url = shop(REPLIES[:2])
    send_traffic(url, ["Where is my parcel?"] * 52 + ["Tell me a joke"] * 10)
    go(page, "Quality")
    tab_to(page, page.get_by_role("combobox"))
    page.keyboard.press("End")
    page.keyboard.press("Shift+Tab")
    expect(page.get_by_text("no more than 20% wrong. Mark about 50 more")).to_be_visible()

    def mark(key):
        with page.expect_response("**/quality/marks"):
            page.keyboard.press(key)
        page.wait_for_selector(".card:has(.marked) [aria-busy=true]", state="detached")
        page.wait_for_selector(".marked :is(.bubble, h2)")

    for key in "sbw" + "r" * 51:
        mark(key)
    expect(page.get_by_role("heading", name="Every answer is marked")).to_be_visible()
    expect(page.locator("#screen")).to_contain_text(
        re.compile("1 of 52 answers was wrong.*95% sure that no more than 20%")
    )
    expect(page.get_by_role("img", name="Wrong answers against")).to_be_visible()
    expect(button(page, "Correct it")).to_have_count(1)
    check(page)
    press(page, page.get_by_role("button", name="Save the threshold"))
    expect(page.get_by_text("This threshold is saved.")).to_be_visible()
    bound = httpx.get(f"{url}/v1/replies", headers={"Authorization": f"Bearer {KEY}"}).json()["bound"]
    assert (bound["max_wrong"], bound["is_outdated"]) == (0.2, False) and pool.history()[0]["command"] == "calibrate"
    go(page, "Chat")
    expect(field(page, "Threshold")).to_have_value(str(round(100 * bound["threshold"])))


def test_history_shows_old_and_new_and_goes_back(shop, page, expect):
    pool, _ = shop()
    go(page, "History")
    expect(page.get_by_role("heading", name="Nothing has changed yet")).to_be_visible()
    pool.add(REPLIES[:2])
    first = list(pool)
    pool.update("track", text=HOSTILE)
    pool.remove(["refund"])
    page.reload()
    edited = page.locator("li.card", has_text="A reply edited")
    expect(edited.locator("del, ins")).to_have_text([REPLIES[0]["text"], HOSTILE])
    check(page)
    press(page, button(edited, "Take back only this"))
    expect(page.locator("li.card")).to_have_count(4)
    assert list(pool) == first[:1]
    press(page, button(page, "Restore this version").last)
    expect(page.locator("dialog")).to_contain_text("3 later changes")
    press(page, button(page, "Restore"))
    expect(last_change(page)).to_contain_text("Restored")
    assert list(pool) == first

    pool.update("refund", text="A colleague's.")
    press(page, button(page, "Undo"))
    expect(last_change(page).get_by_role("alert")).to_contain_text("has been changed again since")
    assert pool.get("refund").text == "A colleague's."


def test_every_screen_keeps_to_the_chosen_tenant(shop, page, expect):
    pool, url = shop([reply | {"metadata": {"shop": ["north", "south"]}} for reply in REPLIES[:2]], "shop")
    norths = [entry for entry in pool if entry.metadata == NORTH]
    send_traffic(url, ["Do you sell gift cards?", "Where is my parcel?"], NORTH)
    pool.feedback("Are dogs allowed?", text="Dogs are welcome.", metadata=NORTH)
    say(page, "North's own words")
    tab_to(page, field(page, "shop"))
    page.keyboard.press("ArrowDown")
    expect(page.locator(".transcript .bubble")).to_have_count(0)
    say(page, "Where is my parcel?")
    button(page, "Wrong answer").click()
    page.locator("dialog .option").click()
    expect(last_change(page)).to_contain_text("now gets")
    assert pool.get("track", where=SOUTH).counterexamples == ("Where is my parcel?",)
    go(page, "Import")
    choose_file(page, "faq.csv", b"shop,question,answer\n,Open?,At nine.\nnorth,Open?,At ten.\n")
    expect(page.get_by_text("1 outside the filter")).to_be_visible()
    press(page, button(page, "Import"))
    expect(last_change(page)).to_contain_text("faq.csv")
    go(page, "Replies")
    button(page, "Delete refund").click()
    button(page, "Delete").click()
    expect(page.locator(".reply .text").first).to_have_text(REPLIES[0]["text"])
    expect(last_change(page)).to_contain_text("Deleted")
    check(page)
    for screen in ("Gaps", "Quality"):
        go(page, screen)
        expect(page.get_by_role("heading", name="No conversations yet")).to_be_visible()
        expect(page.get_by_text("Dogs are welcome.")).to_be_hidden()
    assert [entry for entry in pool if entry.metadata == NORTH] == norths

    go(page, "History")
    expect(page.locator("li.card")).to_have_count(4)
    field(page, "shop").select_option("north")
    expect(page.locator("li.card")).to_have_count(1)
    expect(last_change(page)).to_be_hidden()
    go(page, "Gaps")
    expect(page.locator(".gap")).to_have_count(1)
