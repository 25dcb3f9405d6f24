"""Named lists, reloads, and what the server says of its requests."""

import json
import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from matcher import Matcher, ModelError
from matcher.serve import create_app
from matcher.serve.access import Keys
from matcher.serve.app import app_for
from matcher.serve.metrics import Metrics
from matcher.serve.process import JsonFormatter
from matcher.serve.reloading import reload
from matcher.serve.served import Served
from matcher.serve.service import Service, Settings
from tests.servers import wait_until

ANSWERS = {"hours": "We open at nine.", "refund": "Your refund is on its way."}
ASK = {"messages": ["I want my money back"]}
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture(scope="module")
def client(matcher):
    return TestClient(create_app(matcher, lists={"faq": ANSWERS}, max_candidates=2))


def test_a_named_list_ranks_as_its_candidates_do(client):
    named = client.post("/v1/rank", json=ASK | {"list": "faq"}).json()
    objects = [{"id": id, "text": text} for id, text in ANSWERS.items()]
    assert [result["id"] for result in named["results"]] == ["refund", "hours"]
    for candidates in (objects, ANSWERS):
        assert client.post("/v1/rank", json=ASK | {"candidates": candidates}).json() == named


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"list": "fqa"}, "it has faq"),
        ({"list": "faq", "candidates": ["a"]}, "either"),
        ({"candidates": dict.fromkeys("abc", "text")}, "over the limit of 2"),
    ],
)
def test_a_wrong_list_is_named(client, body, cause):
    response = client.post("/v1/rank", json=ASK | body)
    assert response.status_code == 422 and cause in response.json()["message"]


def test_rerank_refuses_to_cut_a_text_when_it_is_told_not_to(client):
    def status(query, text, **options):
        return client.post("/rerank", json={"query": query, "texts": [text]} | options).status_code

    long = "where is my parcel " * 20
    assert [status("hi", long), status("hi", long, truncate=True), status("hi", "ho", truncate=False)] == [200] * 3
    assert status("hi", long, truncate=False) == status(f"assistant: {long}", "ho", truncate=False) == 413


def test_a_mounted_apps_log_line_has_the_model_the_counts_and_the_trace(matcher, caplog):
    (backend := FastAPI()).mount("/matcher", create_app(matcher))
    headers = {"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01", "X-Request-ID": "mine"}
    with caplog.at_level(logging.INFO, "matcher.requests"):
        TestClient(backend).post("/matcher/v1/rank", json=ASK | {"candidates": ANSWERS, "top_k": 1}, headers=headers)
    (record,) = (record for record in caplog.records if record.name == "matcher.requests")
    expected = {"request_id": "mine", "trace_id": TRACE, "route": "/v1/rank", "fingerprint": matcher.fingerprint}
    expected |= {"messages": 1, "candidates": 2, "results": 1, "status": 200}
    assert all(f"{name}={value}" in record.getMessage() for name, value in expected.items())
    assert json.loads(JsonFormatter().format(record)).items() >= (expected | {"message": "request"}).items()
    assert "money" not in record.getMessage()


def test_a_reload_waits_for_the_requests_that_hold_the_old_model(model, starter, monkeypatch):
    old, entered, released = Matcher.load(model), threading.Event(), threading.Event()
    explain = old.explain
    monkeypatch.setattr(old, "explain", lambda *given: entered.set() or (released.wait(30) and explain(*given)))
    service = Service(Served(old, None, {"faq": ANSWERS}), Settings(Keys(), 10, 10_000, 30))
    client, expected = TestClient(app_for(service)), old.score(ASK["messages"], ["Yes."])[0]
    with ThreadPoolExecutor(2) as threads:
        slow = threads.submit(client.post, "/v1/explain", json=ASK | {"candidate": "Yes."})
        entered.wait(30)
        reloading = threads.submit(reload, service, lambda: Served(starter, None, {"faq": {"new": "Sure."}}))
        wait_until(lambda: client.get("/health").json()["fingerprint"] == starter.fingerprint)
        assert client.post("/v1/rank", json=ASK | {"list": "faq"}).json()["results"][0]["id"] == "new"
        assert not reloading.done()
        released.set()
    assert slow.result().json()["score"] == pytest.approx(expected)
    with pytest.raises(ModelError, match="closed"):
        old.score("hi", ["ho"])
    metrics = client.get("/metrics").text
    assert 'matcher_reloads_total{result="ok"} 1.0' in metrics and old.fingerprint not in metrics


@pytest.mark.skipif(not hasattr(os, "fork"), reason="workers are forked")
def test_workers_report_each_others_totals_and_only_the_levels_of_those_that_live(matcher, tmp_path, monkeypatch):
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    monkeypatch.setattr(os, "getppid", lambda: 1)
    metrics = Metrics()
    for _ in range(3):
        if not (worker := os.fork()):
            metrics.observe("/v1/rank", 429, 0.002)
            metrics.follow(matcher)
            os._exit(0)
        os.waitpid(worker, 0)
    metrics.observe("/v1/rank", 429, 0.2)
    text = metrics.render().decode()
    assert 'matcher_request_seconds_bucket{le="0.0025",route="/v1/rank",status="429"} 3.0' in text
    assert 'matcher_refusals_total{reason="overloaded"} 4.0' in text
    assert "matcher_cache_bytes 0.0" in text and matcher.fingerprint not in text
    assert len(list(tmp_path.glob("*/*"))) == 1
