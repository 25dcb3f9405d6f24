"""`matcher console`."""

import logging
import os
import secrets
import socket
import threading
import webbrowser
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option, get_app_dir

from matcher.cli.opening import open_pool
from matcher.cli.options import DeviceName, Model
from matcher.data.layout import Layout
from matcher.data.replies import read_contents
from matcher.runtime.pool.edit.imports import Loading
from matcher.runtime.pool.pool import add_contents, backend_of

_EXAMPLE_POOL = "example-pool.db"
_EXAMPLE_FILES = [Path(__file__).parents[1] / "examples" / name for name in ("helpdesk.csv", "placeholders.csv")]
_HOST, _USUAL_PORT = "127.0.0.1", 8000
_TIMEOUT = 30
_BROWSER_SECONDS = 120


def console(
    location: Annotated[
        str | None,
        Argument(metavar="[POOL]", help=f"A SQLite file, or a postgresql:// address  [default: {_EXAMPLE_POOL}]"),
    ] = None,
    port: Annotated[
        int | None, Option(min=0, max=65535, help=f"[default: {_USUAL_PORT}, or a free one if that is taken]")
    ] = None,
    browser: Annotated[bool, Option(help="Open the page in a browser")] = True,
    model: Model = None,
    device: DeviceName = "auto",
) -> None:
    """Try, understand and correct a pool's replies in a browser. With no pool, it makes an example."""
    from matcher.serve import create_app, process
    from matcher.serve.access import Keys

    logging.getLogger("matcher").setLevel(logging.WARNING)  # or a line for each request would bury the link
    with open_pool(location or _EXAMPLE_POOL, model, device, create=location is None) as pool:
        if location is None and not len(pool):
            add_contents(pool, read_contents(_EXAMPLE_FILES, Layout()), Loading(from_file=True, force=True))
        key = os.environ.get("MATCHER_API_KEY", "").strip() or _users_key()

        def announce(url: str) -> None:
            link = f"{url}/#key={quote(key, safe='')}"
            print(f"The console is at {link}")
            print(f"Changes are saved in {backend_of(pool).store.name}. Ctrl-C stops it.", flush=True)
            if browser:
                threading.Thread(target=_open_in_browser, args=[link], daemon=True).start()

        app = create_app(pool=pool, api_key=key, timeout=_TIMEOUT)
        process.run(app, _HOST, _default_port() if port is None else port, Keys(key), _TIMEOUT, on_listening=announce)


def _open_in_browser(link: str) -> None:
    """Other users can read a browser's arguments. So it gets no key, but an address that leads to the link once."""
    path, served = f"/{secrets.token_urlsafe(16)}", threading.Event()

    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            is_first = self.path == path and not served.is_set()
            self.send_response_only(303 if is_first else 404)
            if is_first:
                served.set()
                self.send_header("Location", link)
            self.end_headers()

    with ThreadingHTTPServer((_HOST, 0), Redirect) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        # In a thread too, since some browsers return only when they are closed.
        address = f"http://{_HOST}:{server.server_port}{path}"
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        served.wait(_BROWSER_SECONDS)
        server.shutdown()


def _users_key() -> str:
    """A random key that is kept for this user alone, if it can be, so that an open tab carries on after a restart."""
    file = Path(get_app_dir("matcher")) / "console-key"
    with suppress(OSError, UnicodeError):
        kept = file.read_text(encoding="ascii").strip()
        if kept:
            return kept
    key = secrets.token_urlsafe(24)
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        file.touch(mode=0o600, exist_ok=False)
        file.write_text(key, encoding="ascii")
    return key


def _default_port() -> int:
    try:
        socket.create_server((_HOST, _USUAL_PORT)).close()
    except OSError:
        return 0
    return _USUAL_PORT
