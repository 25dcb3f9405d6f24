import secrets
import shutil
from contextlib import ExitStack
from urllib.parse import quote

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from matcher import Pool
from matcher.serve import create_app
from tests.integration.console.site import KEY, REPLIES, REPLY_KEY, Site

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE_MS = 30_000


@pytest.fixture(scope="package")
def served_pool(starter, tmp_path_factory):
    with Pool.open(tmp_path_factory.mktemp("console") / "pool.db", starter) as pool:
        yield pool


@pytest.fixture
def pool(served_pool):
    served_pool.remove([entry.id for entry in served_pool])
    served_pool.add(REPLIES)
    return served_pool


@pytest.fixture(scope="package")
def site(starter, served_pool):
    """Three servers' worth of apps. That each is mounted also shows that the pages' addresses are relative."""
    apps = {
        "/keyed": create_app(pool=served_pool, api_key=KEY, reply_key=REPLY_KEY),
        "/keyless": create_app(pool=served_pool),
        "/poolless": create_app(starter),
    }
    site = Site(Starlette(routes=[Mount(path, app) for path, app in apps.items()]))
    site.start()
    yield site
    site.stop()


@pytest.fixture(scope="package")
def browser():
    """One window, whose cache the tests share. The console keeps nothing outside its tab."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield chromium.new_context(viewport={"width": 1280, "height": 800})
        chromium.close()


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def page(browser, site, pool):
    """A new tab. Its test fails if a script fails, if users' markup runs, or if anything is asked of another host."""
    page, faults = browser.new_page(), []
    page.set_default_timeout(PATIENCE_MS)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith((site.url, "file:", "blob:")) or faults.append(sent.url))
    yield page
    assert page.title() != "run" and not page.locator("img[src=x]").count()
    page.close()
    assert not faults


@pytest.fixture
def console(page, site, expect):
    """The Chat screen, opened by a link with the key."""
    page.goto(f"{site.url}/keyed/#key={quote(KEY)}")
    expect(page.get_by_role("heading", name="Chat", exact=True)).to_be_visible()
    return page


@pytest.fixture(params=["sqlite", "postgres"])
def shop(request, starter, site, page, tmp_path):
    """Opens a new, recording pool on a phone, in each store. It returns the pool, and the address of its server."""
    with ExitStack() as stack:

        def open_shop(replies=(), tenant_key=None, **options):
            is_file = request.param == "sqlite"
            location = (
                tmp_path / "shop.db" if is_file else stack.enter_context(request.getfixturevalue("postgres").database())
            )
            pool, path = (
                stack.enter_context(Pool.open(location, starter, tenant_key=tenant_key)),
                f"/{secrets.token_hex(4)}",
            )
            pool.add(replies)
            site.app.mount(path, create_app(pool=pool, api_key=KEY, record=True, **options))
            stack.callback(page.goto, "about:blank")  # so that nothing asks a closed pool
            page.set_viewport_size({"width": 360, "height": 740})
            page.goto(f"{site.url}{path}/#key={quote(KEY)}")
            page.get_by_role("heading", name="Chat", exact=True).wait_for()
            return pool, site.url + path

        yield open_shop
