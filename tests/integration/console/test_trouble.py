import pytest

from tests.integration.console.site import KEY, assert_usable, button, field, say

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
    field(page, "Candidate 1").fill("long " * 20_001)
    expect(page.locator("#screen").get_by_role("alert")).to_contain_text("over the limit")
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


def test_the_reference_runs_an_example_with_the_consoles_key(console, expect):
    page = console
    page.get_by_role("link", name="API docs").click()
    expect(page.locator(".auth-wrapper button")).to_have_text("Authorize")
    page.locator('[data-path="/v1/rank"]').click()
    with page.expect_response("**/v1/rank") as response:
        button(page, "Execute").click()
    assert response.value.json()["results"]
