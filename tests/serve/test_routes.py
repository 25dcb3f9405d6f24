import json
import logging
from dataclasses import asdict

import pytest
from fastapi.testclient import TestClient

from matcher import InputError, Pool
from matcher.serve import create_app
from matcher.serve.process import JsonFormatter, warn_if_open

MESSAGES = ["hello", "Hi", "can I get a refund"]
REPLIES = ["We open at nine.", "Your refund is on its way.", "", "We open at nine."]
RANK = {"messages": MESSAGES, "candidates": REPLIES}
KEY = {"Authorization": "Bearer open-sesame"}


@pytest.fixture(scope="module")
def client(matcher):
    return TestClient(create_app(matcher))


@pytest.fixture
def keyed(matcher, tmp_path):
    with Pool.open(tmp_path / "pool.db", matcher) as pool:
        yield TestClient(create_app(pool=pool, api_key="open-sesame"))


def test_rank_is_the_librarys(client, matcher):
    answer = client.post("/v1/rank", json=RANK | {"top_k": 2}).json()
    assert answer["fingerprint"] == matcher.fingerprint
    assert answer["results"] == [asdict(result) for result in matcher.rank(MESSAGES, REPLIES, top_k=2)]


def test_half_a_surrogate_pair_an_image_and_curls_content_type_are_taken(client):
    content = [{"type": "image_url", "image_url": {"url": "unused"}}, {"type": "text", "text": "caf\ud83d"}]
    messages, headers = [{"role": "user", "content": content}], {"Content-Type": "application/x-www-form-urlencoded"}
    ranked = client.post(
        "/v1/rank", content=json.dumps({"messages": messages, "candidates": ["caf\ud83d"]}), headers=headers
    )
    explained = client.post("/v1/explain", content=json.dumps({"messages": messages, "candidate": "caf\ud83d"}))
    assert ranked.json()["results"][0]["text"] == "caf\ud83d"
    assert explained.json()["score"] == pytest.approx(ranked.json()["results"][0]["score"])
    assert len(explained.json()["turns"][0]["matrices"]["M1"][0]) == len(explained.json()["tokens"])


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{", 400, "not valid JSON"),
        (b"\xff\xfe\xfd", 400, "UTF-8"),
        ("[" * 100_000, 400, "nests too deeply"),
        ("", 422, "required"),
        (json.dumps({"messages": MESSAGES}), 422, "candidates"),
        (json.dumps(RANK | {"topk": 1}), 422, "topk"),
        (json.dumps(RANK | {"\ud83d": 1}), 422, "body"),
        (json.dumps(RANK | {"top_k": float("nan")}), 422, "top_k"),
        (json.dumps(RANK | {"candidates": ["a", None]}), 422, "candidates[1]"),
        (json.dumps(RANK | {"candidates": "x" * 50_000}), 422, "must be a list"),
        (json.dumps(RANK | {"candidates": ["a"] * 1001}), 422, "limit of 1,000"),
        (" " * (2 * 2**20 + 1), 413, "2,097,152 bytes"),
    ],
    ids=lambda value: ascii(value)[-25:],
)
def test_bad_input_gets_a_short_message(client, body, status, cause):
    response = client.post("/v1/rank", content=body)
    assert response.status_code == status
    assert cause in response.json()["message"] and len(response.content) < 400


@pytest.mark.parametrize("route", ["/v1/rerank", "/v2/rerank", "/rerank"])
def test_cohere_requests(client, matcher, route):
    body = {
        "model": "anything",
        "query": "hello\nAssistant: Hi\nuser: can I get\na refund",
        "documents": [{"text": REPLIES[0]}, *REPLIES[1:]],
        "top_n": 99,
        "max_tokens_per_doc": None,
    }
    expected = matcher.rank(MESSAGES, REPLIES)
    answer = client.post(route, json=body, headers={"Authorization": "Bearer ignored"}).json()
    assert answer["results"] == [{"index": r.index, "relevance_score": pytest.approx(r.probability)} for r in expected]
    (first,) = client.post(route, json=body | {"top_n": 1, "return_documents": True}).json()["results"]
    assert first["document"] == {"text": expected[0].text}


def test_text_embeddings_inference_requests(client, matcher):
    answer = client.post("/rerank", json={"query": MESSAGES[-1], "texts": REPLIES}).json()
    assert answer == [
        {"index": r.index, "score": pytest.approx(r.probability)} for r in matcher.rank(MESSAGES[-1], REPLIES)
    ]


def test_the_key_guards_all_but_health_and_the_pages(keyed):
    for path in ("/health", "/", "/static/playground.js", "/docs", "/openapi.json"):
        assert keyed.get(path).status_code == 200
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xe9"}):
        assert keyed.post("/v1/rank", content="{", headers=headers).status_code == 401
        assert keyed.get("/metrics", headers=headers).status_code == 401
    assert keyed.post("/v1/rank", json=RANK, headers=KEY).status_code == 200
    assert 'matcher_refusals_total{reason="unauthorized"} 6.0' in keyed.get("/metrics", headers=KEY).text


def test_an_empty_key_is_refused(matcher):
    with pytest.raises(InputError, match="API key is empty"):
        create_app(matcher, api_key="")


def test_the_pool_is_edited_while_it_serves(keyed):
    keyed.headers.update(KEY)
    replies = [{"id": "a/b", "text": REPLIES[1], "metadata": {"team": "billing"}}, REPLIES[0], "Goodbye"]
    ids = keyed.post("/v1/replies", json={"replies": replies}).json()["ids"]
    first = keyed.get("/v1/replies", params={"limit": 2}).json()
    second = keyed.get("/v1/replies", params={"limit": 2, "after": first["next"]}).json()
    assert ([entry["id"] for entry in first["results"] + second["results"]], second["next"]) == (ids, None)
    question = {"messages": MESSAGES, "where": {"team": "billing"}, "top_k": None}
    (reply,) = keyed.post("/v1/reply", json=question).json()["results"]
    assert reply.keys() == {"id", "text", "score", "probability", "metadata", "blanks", "matched"}
    assert keyed.post("/v1/reply", json={"messages": None}).status_code == 422
    assert [keyed.delete("/v1/replies/a/b").status_code for _ in range(2)] == [200, 404]
    assert keyed.post("/v1/reply", json=question).json()["results"] == []


def test_pool_routes_say_what_they_lack(client):
    assert "API key" in client.get("/v1/replies").json()["message"]
    assert "--pool" in client.post("/v1/reply", json={"messages": MESSAGES}).json()["message"]


def test_metrics_and_logs_hold_counts_and_no_text(matcher, caplog):
    client = TestClient(create_app(matcher))
    with caplog.at_level(logging.INFO, "matcher"):
        response = client.post("/v1/rank", json=RANK, headers={"X-Request-ID": "trace-1"})
        client.get("/refund")
    lines = [json.loads(JsonFormatter().format(r)) for r in caplog.records if r.name == "matcher.requests"]
    assert response.headers["x-request-id"] == lines[0]["request_id"] == "trace-1"
    assert [(line["route"], line["status"]) for line in lines] == [("/v1/rank", 200), ("other", 404)]
    metrics = client.get("/metrics").text
    assert "refund" not in json.dumps(lines) + metrics
    for line in (
        'seconds_count{route="/v1/rank",status="200"} 1',
        "batch_size_count 1",
        "queue_depth 0",
        'device="cpu"',
    ):
        assert line in metrics


@pytest.mark.parametrize(
    ("address", "has_key", "warns"), [("0.0.0.0", False, True), ("0.0.0.0", True, False), ("::1", False, False)]
)
def test_an_open_address_without_a_key_gets_a_warning(caplog, address, has_key, warns):
    warn_if_open(address, has_key)
    assert ("MATCHER_API_KEY" in caplog.text) == warns
