"""Who answers a chat completion, and what the upstream and the client get to see."""

import json

import pytest
from fastapi.testclient import TestClient

from matcher import InputError, Pool
from matcher.data.layout import Layout
from matcher.data.replies import read_contents
from matcher.runtime.pool.pool import backend_of
from matcher.serve import create_app
from matcher.serve.upstream import UpstreamSettings
from tests.faqs import DESK
from tests.servers import free_port
from tests.upstreams import EVENTS, TEXT, standing_in

URL = "/v1/chat/completions"
HOURS = {"id": "öffnung 1", "text": "We open at nine.", "questions": ["When do you open?"], "metadata": {"shop": "a"}}
ASKED = {
    "model": "big",
    "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "When do you open?"}],
}
OTHER = {"model": "big", "messages": [{"role": "user", "content": "Write a sonnet on volcanoes"}]}
TOOL = {"type": "function", "function": {"name": "hours"}}
CALLED = [
    {"role": "assistant", "content": None, "tool_calls": [TOOL | {"id": "1"}]},
    {"role": "tool", "tool_call_id": "1", "content": "9"},
]
IMAGE = [{"type": "text", "text": "When do you open?"}, {"type": "image_url", "image_url": {"url": "data:,"}}]


@pytest.fixture
def pool(starter, tmp_path):
    with Pool.open(tmp_path / "pool.db", starter) as opened:
        opened.add([HOURS])
        yield opened


@pytest.fixture
def upstream():
    with standing_in() as server:
        yield server


@pytest.fixture
def client(pool, upstream):
    app = create_app(pool=pool, api_key="callers-key", upstream=upstream.url, upstream_key="upstreams-key")
    with TestClient(app, headers={"Authorization": "Bearer callers-key"}) as opened:
        yield opened


def events_of(response):
    return [event.removeprefix("data: ") for event in response.text.removesuffix("\n\n").split("\n\n")]


def test_an_approved_reply_names_itself_and_costs_no_call(client, pool, upstream):
    response, (reply,) = client.post(URL, json=ASKED), pool.reply(ASKED["messages"])
    body = response.json()
    assert body["choices"][0]["message"]["content"] == HOURS["text"]
    assert body["matcher"] == {"id": HOURS["id"], "probability": reply.probability, "revision": 1, "reason": None}
    assert response.headers["x-matcher-reply-id"] == "%C3%B6ffnung%201"
    assert body["usage"]["total_tokens"] == 0 and not upstream.calls


@pytest.mark.parametrize("usage", [False, True])
def test_an_approved_reply_streams(client, usage):
    response = client.post(URL, json=ASKED | {"stream": True, "stream_options": {"include_usage": usage}})
    *chunks, done = events_of(response)
    choices = [json.loads(chunk)["choices"] for chunk in chunks]
    assert response.headers["content-type"].startswith("text/event-stream") and done == "[DONE]"
    assert [(one["delta"].get("content"), one["finish_reason"]) for (one,) in choices[:2]] == [
        (HOURS["text"], None),
        (None, "stop"),
    ]
    assert choices[2:] == [[]] * usage


def test_the_upstream_gets_the_very_body_and_only_its_own_key(client, upstream):
    body = b'{"model":"big", "seed": 1.0,\n"messages":[{"role":"user","content":"Write a sonnet"}],"new":{}}'
    headers = {"Cookie": "a=b", "OpenAI-Project": "p", "Api-Key": "k", "traceparent": "t"}
    for _ in range(2):  # the first answer sets a cookie
        response = client.post(f"{URL}?upstream=elsewhere", content=body, headers=headers)
    assert response.json()["choices"][0]["message"]["content"] == TEXT
    assert response.headers["x-upstream-request-id"] == "up-1" and "set-cookie" not in response.headers
    call = upstream.calls[-1]
    assert (call.path, call.body, call.headers["authorization"]) == (URL, body, "Bearer upstreams-key")
    assert call.headers.keys() == {
        "host",
        "authorization",
        "content-length",
        "content-type",
        "traceparent",
        "user-agent",
    }


def test_an_upstream_without_a_key_gets_none(pool, upstream):
    with TestClient(create_app(pool=pool, upstream=upstream.url)) as client:
        client.post(URL, json=OTHER, headers={"Authorization": "Bearer callers-key"})
        assert client.get("/v1/models").json()["data"][0]["id"] == "big"
    assert [("authorization" in call.headers) for call in upstream.calls] == [False, False]


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ({"tools": [TOOL], "tool_choice": "required"}, "tool_call"),
        ({"tools": [TOOL], "tool_choice": TOOL}, "tool_call"),
        ({"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "required"}}}, "tool_call"),
        ({"function_call": {"name": "hours"}}, "tool_call"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"n": 2}, "several_choices"),
        ({"messages": ASKED["messages"] + CALLED}, "tool_result"),
        ({"messages": [{"role": "user", "content": IMAGE}]}, "not_text"),
        ({"messages": [*ASKED["messages"], {"role": "assistant", "content": "We"}]}, "no_question"),
        ({"messages": [*ASKED["messages"], {"role": "user", "content": " "}]}, "no_question"),
        ({"messages": [{"role": "user", "content": "x" * 100_001}]}, "unreadable"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"logprobs": True}, "logprobs"),
        ({"web_search_options": {}}, "web_search_options"),
        ({"max_completion_tokens": 2}, "max_tokens"),
        ({"stop": ["nine"]}, "stop"),
        ({"metadata": {"shop": "b"}}, "no_reply"),
        ({"metadata": {"trace": "7"}}, "unknown_metadata"),
        ({"metadata": {"shop": "a"}}, None),
        ({"tools": [TOOL], "tool_choice": "auto", "n": 1, "response_format": {"type": "text"}, "stop": "END"}, None),
        ({"messages": [*OTHER["messages"], *CALLED, {"role": "user", "content": IMAGE[:1]}], "logprobs": False}, None),
    ],
)
def test_what_approved_text_cannot_satisfy_goes_on(client, upstream, more, reason):
    response = client.post(URL, json=ASKED | more)
    assert (response.status_code, response.headers.get("x-matcher-reason")) == (200, reason)
    assert len(upstream.calls) == (reason is not None)


def test_an_answer_to_the_models_question_goes_to_the_model_that_can_act(client, pool):
    pool.add(read_contents([DESK], Layout()).replies)
    said = ["Cancel my order 5521", "Shall I cancel order 5521 now?"]

    def reason(last):
        turns = zip(("user", "assistant", "user"), [*said, last], strict=True)
        body = {"model": "big", "messages": [{"role": role, "content": text} for role, text in turns], "tools": [TOOL]}
        return client.post(URL, json=body).headers.get("x-matcher-reason")

    assert (reason("yes please"), reason("When do you open?")) == ("follow_up", None)


def test_a_mined_reply_is_never_sent_unread(client, pool):
    chat = ["Where is my refund?", "I have refunded you."]
    pool.add_chats([{"id": str(number), "messages": [f"Hi {number}", "Hello", *chat]} for number in range(3)])
    assert pool.reply(chat[0])[0].text == chat[1]
    response = client.post(URL, json={"model": "big", "messages": [{"role": "user", "content": chat[0]}]})
    assert response.headers["x-matcher-source"] == "upstream"


def test_the_upstream_answers_while_the_pool_is_down(client, pool):
    backend_of(pool).store.close()
    assert client.post(URL, json=ASKED).headers["x-matcher-reason"] == "pool_unavailable"


@pytest.mark.parametrize("stream", [False, True])
def test_without_an_upstream_silence_is_a_refusal(pool, stream):
    client = TestClient(create_app(pool=pool))
    response = client.post(URL, json=OTHER | {"stream": stream})
    body = json.loads(events_of(response)[0])
    message = body["choices"][0]["delta" if stream else "message"]
    assert (response.status_code, response.headers["x-matcher-source"]) == (200, "silence")
    assert message["content"] is None and message["refusal"] and body["matcher"]["id"] is None
    assert [model["id"] for model in client.get("/v1/models").json()["data"]] == ["matcher"]


@pytest.mark.parametrize("status", [400, 401, 429, 500, 503])
def test_the_upstreams_errors_come_back_without_its_key(client, status):
    response = client.post(URL, json=OTHER | {"model": str(status), "stream": True})
    assert (response.status_code, response.headers["retry-after"]) == (status, "7")
    assert response.json()["error"]["code"] == "its_code" and "upstreams-key" not in response.text


@pytest.mark.parametrize(
    ("model", "code"),
    [("closes", "upstream_broke_off"), ("breaks", "upstream_broke_off"), ("307", "upstream_redirects")],
)
def test_an_answer_that_does_not_arrive_is_a_bad_gateway(client, upstream, model, code):
    response = client.post(URL, json=OTHER | {"model": model})
    assert (response.status_code, response.json()["error"]["code"], len(upstream.calls)) == (502, code, 1)


def test_an_unreachable_upstream_is_not_named(pool):
    port = free_port()
    response = TestClient(create_app(pool=pool, upstream=f"http://127.0.0.1:{port}")).post(URL, json=OTHER)
    assert (response.status_code, response.json()["error"]["code"]) == (502, "upstream_unreachable")
    assert str(port) not in response.text


@pytest.mark.parametrize(("model", "events"), [("big", EVENTS), ("no done", EVENTS[:-1])])
def test_a_stream_comes_back_byte_for_byte(client, model, events):
    assert client.post(URL, json=OTHER | {"model": model, "stream": True}).content == b"".join(events)


@pytest.mark.parametrize("model", ["breaks", "ends early", "fails"])
def test_a_broken_stream_ends_in_one_error(client, model):
    first, last = events_of(client.post(URL, json=OTHER | {"model": model, "stream": True}))
    assert "choices" in json.loads(first) and json.loads(last)["error"]["message"]


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"json": ASKED, "headers": {"Authorization": "Bearer wrong"}}, 401),
        ({"content": b" " * (2 * 2**20 + 1)}, 413),
        ({"content": b"{"}, 400),
        ({"json": {"model": "big"}}, 400),
        ({"json": {"messages": ["Hello"]}}, 400),
        ({"json": ASKED | {"stream": "yes"}}, 400),
        ({"json": ASKED | {"metadata": "a"}}, 400),
    ],
)
def test_refusals_have_openais_shape(client, upstream, request_, status):
    response = client.post(URL, **request_)
    assert response.status_code == status and not upstream.calls
    assert response.json()["error"].keys() == {"message", "type", "param", "code"}


def test_a_request_must_name_its_tenant(client, pool, starter, upstream):
    Pool.open(backend_of(pool).name, starter, tenant_key="shop").close()
    assert "'shop'" in client.post(URL, json=ASKED).json()["error"]["message"] and not upstream.calls
    assert client.post(URL, json=ASKED | {"metadata": {"shop": "a"}}).headers["x-matcher-source"] == "pool"


def test_metrics_say_who_answered(client):
    for body in (ASKED, ASKED, OTHER, OTHER | {"model": "closes"}):
        client.post(URL, json=body)
    lines = client.get("/metrics").text.splitlines()
    assert f'matcher_answers_total{{reason="",route="{URL}",source="pool"}} 2.0' in lines
    assert f'matcher_answers_total{{reason="no_reply",route="{URL}",source="upstream"}} 2.0' in lines
    assert 'matcher_upstream_failures_total{code="upstream_broke_off"} 1.0' in lines


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("http://localhost:1", "http://localhost:1/v1/models"),
        ("http://localhost:1/openai/v1/?api-version=2", "http://localhost:1/openai/v1/models?api-version=2"),
        ("http://localhost:1/v1/chat/completions", "http://localhost:1/v1/models"),
    ],
)
def test_a_base_url_as_people_type_it(url, address):
    assert str(UpstreamSettings(url).address("/models")) == address


@pytest.mark.parametrize("url", ["localhost:1", "file:///v1", "http://a:secret@localhost/v1", "http://", "http://a:b"])
def test_a_bad_url_is_refused_and_not_quoted(url):
    with pytest.raises(InputError, match="base URL") as raised:
        UpstreamSettings(url)
    assert "secret" not in str(raised.value)


def test_an_upstream_needs_a_pool(starter):
    with pytest.raises(InputError, match="--pool"):
        create_app(starter, upstream="http://localhost:1")
