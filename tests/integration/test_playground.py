import shutil

import pytest

from matcher import Pool
from tests.servers import serving

pytestmark = pytest.mark.integration
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
HOSTILE = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"


@pytest.mark.parametrize("width", [1200, 360])
def test_ranking_replying_and_heat_maps(starter, tmp_path, width):
    from playwright.sync_api import expect, sync_playwright

    with Pool.open(tmp_path / "pool.db", starter) as pool:
        pool.add([HOSTILE])
    with serving("--pool", tmp_path / "pool.db", "--api-key", "key") as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", errors.append)
        page.goto(server.url)
        expect(page.get_by_label("Reply from the pool")).to_be_checked()
        page.get_by_role("button", name="Rank").click()
        expect(page.locator("#status")).to_contain_text("API key")
        page.get_by_label("API key").fill("key")
        page.get_by_role("button", name="Rank").click()
        page.get_by_role("button", name=HOSTILE).click()
        expect(page.locator("figure")).to_have_count(9)

        page.get_by_label("Reply from the pool").uncheck()
        page.get_by_role("button", name="Rank").click()
        expect(page.locator("#results button")).to_have_count(5)
        expect(page.locator("#results button").first).to_contain_text("Italian restaurant")
        page.locator("#results button").first.click()
        expect(page.locator("figure th", has_text="Italian").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (page.title(), errors) == ("matcher playground", [])
        assert all(url.startswith(server.url) for url in requests)
