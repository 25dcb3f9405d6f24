"""Who may call what, and edits over HTTP that lose nothing."""

import pytest
from fastapi.testclient import TestClient

from matcher import InputError, Pool
from matcher.serve import create_app
from matcher.serve.access import Keys

EDITOR, BOT = ({"Authorization": f"Bearer {key}"} for key in ("edit-key", "reply-key"))
RANK = {"messages": "hi", "candidates": ["Hello"]}
REFUND = {"id": "refund", "text": "Refunded.", "questions": ["I want a refund"]}


@pytest.fixture
def pool(starter, tmp_path):
    with Pool.open(tmp_path / "pool.db", starter) as opened:
        yield opened


@pytest.fixture
def client(pool):
    return TestClient(create_app(pool=pool, api_key="edit-key", reply_key="reply-key"), headers=EDITOR)


def test_customers_messages_go_only_to_the_editing_key(pool, client):
    pool.add([REFUND])
    pool.add_chats([["my okapi parcel is late", "It has left.", "a refund for the okapi", "Refunded."]], min_count=1)
    pool.feedback("is the okapi late?", text="Ring the depot.")
    keyless = TestClient(create_app(pool=pool))

    def matched(client, headers):
        bodies = [{"messages": text, "min_probability": 0} for text in ("my parcel is late", "a refund, please")]
        answers = [client.post("/v1/reply", json=body, headers=headers).json() for body in bodies]
        return {result["matched"] for answer in answers for result in answer["results"]}

    assert {"my okapi parcel is late", "is the okapi late?"} <= matched(client, EDITOR)
    assert matched(client, BOT) == matched(keyless, {}) == {None, "I want a refund"}


def test_the_reply_key_only_ranks_asks_and_gives_feedback(client):
    paths = client.get("/openapi.json").json()["paths"]
    calls = [(method, path) for path, methods in paths.items() for method in methods]
    allowed = {path for method, path in calls if client.request(method, path, headers=BOT).status_code != 403}
    assert allowed == {
        *("/v1/rank", "/v1/reply", "/v1/explain", "/v1/feedback", "/v1/rerank", "/v2/rerank", "/rerank"),
        *("/v1/chat/completions", "/v1/models", "/health", "/info"),
    }
    assert client.post("/v1/feedback", json={"messages": "hi", "text": "Hello"}, headers=BOT).status_code == 200


def test_a_reply_key_alone_opens_no_editing_and_must_differ(pool):
    client = TestClient(create_app(pool=pool, reply_key="reply-key"))
    assert [client.post("/v1/rank", json=RANK, headers=headers).status_code for headers in ({}, BOT)] == [401, 200]
    assert [client.get("/v1/replies", headers=headers).status_code for headers in ({}, BOT)] == [401, 403]
    with pytest.raises(InputError, match="could edit"):
        create_app(pool=pool, api_key="same", reply_key="same ")


@pytest.mark.parametrize(
    ("headers", "is_local"),
    [
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, True),
        ({"Host": "[::1]:8000"}, True),
        ({"Host": "LOCALHOST"}, True),
        ({"Host": "rebound.example:8000"}, False),
        ({"Host": "127.0.0.1.rebound.example"}, False),
        ({"Host": "[::1"}, False),
        ({"Origin": "https://site.example"}, False),
        ({"Origin": "null"}, False),
    ],
)
def test_a_server_without_a_key_refuses_a_foreign_host_or_origin(starter, headers, is_local):
    for options, status in (({}, 200 if is_local else 403), ({"no_key": True}, 200), ({"api_key": "edit-key"}, 200)):
        client = TestClient(create_app(starter, **options), "http://127.0.0.1:8000", headers=EDITOR)
        assert client.post("/v1/rank", json=RANK, headers=headers).status_code == status


def test_beyond_loopback_a_server_needs_a_key_or_to_be_told(starter, cli):
    mounted = TestClient(create_app(starter), "http://192.0.2.1")  # the app is called in this process
    assert "no_key=True" in mounted.post("/v1/rank", json=RANK, headers={"Host": "localhost"}).json()["message"]
    for address in ("0.0.0.0", "::", "192.0.2.1"):
        with pytest.raises(InputError, match="--no-key"):
            Keys().check_address(address)
        for keys in (Keys("a"), Keys(reply_key="a"), Keys(no_key=True)):
            keys.check_address(address)
    Keys().check_address("::1")


def test_the_second_of_two_edits_that_read_the_same_reply_gets_412(pool, client):
    pool.add([REFUND])
    read = client.get("/v1/replies/refund")
    answered = client.post("/v1/reply", json={"messages": "I want a refund"}).json()["revision"]

    def patch(question, tag):
        body = {"questions": [*read.json()["questions"], question]}
        return client.patch("/v1/replies/refund", json=body, headers={"If-Match": tag})

    first = patch("One", read.headers["ETag"])
    assert [patch("Two", tag).status_code for tag in (read.headers["ETag"], str(answered), "99", "odd")] == [412] * 4
    assert client.delete("/v1/replies/refund", headers={"If-Match": read.headers["ETag"]}).status_code == 412
    assert pool.get("refund").questions == ("I want a refund", "One")
    assert patch("Two", first.headers["ETag"]).status_code == 200


def test_an_add_that_would_undo_an_edit_gets_409_and_history_undoes_a_forced_one(pool, client):
    pool.add([REFUND])
    edited = pool.update("refund", text="Sent back.")
    assert client.post("/v1/replies", json={"replies": [REFUND]}).status_code == 409
    forced = client.post("/v1/replies", json={"replies": [REFUND], "force": True}).json()
    assert client.get("/v1/history").json()["results"][0]["revision"] == forced["revision"] == 3
    assert client.post("/v1/restore", json={"revision": 2}).json() == {"changed": 1, "revision": 4}
    assert pool.get("refund") == edited


def test_routes_name_their_tenant(pool, client, starter, tmp_path):
    Pool.open(tmp_path / "pool.db", starter, tenant_key="shop").close()
    pool.add([REFUND | {"metadata": {"shop": [1, 2]}}])
    chats = [{"id": "7", "messages": ["hi", f"Hello from {shop}"], "metadata": {"shop": shop}} for shop in (1, 2)]
    pool.add_chats(chats, min_count=1)
    calls = [*((method, "/v1/replies/refund") for method in ("GET", "PATCH", "DELETE")), ("DELETE", "/v1/chats/7")]
    assert [client.request(*call).status_code for call in (*calls, ("POST", "/v1/reply"))] == [422] * 5
    assert [client.request(*call, params={"where": "shop=1"}).status_code for call in calls] == [200] * 4
    pages = [client.get("/v1/replies", params={"where": f"shop={shop}", "search": "ref"}).json() for shop in (1, 2)]
    assert [(len(page["results"]), page["total"]) for page in pages] == [(0, 0), (1, 2)]
    assert "Hello" not in client.get("/v1/export?where=shop%3D1").text
