"""What the console's tests share: its server, its replies, and steps that users take."""

import re
import socket
import threading

import uvicorn

from tests.servers import wait_until

KEY, REPLY_KEY = "open/sesame+1", "only-replies"
HOSTILE = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"
REPLIES = [
    {"id": "track", "text": "Follow your parcel under Orders.", "questions": ["Where is my parcel?"]},
    {
        "id": "refund",
        "text": "A refund takes five days.",
        "questions": ["Where is my refund?", "Money back,\nplease"],
        "counterexamples": ["I do not want a refund"],
        "metadata": {"team": "billing", "code": "42", "ticket": 2**60 + 1, "tags": ["a", {"b": 1.0}]},
    },
    {"id": "call", "text": "We will call you, {name}.", "questions": ["Call me back"], "blanks": ["name"]},
    {"id": "a/b?#<i>", "text": f"{HOSTILE} {'w' * 300}", "questions": [f"Show markup {HOSTILE}"]},
]


class Site:
    """A server in a thread, which can stop and come back on the same port."""

    def __init__(self, app):
        self.app, self._port = app, 0

    def start(self):
        listener = socket.create_server(("127.0.0.1", self._port))
        self._port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._server = uvicorn.Server(uvicorn.Config(self.app, log_config=None, access_log=False))
        self._thread = threading.Thread(target=self._server.run, args=[[listener]])
        self._thread.start()
        wait_until(lambda: self._server.started)

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def field(scope, label):
    return scope.get_by_label(label, exact=True)


def go(page, screen):
    page.get_by_role("link", name=screen, exact=True).press("Enter")
    page.get_by_role("heading", name=screen, exact=True).wait_for()


def wait_until_idle(page):
    """Behind a dialog, the step that opened it still waits for its answer."""
    page.wait_for_selector(
        "body:not(:has(dialog)) [aria-busy=true], dialog:last-of-type [aria-busy=true]", state="detached"
    )


def tab_to(page, control):
    """Reach a control with the Tab key alone."""
    control.wait_for()
    wait_until_idle(page)
    for _ in range(80):
        if control.evaluate("node => node === document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"the Tab key does not reach {control}")


def press(page, control):
    tab_to(page, control)
    page.keyboard.press("Enter")


def paste(page, control, text):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    control.fill("")
    control.press("ControlOrMeta+v")


def last_change(page):
    return field(page, "Your last change")


def say(page, text):
    field(page, "Message").fill(text)
    page.keyboard.press("Enter")


def assert_usable(page):
    """It breaks none of axe's rules, contrast among them, and is no wider than the window."""
    from axe_playwright_python.sync_playwright import Axe

    wait_until_idle(page)
    found = Axe().run(page)
    assert not found.violations_count, found.generate_report()
    overflow = "nodes => nodes.map(node => node.scrollWidth - node.clientWidth)"
    assert not any(page.locator("html, dialog, .transcript").evaluate_all(overflow))


def assert_plain_words(page):
    assert not re.findall(r"logit|fingerprint|\B--\w+|\b[a-z]+_[a-z]+\b|\w\[\d+\]", page.locator("body").inner_text())
