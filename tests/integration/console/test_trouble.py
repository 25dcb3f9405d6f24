import pytest

from tests.integration.console.site import KEY, REPLY_KEY, assert_plain_words, assert_usable, button, field, go, say

pytestmark = pytest.mark.integration


def test_no_key_then_a_wrong_one_then_the_right_one(page, site, expect):
    page.goto(f"{site.url}/keyed/#replies")
    page.get_by_role("textbox", name="API key").fill("错")
    page.keyboard.press("Enter")
    expect(page.locator("dialog")).to_contain_text("does not accept that key")
    expect(page.locator(".reply")).to_have_count(0)
    assert_usable(page)
    page.get_by_role("textbox", name="API key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.locator(".reply")).to_have_count(4)
    expect(page.locator("#banner")).to_be_empty()


def test_a_server_without_a_key_answers_but_keeps_its_replies_closed(page, site, expect):
    page.goto(f"{site.url}/keyless/")
    field(page, "Threshold").fill("0")
    say(page, "Where is my parcel?")
    button(page, "Wrong answer").click()
    expect(page.locator("dialog")).to_contain_text("MATCHER_API_KEY")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Replies").click()
    expect(page.get_by_role("heading", name="Stored replies need an API key")).to_be_visible()


def test_a_server_without_a_pool_ranks_and_says_how_to_get_one(page, site, expect):
    page.goto(f"{site.url}/poolless/")
    expect(page.locator(".scored")).to_have_count(4)
    field(page, "Candidate 1").fill("")
    field(page, "Candidate 3").fill("long " * 20_001)
    expect(page.locator("#screen").get_by_role("alert")).to_have_text(
        "Candidate 3 has 100,005 characters, over the limit of 100,000."
    )
    expect(page.locator(".scored")).to_have_count(0)
    for screen in ("Chat", "Replies"):
        page.get_by_role("link", name=screen).click()
        expect(page.get_by_role("heading", name=screen, exact=True)).to_be_visible()
        expect(page.get_by_text("matcher serve --pool")).to_be_visible()


def test_the_page_recovers_when_the_server_returns(console, site, expect):
    page = console
    assert "key" not in page.url.partition("#")[2]
    field(page, "Threshold").fill("0")
    site.stop()
    try:
        say(page, "Where is my parcel?")
        expect(page.locator("#banner")).to_contain_text("Check that it is running")
        assert button(page, "Edit message 1").locator("use").bounding_box()["width"]  # its icon needs no server
    finally:
        site.start()
    expect(page.locator(".bubble").last).to_have_text("Follow your parcel under Orders.")
    expect(page.locator("#banner")).to_be_empty()


def test_the_notice_of_a_failed_step_goes_when_the_outage_has_passed(console, site, expect):
    page = console
    go(page, "Replies")
    edit = button(page, "Edit track")
    edit.wait_for()
    site.stop()
    try:
        edit.click()
        expect(page.locator("#screen").get_by_role("alert")).to_contain_text("does not answer")
    finally:
        site.start()
    expect(page.get_by_text("does not answer")).to_have_count(0)


def test_the_reply_key_opens_no_editing_screen(page, site, expect):
    page.goto(f"{site.url}/keyed/#key={REPLY_KEY}")
    for screen in ("Replies", "Import", "Gaps", "Quality", "History"):
        go(page, screen)
        expect(page.get_by_role("heading", name="This key cannot edit")).to_be_visible()
        expect(page.locator("#screen").get_by_role("button")).to_have_text(["Enter the API key"])


@pytest.mark.parametrize(
    ("screen", "route", "loading", "loaded"),
    [
        ("Gaps", "v1/gaps", "Grouping what went unanswered", "turn on recording"),
        ("Quality", "quality", "Asking the pool the sample", "turn on recording"),
        ("History", "revisions", "Loading the history", "Replies added"),
    ],
)
def test_a_screen_says_that_it_loads_and_that_it_failed(console, expect, screen, route, loading, loaded):
    page, held = console, []
    page.route(f"**/{route}?*", lambda asked: held.append(asked), times=1)
    with page.expect_request(f"**/{route}?*"):
        go(page, screen)
    expect(page.locator("#screen")).to_contain_text(loading)
    held[0].fulfill(status=503, json={"message": "the database is locked; raise --timeout"})
    expect(page.locator("#screen").get_by_role("alert")).to_contain_text("the database is locked")
    assert_plain_words(page)
    button(page, "Try again").click()
    expect(page.locator("#screen")).to_contain_text(loaded)


def test_the_skip_link_leads_to_the_screen(console, expect):
    page = console
    page.reload()
    page.get_by_role("heading", name="Chat", exact=True).wait_for()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Chat", exact=True)).to_be_focused()


def test_the_reference_runs_an_example_with_the_consoles_key(console, expect):
    page = console
    page.get_by_role("link", name="API docs").click()
    expect(page.locator(".auth-wrapper button")).to_have_text("Authorize")
    page.locator('[data-path="/v1/rank"]').click()
    with page.expect_response("**/v1/rank") as response:
        button(page, "Execute").click()
    assert response.value.json()["results"]


def test_trying_the_reference_changes_no_reply(console, pool):
    page, before = console, list(pool)
    page.get_by_role("link", name="API docs").click()
    page.locator('.opblock-post [data-path="/v1/replies"]').click()
    with page.expect_response("**/v1/replies") as response:
        button(page, "Execute").click()
    assert response.value.ok and list(pool) == before
