"""Each route on a pool does what its twin in the library does."""

import inspect
import json
import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

import pytest
from fastapi.testclient import TestClient

from matcher import Matcher, Pool
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.threads.deadlines import Deadline, stop_if_abandoned
from matcher.serve import create_app, pool_check, pool_routes, schemas
from tests.servers import wait_until

HELPDESK = Path(__file__).parents[2] / "examples" / "helpdesk.csv"
MESSAGES = ["hello", "Hi", "can I get a refund"]
REPLIES = ["We open at nine.", "Your refund is on its way."]
REFUND = {"id": "refund", "text": REPLIES[1], "questions": ["can I get a refund"], "metadata": {"team": "billing"}}
KEY = {"Authorization": "Bearer open-sesame"}


@pytest.fixture
def keyed(pool):
    return TestClient(create_app(pool=pool, api_key="open-sesame"), headers=KEY)


def as_json(results):
    return json.loads(json.dumps([asdict(result) for result in results]))


@pytest.mark.parametrize(
    ("method", "body"),
    [
        (Matcher.rank, schemas.RankRequest),
        (Pool.reply, schemas.ReplyRequest),
        (Pool.update, schemas.UpdateRequest),
        (Pool.add_chats, schemas.ChatsRequest),
        (Pool.feedback, schemas.FeedbackRequest),
    ],
)
def test_every_argument_of_the_library_has_its_field(method, body):
    elsewhere = {"id", "where", "revision"} if method is Pool.update else set()  # in the URL, and in If-Match
    assert inspect.signature(method).parameters.keys() - {"self", *elsewhere} == body.model_fields.keys() - {
        "list_name"
    }


def test_the_pool_is_edited_while_it_serves(keyed):
    replies = [{"id": "a/b", "text": REPLIES[1], "metadata": {"team": "billing"}}, REPLIES[0], "Goodbye"]
    ids = keyed.post("/v1/replies", json={"replies": replies}).json()["ids"]
    first = keyed.get("/v1/replies", params={"limit": 2}).json()
    second = keyed.get("/v1/replies", params={"limit": 2, "after": first["next"]}).json()
    assert ([entry["id"] for entry in first["results"] + second["results"]], second["next"]) == (ids, None)
    question = {"messages": MESSAGES, "where": {"team": "billing"}, "top_k": None, "min_probability": 0}
    (reply,) = keyed.post("/v1/reply", json=question).json()["results"]
    assert reply.keys() == {"id", "text", "score", "probability", "metadata", "blanks", "matched", "matched_turn"}
    assert keyed.post("/v1/reply", json={"messages": None}).status_code == 422
    assert [keyed.delete("/v1/replies/a/b").status_code for _ in range(2)] == [200, 404]
    assert keyed.post("/v1/reply", json=question).json()["results"] == []


def test_pool_routes_say_what_they_lack(matcher, pool):
    keyless = TestClient(create_app(pool=pool))
    poolless = TestClient(create_app(matcher, api_key="open-sesame"), headers=KEY)
    requests = [
        *((method, "/v1/replies/a", {}) for method in ("GET", "PATCH", "DELETE")),
        ("GET", "/v1/replies", None),
        ("POST", "/v1/replies", {"replies": ["a"]}),
        ("GET", "/v1/export", None),
        ("POST", "/v1/chats", {"chats": [MESSAGES]}),
        ("DELETE", "/v1/chats/a", None),
        ("POST", "/v1/feedback", {"messages": "a", "text": "b"}),
    ]
    for method, path, body in requests:
        for client, status, remedy in ((keyless, 403, "MATCHER_API_KEY"), (poolless, 404, "--pool")):
            response = client.request(method, path, json=body)
            assert response.status_code == status and remedy in response.text, path
    assert "--pool" in poolless.post("/v1/reply", json={"messages": MESSAGES}).json()["message"]
    assert len(pool) == 0


@pytest.mark.parametrize("id", ["refund", "a/b c?#%", "退款", "refund\n"])
def test_a_patch_changes_only_the_fields_given(keyed, pool, id):
    pool.add([REFUND, REFUND | {"id": id, "counterexamples": ["no refund"]}])
    path, (before,) = f"/v1/replies/{quote(id, safe='')}", as_json([pool.get(id)])
    assert keyed.get(path).json() == before
    changes = {"text": "It is sent.", "questions": []}
    assert keyed.patch(path, json=changes).json() == before | changes | {"revision": 2} == as_json([pool.get(id)])[0]
    assert keyed.patch(path, json={"txt": "a"}).status_code == keyed.patch(path, json={"text": ""}).status_code == 422
    assert keyed.get(path + "x").status_code == keyed.patch(path + "x", json=changes).status_code == 404


def test_a_search_is_paged(keyed, pool):
    pool.add([{"id": str(number), "text": f"{REPLIES[number % 2]} Line {number}."} for number in range(6)])
    first = keyed.get("/v1/replies", params={"search": "Refund", "limit": 2}).json()
    second = keyed.get("/v1/replies", params={"search": "Refund", "after": first["next"]}).json()
    assert [entry["id"] for entry in first["results"] + second["results"]] == ["1", "3", "5"]
    assert (second["next"], second["matches"], second["total"]) == (None, 3, 6)


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_an_export_reads_back(keyed, pool, matcher, model, cli, tmp_path, format):
    pool.add([REFUND, {"id": "sum", "text": '=1+1, "é"\nand more'}])
    response = keyed.get("/v1/export", params={"format": format})
    file = tmp_path / response.headers["content-disposition"].split('"')[1]
    file.write_bytes(response.content)
    cli("pool", "add", tmp_path / "copy.db", file, "--model", model)
    with Pool.open(tmp_path / "copy.db", matcher) as copy:
        assert list(copy) == list(pool)


def test_chats_are_masked_and_erased(keyed, pool):
    chat = {"id": "a/1", "messages": ["I am ana@example.com", "I wrote to ana@example.com."], "metadata": {"shop": 1}}
    body = {"chats": [chat], "min_count": 1}
    tried = keyed.post("/v1/chats", json=body | {"dry_run": True, "mask": {"verb": "wrote"}, "keep": ["x"]}).json()
    assert [(one["text"], one["answered"]) for one in tried["replies"]] == [("I {verb} to {email}.", ["I am {email}"])]
    assert keyed.post("/v1/chats", json=body).json() == {"chats": 1, "skipped": {}, "revision": 1}
    assert [entry.text for entry in pool] == ["I wrote to {email}."]
    question = {"messages": "did you write", "where": {"shop": 1}, "min_probability": 0}
    for options, texts in (
        ({}, []),
        ({"allow_blanks": True}, ["I wrote to {email}."]),
        ({"values": {"email": "you"}, "prefix": "I wr"}, ["I wrote to you."]),
        ({"allow_blanks": True, "prefix": "We"}, []),
    ):
        results = keyed.post("/v1/reply", json=question | options).json()["results"]
        assert [result["text"] for result in results] == texts
        assert results == as_json(pool.reply(**question, **options))
    assert [keyed.delete("/v1/chats/a/1").status_code for _ in range(2)] == [200, 404]
    assert len(pool) == 0
    assert keyed.post("/v1/chats", json={"chats": [chat]}).json()["skipped"] == {"erased chats or feedback": 1}
    keyed.post("/v1/chats", json={"chats": [["Hello", chat["messages"][1]]], "keep_details": True, "min_count": 1})
    assert [entry.text for entry in pool] == [chat["messages"][1]]


def test_feedback_is_stored_and_erased_by_its_id(keyed, pool):
    pool.add([REFUND])
    id = keyed.post("/v1/feedback", json={"messages": "when do you open", "text": REPLIES[0]}).json()["id"]
    assert [entry["text"] for entry in keyed.get("/v1/replies?review=true").json()["results"]] == [REPLIES[0]]
    assert keyed.delete(f"/v1/chats/{id}").json() == {"removed": 1, "kept": [], "revision": 3}
    assert keyed.get("/v1/replies?review=true").json()["results"] == []
    for reply_id, status in (("refund", 200), ("absent", 422)):
        body = {"messages": MESSAGES, "reply_id": reply_id, "accepted": False}
        assert keyed.post("/v1/feedback", json=body).status_code == status


DEEP = '{"a": ' * 600 + "1" + "}" * 600


@pytest.mark.parametrize(
    ("request_line", "body"),
    [
        ("POST /v1/replies", '{"replies": [{"id": "refund", "text": "a", "min_chats": 1}]}'),
        ("POST /v1/replies", f'{{"replies": [{{"text": "a", "min_chats": {2**70}}}]}}'),
        ("POST /v1/replies", f'{{"replies": [{{"text": "a", "history": [{{"chat": "a", "times": {2**70}}}]}}]}}'),
        ("POST /v1/replies", f'{{"replies": [{{"text": "a", "metadata": {DEEP}}}]}}'),
        ("POST /v1/replies", '{"replies": [{"text": "a", "counterexamples": "no"}]}'),
        ("PATCH /v1/replies/refund", f'{{"metadata": {DEEP}}}'),
        ("POST /v1/chats", f'{{"chats": [{{"messages": ["a", "b"], "metadata": {DEEP}}}]}}'),
        ("POST /v1/chats", f'{{"chats": [["a", "b"]], "min_count": {2**70}}}'),
        ("POST /v1/feedback", f'{{"messages": "a", "text": "b", "metadata": {DEEP}}}'),
        ("POST /v1/reply", f'{{"messages": "a", "where": {DEEP}}}'),
    ],
    ids=lambda value: value[:60],
)
def test_what_cannot_be_stored_gets_422_and_changes_nothing(keyed, pool, request_line, body):
    pool.add([REFUND])
    before = list(pool)
    assert keyed.request(*request_line.split(), content=body).status_code == 422
    assert list(pool) == before


def test_every_example_of_the_schema_is_well_formed_and_changes_nothing(pool, model, cli, keyed):
    cli("pool", "add", backend_of(pool).store.name, HELPDESK, "--model", model)
    schema, before = keyed.get("/openapi.json").json(), (list(pool), pool.history())
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            ids = [
                next(iter(p["examples"].values()))["value"] for p in operation.get("parameters", []) if p["required"]
            ]
            content = operation.get("requestBody", {}).get("content", {})
            body = content.get("text/plain", {}).get("example")
            if "application/json" in content:
                name = content["application/json"]["schema"]["$ref"].split("/")[-1]
                body = json.dumps(schema["components"]["schemas"][name]["examples"][0])
            response = keyed.request(method, path.replace("{id}", "".join(ids)), content=body)
            assert response.is_success or re.search("the pool has no|revision", response.text), (path, response.text)
            assert (list(pool), pool.history()) == before, (method, path)


def test_each_answer_names_the_model_that_gave_it(starter, matcher, pool):
    client = TestClient(create_app(starter, pool=pool))
    assert client.post("/v1/reply", json={"messages": "a"}).json()["fingerprint"] == matcher.fingerprint
    ranked = client.post("/v1/rank", json={"messages": "a", "candidates": ["b"]}).json()
    assert ranked["fingerprint"] == starter.fingerprint != matcher.fingerprint


def test_health_says_when_the_pool_is_no_longer_indexed(keyed, pool, model, cli, monkeypatch):
    monkeypatch.setattr(pool_check, "_WAIT_SECONDS", 30)
    pool.add([REFUND])
    path = backend_of(pool).store.name
    assert keyed.get("/health").json()["status"] == "ok"
    cli("pool", "reindex", path, "--model", "starter", "--drop-others")
    health = keyed.get("/health")
    assert (health.status_code, health.json()["status"]) == (200, "degraded")
    assert "not indexed" in health.json()["pool_error"] and path not in health.text
    cli("pool", "reindex", path, "--model", model)
    assert keyed.get("/health").json()["pool_error"] is None


def test_health_answers_while_the_database_hangs(keyed, pool, monkeypatch):
    released, checks = threading.Event(), []
    monkeypatch.setattr(backend_of(pool), "check", lambda: checks.append(released.wait(30)))
    monkeypatch.setattr(pool_check, "_STUCK_SECONDS", 0.1)
    health = [keyed.get("/health").json() for _ in range(3)][-1]
    assert "cannot be read" in health["pool_error"] and not checks
    released.set()


def test_edits_that_pass_their_deadline_are_not_stored_and_replies_go_on(pool):
    pool.add([REFUND])
    hasty, patient = (
        TestClient(create_app(pool=pool, api_key="open-sesame", timeout=t), headers=KEY) for t in (0.3, 30)
    )
    with closing(sqlite3.connect(backend_of(pool).store.name)) as other_writer, ThreadPoolExecutor(8) as clients:
        other_writer.execute("BEGIN IMMEDIATE")
        edits = clients.map(lambda n: hasty.post("/v1/replies", json={"replies": [f"Late {n}"]}), range(8))
        assert patient.post("/v1/reply", json={"messages": MESSAGES}).json()["results"]
        assert {edit.status_code for edit in edits} <= {503, 504}
    # One thread makes an app's edits in turn, so the late ones are over once this is answered.
    wait_until(lambda: hasty.delete("/v1/replies/absent").status_code == 404)
    assert [entry.id for entry in pool] == ["refund"]


def test_a_large_edit_gives_way_before_a_small_one_runs_out_of_time(pool, monkeypatch):
    started, add = threading.Event(), pool_routes.add_contents

    def endless_if_long(pool, contents, options):
        while len(contents.replies) > 1:
            started.set()
            stop_if_abandoned()
            time.sleep(0.01)
        return add(pool, contents, options)

    monkeypatch.setattr(pool_routes, "add_contents", endless_if_long)
    client = TestClient(create_app(pool=pool, api_key="open-sesame", timeout=3), headers=KEY)
    with ThreadPoolExecutor(1) as other_client:
        large = other_client.submit(client.post, "/v1/replies", json={"replies": ["a" * 100] * 1000})
        assert started.wait(30)
        assert client.post("/v1/replies", json={"replies": ["Small"]}).status_code == 200
    assert large.result().status_code == 504 and "send it in parts" in large.result().text
    assert [entry.text for entry in pool] == ["Small"]


@pytest.mark.parametrize(("stalls_at", "status", "stored"), [("work", 504, 0), ("commit", 200, 1)])
def test_an_edits_status_says_whether_it_was_stored(pool, monkeypatch, stalls_at, status, stored):
    """The deadline passes just before, or just after, the edit has decided to commit."""
    arrived, settled, settle = threading.Event(), threading.Event(), Deadline.settle

    def settle_in_order(deadline, outcome):
        if outcome == "abandoned":
            assert stalls_at == "work" or arrived.wait(30)
        elif stalls_at == "work":
            assert settled.wait(30)
        holds = settle(deadline, outcome)
        (settled if outcome == "abandoned" else arrived).set()
        assert settled.wait(30)
        return holds

    monkeypatch.setattr(Deadline, "settle", settle_in_order)
    client = TestClient(create_app(pool=pool, api_key="open-sesame", timeout=0.3), headers=KEY)
    assert client.post("/v1/replies", json={"replies": ["a"]}).status_code == status
    pool.remove([])  # waits for the write lock
    assert len(pool) == stored
