"""A started server, and real clients."""

import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from matcher import Pool
from tests.chats import make_chats, sentences
from tests.limits import KEY, at_the_limits, hogging, small_request
from tests.servers import free_port, running, serving, wait_for_port, wait_until

pytestmark = pytest.mark.integration
ROOT = Path(__file__).parents[2]
DOCUMENTS = ["Your balance is $420.", "What kind of food would you like in San Jose?", "Goodbye."]
LIMITS = at_the_limits()


@pytest.fixture(scope="module")
def server():
    with serving() as started:
        yield started


@pytest.mark.parametrize("kind", ["Client", "ClientV2"])
def test_the_cohere_sdk_gets_the_librarys_order(server, starter, kind):
    import cohere

    client = getattr(cohere, kind)(api_key="unused", base_url=server.url)
    query = "user: I need a table for two\nassistant: Which city?\nuser: San Jose"
    results = client.rerank(model="rerank-v3.5", query=query, documents=DOCUMENTS, top_n=9).results
    expected = starter.rank(["I need a table for two", "Which city?", "San Jose"], DOCUMENTS)
    assert [result.index for result in results] == [ranked.index for ranked in expected]


def test_the_cohere_sdk_ranks_objects_and_gets_them_back(server, starter):
    import cohere

    documents = [{"title": "Reply", "body": text, "url": f"/{number}"} for number, text in enumerate(DOCUMENTS)]
    answer = cohere.Client(api_key="unused", base_url=server.url).rerank(
        query="I am hungry", documents=documents, rank_fields=["body"], return_documents=True
    )
    expected = [documents[ranked.index]["url"] for ranked in starter.rank("I am hungry", DOCUMENTS)]
    assert [result.document.url for result in answer.results] == expected
    assert (answer.meta.api_version.version, answer.meta.billed_units.search_units) == ("1", 1)


def test_clients_of_text_embeddings_inference(server, starter):
    from huggingface_hub import InferenceClient
    from llama_index.core.schema import NodeWithScore, TextNode
    from llama_index.postprocessor.tei_rerank import TextEmbeddingInference

    client = InferenceClient(server.url, provider="hf-inference", token="unused")
    assert client.health_check() and "reranker" in client.get_endpoint_info()["model_type"]
    nodes = [NodeWithScore(node=TextNode(text=text)) for text in DOCUMENTS]
    best = TextEmbeddingInference(top_n=2, base_url=server.url).postprocess_nodes(nodes, query_str="I am hungry")
    expected = starter.rank("I am hungry", DOCUMENTS, top_k=2)
    assert [(node.text, node.score) for node in best] == [
        (r.text, pytest.approx(r.probability, abs=1e-4)) for r in expected
    ]


def test_langchains_stored_messages(server, starter):
    from langchain_core import messages

    history = [messages.SystemMessage("Be brief"), messages.HumanMessage("Hi"), messages.AIMessage("Hello")]
    history += [messages.ToolMessage("No table is free", tool_call_id="1"), messages.HumanMessage("I am hungry")]
    body = {"messages": messages.messages_to_dict(history), "candidates": DOCUMENTS}
    scores = [result["score"] for result in httpx.post(f"{server.url}/v1/rank", json=body).json()["results"]]
    assert scores == pytest.approx([r.score for r in starter.rank(["Hi", "Hello", "I am hungry"], DOCUMENTS)], abs=1e-4)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curls_offer_of_http2_keeps_its_body(server):
    body = json.dumps({"messages": "hi", "candidates": DOCUMENTS})
    output = subprocess.check_output(["curl", "--silent", "--http2", f"{server.url}/v1/rank", "--data", body])
    assert len(json.loads(output)["results"]) == 3


def test_silent_connections_past_the_usual_limit_on_files_shut_nobody_out():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))  # which the server inherits
        server = stack.enter_context(serving("--timeout", "3"))
        resource.setrlimit(resource.RLIMIT_NOFILE, (2048, hard))
        address = ("127.0.0.1", urlsplit(server.url).port)
        silent = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(1100)]
        assert httpx.get(f"{server.url}/health", timeout=30).status_code == 200
        for connection in silent:
            with suppress(ConnectionResetError):
                assert connection.recv(1) == b""


@pytest.fixture(scope="module")
def pool_server(matcher, tmp_path_factory):
    with Pool.open(path := tmp_path_factory.mktemp("limits") / "pool.db", matcher) as pool:
        pool.add_chats(make_chats(20), min_count=1)
    with serving("--pool", path, MATCHER_API_KEY=KEY) as started:
        yield started


@pytest.mark.parametrize("limit", LIMITS)
def test_small_requests_succeed_beside_a_client_at_a_limit(pool_server, limit):
    route, body = LIMITS[limit]
    with hogging(pool_server, route, body, connections=2) as statuses:
        small = [small_request(pool_server, route).status_code]
        while len(statuses) < 2:
            small.append(small_request(pool_server, route).status_code)
    assert set(small) == set(statuses) == {200}


def test_oversize_and_chunked_bodies(server):
    body = json.dumps({"messages": "hi", "candidates": DOCUMENTS}).encode()
    assert httpx.post(f"{server.url}/v1/rank", content=iter([body[:9], body[9:]])).status_code == 200
    assert httpx.post(f"{server.url}/v1/rank", content=iter([b" " * 2**16] * 33)).status_code == 413
    with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), 10) as connection:
        connection.sendall(b"POST /v1/rank HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000000\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"  # before any of the body is sent


def test_requests_made_from_the_schema_give_no_500(model, matcher, tmp_path):
    with Pool.open(tmp_path / "pool.db", matcher) as pool:
        pool.add_chats(make_chats(20), min_count=1)
    with serving("--pool", tmp_path / "pool.db", MATCHER_API_KEY="key") as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        options = (
            "--seed 1 --max-examples 15 --request-timeout 30 --checks not_a_server_error,response_schema_conformance"
        )
        result = subprocess.run(
            [*command, *options.split(), "-H", "Authorization: Bearer key"],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stdout
        statuses = [json.loads(line).get("status", 0) for line in server.log.read_text().splitlines()]
    assert statuses.count(200) > 100 and statuses.count(422) > 100 and max(statuses) < 500


def test_a_flood_gets_only_200_and_429_and_sigterm_finishes_what_was_accepted():
    with serving("--max-queue", "8") as server, ThreadPoolExecutor(80) as clients, httpx.Client(timeout=60) as http:

        def rank(seed):
            body = {"messages": sentences(10, seed), "candidates": sentences(1000, seed)}
            return http.post(f"{server.url}/v1/rank", json=body).status_code

        assert set(clients.map(rank, range(160))) == {200, 429}
        assert rank(0) == 200
        with socket.create_connection(("127.0.0.1", urlsplit(server.url).port), 10) as connection:
            body = json.dumps({"messages": "hi", "candidates": sentences(1000, 999)}).encode()
            head = "POST /v1/rank HTTP/1.1\r\nHost: localhost\r\n"
            head += f"Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
            connection.sendall(head.encode())
            assert connection.recv(99).startswith(b"HTTP/1.1 100")
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: socket.socket().connect_ex(connection.getpeername()))  # it takes nothing new
            connection.sendall(body)
            assert connection.makefile("rb").read().startswith(b"HTTP/1.1 200")
        assert server.process.wait(30) == 0


@pytest.mark.parametrize(
    "command",
    [
        "uvicorn examples.fastapi_backend:app --port {}",
        "gunicorn --preload -w 2 -b 127.0.0.1:{} examples.flask_backend:app",
    ],
)
def test_the_embedding_examples(command, tmp_path):
    port = free_port()
    with running(
        [sys.executable, "-m", *command.format(port).split()], cwd=ROOT, env=os.environ | {"HOME": str(tmp_path)}
    ):
        wait_for_port(port)
        answer = httpx.post(f"http://127.0.0.1:{port}/suggest", json=["Find me a restaurant"], timeout=30).json()
        assert answer == "Which city would you like to eat in?"
        if "fastapi" in command:
            body = {"messages": "hi", "candidates": DOCUMENTS}
            assert len(httpx.post(f"http://127.0.0.1:{port}/matcher/v1/rank", json=body).json()["results"]) == 3
            assert "matcher console" in httpx.get(f"http://127.0.0.1:{port}/matcher/").text
