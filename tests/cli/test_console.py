"""`matcher console`, up to where it would listen. tests/integration/console runs it whole."""

import queue
import socket
import threading

import httpx
import pytest

from matcher.cli import console
from matcher.serve import process


@pytest.fixture
def start(cli, tmp_path, monkeypatch):
    """Runs the command on a pool of one reply, and returns the link that it prints."""
    (tmp_path / "replies.txt").write_text("Hello.\n")
    cli("pool", "add", tmp_path / "pool.db", tmp_path / "replies.txt")
    monkeypatch.delenv("MATCHER_API_KEY", raising=False)
    monkeypatch.setattr(console, "get_app_dir", lambda name: tmp_path / "settings" / name)
    monkeypatch.setattr(process, "run", lambda app, host, port, *_, on_listening: on_listening(f"{host}:{port}"))
    return lambda *options: cli("console", tmp_path / "pool.db", "--no-browser", *options).out.split()[4]


def test_the_key_outlives_a_restart_and_only_its_user_can_read_it(start, tmp_path):
    link, file = start("--port", 0), tmp_path / "settings" / "matcher" / "console-key"
    assert link == start("--port", 0) == f"127.0.0.1:0/#key={file.read_text()}"
    assert file.stat().st_mode & 0o077 == 0


def test_it_starts_where_no_key_can_be_kept_and_the_port_is_taken(start, tmp_path, monkeypatch):
    (tmp_path / "settings").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(console, "_USUAL_PORT", taken.getsockname()[1])
        address, key = start().split("/#key=")
    assert address == "127.0.0.1:0" and len(key) == 32


def test_a_named_pool_is_never_created(cli, tmp_path):
    assert "typo.db" in cli("console", tmp_path / "typo.db", "--no-browser", "--port", 0, status=2).err
    assert not list(tmp_path.iterdir())


def test_a_browsers_arguments_hold_no_key_and_lead_to_it_once(monkeypatch):
    addresses = queue.Queue()
    monkeypatch.setattr(console.webbrowser, "open", addresses.put)
    opener = threading.Thread(target=console._open_in_browser, args=["http://127.0.0.1:8000/#key=secret"])
    opener.start()
    address = addresses.get(timeout=30)
    with httpx.Client(trust_env=False) as browser:
        assert "secret" not in address and browser.get(address + "x").status_code == 404
        assert browser.get(address).headers["Location"].endswith("#key=secret")
        opener.join()
        with pytest.raises(httpx.ConnectError):
            browser.get(address)
