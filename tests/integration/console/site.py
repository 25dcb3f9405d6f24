"""What the console's tests share: its server, its replies, and steps that users take."""

import socket
import threading

import uvicorn

from tests.servers import wait_until

KEY = "open/sesame+1"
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
        self._app, self._port = app, 0

    def start(self):
        listener = socket.create_server(("127.0.0.1", self._port))
        self._port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._server = uvicorn.Server(uvicorn.Config(self._app, log_config=None, access_log=False))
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


def say(page, text):
    field(page, "Message").fill(text)
    page.keyboard.press("Enter")


def assert_usable(page):
    """It breaks none of axe's rules, contrast among them, and is no wider than the window."""
    from axe_playwright_python.sync_playwright import Axe

    page.wait_for_selector("[aria-busy=true]", state="detached")
    found = Axe().run(page)
    assert not found.violations_count, found.generate_report()
    overflow = "nodes => nodes.map(node => node.scrollWidth - node.clientWidth)"
    assert not any(page.locator("html, dialog, .transcript").evaluate_all(overflow))
