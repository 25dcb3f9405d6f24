import json
import logging
from dataclasses import asdict

import pytest
from fastapi.testclient import TestClient

from matcher import InputError, Pool
from matcher.serve import create_app
from matcher.serve.process import JsonFormatter
from tests.chats import sentences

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
        ("[]", 422, "messages, candidates"),
        ("9" * 5000, 400, "JSON"),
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


def test_a_long_query_ranks_as_the_whole_conversation_does(client, matcher):
    messages = [{"role": ("user", "assistant")[n % 3 == 0], "content": text} for n, text in enumerate(sentences(40))]
    query = "".join(f"{message['role']}: {message['content']}\nuser: \n" for message in messages)
    answer = client.post("/rerank", json={"query": query, "texts": REPLIES, "raw_scores": True}).json()
    assert answer == [{"index": r.index, "score": pytest.approx(r.score)} for r in matcher.rank(messages, REPLIES)]


def test_coheres_objects_are_ranked_by_their_fields_and_come_back_whole(client, matcher):
    documents = [{"title": "Hours", "body": REPLIES[0], "url": "a"}, {"body": REPLIES[1], "title": 7}, {"title": "Bye"}]
    body = {"query": "refund", "documents": documents, "rank_fields": ["title", "body"], "return_documents": True}
    answer = client.post("/v1/rerank", json=body).json()
    expected = matcher.rank("refund", [f"Hours\n{REPLIES[0]}", f"7\n{REPLIES[1]}", "Bye"])
    assert answer["results"] == [
        {"index": r.index, "relevance_score": pytest.approx(r.probability), "document": documents[r.index]}
        for r in expected
    ]
    assert answer["meta"] == {"api_version": {"version": "1"}, "billed_units": {"search_units": 1}}
    refused = client.post("/v1/rerank", json=body | {"rank_fields": None})
    assert refused.status_code == 422 and "documents[0] has no field 'text'" in refused.text


@pytest.mark.parametrize("depth", [300, 900, 970])
def test_a_deep_document_comes_back_or_is_refused(client, depth):
    document = '{"text": "a", "deep": %s}' % ("[" * depth + "]" * depth)
    body = f'{{"query": "a", "return_documents": true, "documents": [{document}]}}'
    response = client.post("/v1/rerank", content=body)
    assert "[" * depth in response.text or "nests too deeply" in response.text


def test_info_describes_a_reranker_and_its_limits(matcher):
    info = TestClient(create_app(matcher, max_candidates=7)).get("/info").json()
    assert list(info["model_type"]) == ["reranker"]
    assert (info["model_id"], info["model_sha"], info["max_client_batch_size"]) == ("model", matcher.fingerprint, 7)


def test_text_embeddings_inference_requests(client, matcher):
    answer = client.post("/rerank", json={"query": MESSAGES[-1], "texts": REPLIES}).json()
    assert answer == [
        {"index": r.index, "score": pytest.approx(r.probability)} for r in matcher.rank(MESSAGES[-1], REPLIES)
    ]


@pytest.mark.parametrize("limit", ["top_k", "top_n"])
@pytest.mark.parametrize(
    ("route", "texts"), [("/rerank", "texts"), ("/rerank", "documents"), ("/v2/rerank", "documents")]
)
def test_a_rerank_limit_is_honoured_under_either_name(client, matcher, route, texts, limit):
    body = {"query": MESSAGES[-1], texts: REPLIES}
    answer = client.post(route, json=body | {limit: 2}).json()
    results = answer if texts == "texts" else answer["results"]
    assert [result["index"] for result in results] == [r.index for r in matcher.rank(MESSAGES[-1], REPLIES, top_k=2)]
    for wrong in (0, "2", True):
        refused = client.post(route, json=body | {limit: wrong})
        assert refused.status_code == 422 and f"{limit} must be" in refused.text


def test_a_limit_hides_no_text_that_would_be_cut(client):
    body = {"query": "can I get a refund", "texts": [REPLIES[1], "We open at nine. " * 30], "top_k": 1}
    assert [result["index"] for result in client.post("/rerank", json=body).json()] == [0]
    assert client.post("/rerank", json=body | {"truncate": False}).status_code == 413


def test_the_key_guards_all_but_health_and_the_pages(keyed):
    for path in ("/health", "/", "/static/main.js", "/docs", "/openapi.json"):
        assert keyed.get(path).status_code == 200
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xe9"}):
        assert keyed.post("/v1/rank", content="{", headers=headers).status_code == 401
        assert keyed.get("/metrics", headers=headers).status_code == 401
    assert keyed.post("/v1/rank", json=RANK, headers=KEY).status_code == 200
    assert 'matcher_refusals_total{reason="unauthorized"} 6.0' in keyed.get("/metrics", headers=KEY).text


def test_every_route_of_the_schema_but_health_needs_the_key(keyed):
    schema = keyed.get("/openapi.json").json()
    assert schema["components"]["securitySchemes"][next(iter(schema["security"][0]))]["scheme"] == "bearer"
    for path, methods in schema["paths"].items():
        for method in methods:
            assert keyed.request(method, path).status_code == (200 if path == "/health" else 401), path


def test_an_empty_key_is_refused(matcher):
    with pytest.raises(InputError, match="API key is empty"):
        create_app(matcher, api_key="")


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


def test_two_apps_on_one_matcher_count_their_own_batches(matcher):
    clients = [TestClient(create_app(matcher)) for _ in range(2)]
    for client in (*clients, clients[0]):
        client.post("/v1/rank", json=RANK)
    assert "batch_size_count 2.0" in clients[0].get("/metrics").text
    assert "batch_size_count 1.0" in clients[1].get("/metrics").text


@pytest.mark.parametrize(
    ("given", "kept"), [("Root=1-67891233-abc;Sampled=1", True), ("|a/b+c.", True), ("a b", False)]
)
def test_a_request_id_is_kept_if_it_is_one_word(client, given, kept):
    assert (client.get("/health", headers={"X-Request-ID": given}).headers["x-request-id"] == given) == kept
