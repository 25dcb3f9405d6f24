"""A started server that is reloaded, measured, and run in gunicorn's workers."""

import http.client
import json
import os
import re
import shutil
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import httpx
import pytest

from matcher import Matcher
from matcher.evaluation import machine
from matcher.runtime.folder import STARTER
from tests.servers import free_port, running, serving, wait_for_port, wait_until

pytestmark = pytest.mark.integration
ASK = {"messages": ["I want my money back"], "list": "faq"}
FAQ = "id,text\nhours,We open at nine.\nrefund,Your refund is on its way.\n"


def hang_up(server):
    """Send SIGHUP, and return the line that the log has on its outcome."""

    def outcomes():
        *whole_lines, _ = server.log.read_text().split("\n")
        return [json.loads(line) for line in whole_lines if re.search('"(reloaded|the reload failed)', line)]

    before = len(outcomes())
    server.process.send_signal(signal.SIGHUP)
    return wait_until(lambda: outcomes()[before:])[0]


def point(link, folder):
    link.with_name("next").symlink_to(folder)
    link.with_name("next").replace(link)


def test_twenty_reloads_under_32_clients_fail_no_request_and_mix_no_models(model, matcher, starter, tmp_path):
    (faq := tmp_path / "faq.csv").write_text(FAQ)
    point(link := tmp_path / "current", model)
    texts = ["We open at nine.", "Your refund is on its way."]
    expected = {one.fingerprint: one.score(ASK["messages"], texts).max() for one in (matcher, starter)}
    stop = threading.Event()

    def ask(url):
        answers = set()
        with httpx.Client(timeout=60) as client:
            while not stop.is_set():
                answer = client.post(f"{url}/v1/rank", json=ASK).raise_for_status().json()
                answers.add((answer["fingerprint"], answer["results"][0]["score"]))
        return answers

    with serving("--model", link, "--list", f"faq={faq}") as server, ThreadPoolExecutor(32) as threads:
        clients = [threads.submit(ask, server.url) for _ in range(32)]
        try:
            for folder, loaded in [(STARTER, starter), (model, matcher)] * 10:
                point(link, folder)
                assert hang_up(server)["fingerprint"] == loaded.fingerprint
        finally:
            stop.set()
        answers = set().union(*(client.result() for client in clients))
    assert {fingerprint for fingerprint, _ in answers} == expected.keys()
    assert all(score == pytest.approx(expected[fingerprint], abs=1e-4) for fingerprint, score in answers)


def test_a_bad_folder_a_bad_list_or_a_pool_without_its_index_leaves_the_old_model(model, starter, cli, tmp_path):
    (faq := tmp_path / "faq.csv").write_text(FAQ)
    folder, pool = shutil.copytree(model, tmp_path / "model"), tmp_path / "pool.db"
    cli("pool", "add", pool, faq, "--model", folder)
    with serving("--model", folder, "--pool", pool, "--list", f"faq={faq}") as server:

        def fingerprints():
            ranked = httpx.post(f"{server.url}/v1/rank", json=ASK).json()
            replied = httpx.post(f"{server.url}/v1/reply", json={"messages": "refund"}).json()
            return {ranked["fingerprint"], replied["fingerprint"]}

        old = {Matcher.load(folder).fingerprint}
        (folder / "tokenizer.json").write_text("{}")
        assert "tokenizer.json is damaged" in hang_up(server)["message"] and fingerprints() == old
        shutil.rmtree(folder)
        shutil.copytree(STARTER, folder)
        assert "pool reindex" in hang_up(server)["message"] and fingerprints() == old
        cli("pool", "reindex", pool, "--model", folder)
        faq.unlink()
        assert "faq.csv" in hang_up(server)["message"] and fingerprints() == old
        faq.write_text(FAQ)
        assert hang_up(server)["message"] == "reloaded" and fingerprints() == {starter.fingerprint}
    assert server.process.returncode == 0


@pytest.mark.parametrize(("key", "size", "status"), [("key", 30 * 2**20, 413), ("wrong", 30 * 2**20, 401)])
def test_a_client_that_closes_its_connection_still_hears_a_refusal(key, size, status):
    with serving(MATCHER_API_KEY="key") as server:
        connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=60)
        connection.request("POST", "/v1/rank", bytes(size), {"Connection": "close", "Authorization": f"Bearer {key}"})
        response = connection.getresponse()
        assert (response.status, list(json.load(response))) == (status, ["message"])


def test_a_large_request_that_is_one_too_many_hears_429():
    body, headers = (
        json.dumps({"messages": "hi", "candidates": ["a"]}).encode().ljust(30 * 2**20),
        {"Connection": "close"},
    )
    with serving("--max-queue", 1, "--max-body-bytes", len(body)) as server:
        first, second = (http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=60) for _ in range(2))
        first.putrequest("POST", "/v1/rank")
        first.putheader("Content-Length", len(body))
        first.endheaders(body[:-1])  # more than the kernel holds, so the server has begun to read it
        second.request("POST", "/v1/rank", body, headers)
        assert second.getresponse().status == 429
        first.send(body[-1:])
        assert first.getresponse().status == 200


def test_bench_holds_a_server_to_its_budget(cli, monkeypatch):
    monkeypatch.setattr(machine, "is_busy", lambda tolerance: False)
    with serving("--max-queue", 2, MATCHER_API_KEY="key") as server:
        bench = ["bench", "--url", server.url, "--seconds", 0.3, "--candidates", 5, "--clients", 2]
        assert "set MATCHER_API_KEY" in cli(*bench, status=2).err
        monkeypatch.setenv("MATCHER_API_KEY", "key")
        figures = json.loads(cli(*bench, "--clients", 1, "--p99", 1e6, "--json").out)
        assert figures["requests"] > 0 and not figures["failed"]
        assert "over the budget" in cli(*bench, "--clients", 1, "--p99", 0, status=1).err
        assert "with 429" in cli(*bench, "--clients", 64, "--candidates", 900, status=1).err
        monkeypatch.setattr(machine, "is_busy", lambda tolerance: True)
        assert "too noisy" in cli(*bench, "--clients", 1, "--p99", 0, status=3).err
    assert "no matcher server answers" in cli(*bench, status=2).err


@pytest.mark.parametrize("preload", [[], ["--preload"]])
def test_each_of_gunicorns_workers_reports_the_requests_of_all(preload, tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "gunicorn", "matcher.serve:create_app()", "-b", f"127.0.0.1:{port}", *preload]
    command += [
        "--workers",
        2,
        "--worker-class",
        "uvicorn.workers.UvicornWorker",
        "--log-file",
        log := tmp_path / "log",
    ]

    def counted():
        text = httpx.get(f"http://127.0.0.1:{port}/metrics", timeout=60).text
        return re.findall(r'matcher_request_seconds_count\{route="/v1/rank",status="200"\} (\d+)', text)

    def ask_twenty_times():
        for _ in range(20):
            body = {"messages": "hi", "candidates": ["ho"]}
            httpx.post(f"http://127.0.0.1:{port}/v1/rank", json=body, timeout=60).raise_for_status()

    with running(command, env=os.environ | {"TMPDIR": str(tmp_path), "HOME": str(tmp_path)}) as gunicorn:
        wait_for_port(port)
        wait_until(lambda: log.read_text().count("Application startup complete") == 2)
        ask_twenty_times()
        gunicorn.send_signal(signal.SIGHUP)  # two new workers take over
        wait_until(lambda: log.read_text().count("Finished server process") == 2)
        ask_twenty_times()
        wait_until(lambda: counted() == ["40"])
        assert [counted() for _ in range(8)] == [["40"]] * 8
