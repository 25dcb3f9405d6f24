"""OpenAI's client and LangChain's, against a real server with a stand-in for the upstream."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from matcher import Pool
from tests.servers import serving, wait_until
from tests.upstreams import TEXT, standing_in

pytestmark = pytest.mark.integration

HOURS = {"id": "hours", "text": "We open at nine.", "questions": ["When do you open?"]}
ASKED, OTHER = HOURS["questions"][0], "Write a sonnet on volcanoes"
KEYS = {"MATCHER_REPLY_KEY": "callers-key", "MATCHER_UPSTREAM_KEY": "upstreams-key"}
AUTHORIZED = {"Authorization": "Bearer callers-key"}
CALLS = 8


@pytest.fixture(scope="module")
def pool(starter, tmp_path_factory):
    path = tmp_path_factory.mktemp("language-model") / "pool.db"
    with Pool.open(path, starter) as opened:
        opened.add([HOURS])
    return path


@pytest.fixture(scope="module")
def url(pool):
    with (
        standing_in() as upstream,
        serving("--pool", pool, "--upstream", upstream.url, "--upstream-timeout", 1, **KEYS) as server,
    ):
        yield f"{server.url}/v1"


@pytest.fixture
def patient(pool):
    """Its own deadline is short, and it waits long for the upstream."""
    with (
        standing_in() as upstream,
        serving("--pool", pool, "--upstream", upstream.url, "--max-queue", CALLS, "--timeout", 2, **KEYS) as server,
    ):
        yield f"{server.url}/v1/chat/completions", upstream


def by_openai(url, model, text, stream, key="callers-key"):
    import openai

    with openai.OpenAI(base_url=url, api_key=key, max_retries=0) as client:
        answer = client.chat.completions.create(
            model=model, messages=[{"role": "user", "content": text}], stream=stream
        )
        if stream:
            return "".join(chunk.choices[0].delta.content or "" for chunk in answer)
        return answer.choices[0].message.content or ""


def by_langchain(url, model, text, stream, key="callers-key"):
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(base_url=url, api_key=key, model=model, max_retries=0, stream_usage=True)
    return "".join(chunk.content for chunk in chat.stream(text)) if stream else chat.invoke(text).content


each_client = pytest.mark.parametrize("ask", [by_openai, by_langchain])
streamed_or_not = pytest.mark.parametrize("stream", [False, True])


def body(model, text=OTHER, **more):
    return {"model": model, "messages": [{"role": "user", "content": text}], **more}


@each_client
@streamed_or_not
def test_the_pool_and_the_upstream_answer(url, ask, stream):
    assert ask(url, "big", ASKED, stream) == HOURS["text"]
    assert ask(url, "big", OTHER, stream) == TEXT


def test_each_field_has_the_type_that_openais_client_declares(url):
    import openai
    from openai.types.chat import ChatCompletion, ChatCompletionChunk

    whole = httpx.post(f"{url}/chat/completions", json=body("big", ASKED), headers=AUTHORIZED)
    assert ChatCompletion.model_validate_json(whole.content, strict=True).matcher["id"] == "hours"
    streamed = body("big", ASKED, stream=True, stream_options={"include_usage": True})
    events = httpx.post(f"{url}/chat/completions", json=streamed, headers=AUTHORIZED).text.split("data: ")[1:-1]
    chunks = [ChatCompletionChunk.model_validate_json(event, strict=True) for event in events]
    assert [chunk.usage is None for chunk in chunks] == [True, True, False]
    with openai.OpenAI(base_url=url, api_key="callers-key") as client:
        assert [model.id for model in client.models.list()] == ["big"]
        with client.chat.completions.stream(**body("big", ASKED)) as stream:
            assert stream.get_final_completion().choices[0].message.content == HOURS["text"]


@each_client
@streamed_or_not
@pytest.mark.parametrize(
    ("model", "status"), [("400", 400), ("401", 401), ("429", 429), ("500", 500), ("closes", 502), ("hangs", 504)]
)
def test_a_failure_before_the_answer_is_a_status(url, ask, stream, model, status):
    import openai

    with pytest.raises(openai.APIStatusError) as raised:
        ask(url, model, OTHER, stream)
    assert raised.value.status_code == status
    assert raised.value.response.headers.get("retry-after") == ("7" if model.isdigit() else None)


@each_client
@pytest.mark.parametrize(
    ("model", "cause"),
    [("breaks", "broke off"), ("ends early", "ended before"), ("stalls", "sent nothing"), ("fails", "Overloaded")],
)
def test_a_failure_within_a_stream_is_raised(url, ask, model, cause):
    import openai

    with pytest.raises(openai.APIError, match=cause):
        ask(url, model, OTHER, True)


@each_client
def test_a_wrong_key_is_an_authentication_error(url, ask):
    import openai

    with pytest.raises(openai.AuthenticationError, match="key is missing or wrong"):
        ask(url, "big", ASKED, False, key="upstreams-key")


def test_too_long_a_head_is_refused_in_openais_shape(url):
    response = httpx.post(f"{url}/chat/completions", json=body("big"), headers={"X-Long": "a" * 70_000})
    assert (response.status_code, response.json()["error"]["code"]) == (431, "request_too_large")


def test_silence_is_a_refusal_to_both_clients(pool):
    import openai
    from langchain_openai import ChatOpenAI

    with serving("--pool", pool) as server, openai.OpenAI(base_url=f"{server.url}/v1", api_key="any") as client:
        message = client.chat.completions.create(**body("any")).choices[0].message
        assert message.content is None and message.refusal
        answer = ChatOpenAI(base_url=f"{server.url}/v1", api_key="any").invoke(OTHER)
        assert answer.content == "" and answer.additional_kwargs["refusal"] == message.refusal
        assert by_langchain(f"{server.url}/v1", "any", OTHER, True) == ""


def test_a_stream_comes_as_it_is_written_and_outlasts_the_deadline(patient):
    url, upstream = patient
    with httpx.stream("POST", url, json=body("stalls", stream=True), headers=AUTHORIZED, timeout=30) as response:
        lines = response.iter_lines()
        assert "From " in next(lines)
        with socket.create_connection(("127.0.0.1", httpx.URL(url).port), 30) as idle:
            assert idle.recv(1) == b""  # it is closed at the deadline, so that has passed
        upstream.go_on.set()
        assert "data: [DONE]" in list(lines)


@pytest.mark.parametrize("model", ["hangs", "stalls"])
def test_a_client_that_leaves_cancels_the_call(patient, model):
    url, upstream = patient

    async def leave():
        async with httpx.AsyncClient(headers=AUTHORIZED, timeout=30) as client:
            call = asyncio.create_task(client.post(url, json=body(model, stream=True)))
            await asyncio.to_thread(wait_until, lambda: upstream.calls)
            call.cancel()
            await asyncio.wait([call])

    asyncio.run(leave())
    assert wait_until(lambda: upstream.abandoned, 20) == ["/v1/chat/completions"]


def test_a_full_and_slow_upstream_leaves_room_for_approved_answers(patient):
    url, upstream = patient
    large = {"padding": "x" * 100_000}
    with httpx.Client(headers=AUTHORIZED, timeout=30) as client, ThreadPoolExecutor(CALLS) as threads:
        slow = [threads.submit(client.post, url, json=body("hangs", **large)) for _ in range(CALLS)]
        wait_until(lambda: len(upstream.calls) == CALLS)
        for more in ({}, large):
            assert client.post(url, json=body("big", ASKED, **more)).headers["x-matcher-source"] == "pool"
        refused = client.post(url, json=body("big"))
        assert (refused.status_code, refused.json()["error"]["code"]) == (429, "upstream_busy")
        upstream.go_on.set()
        assert [call.result().status_code for call in slow] == [200] * CALLS
        assert client.post(url, json=body("big")).status_code == 200
