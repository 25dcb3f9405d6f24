"""The server's connections, on loopback, with an app that echoes the body."""

import asyncio
import http.client
import select
import socket
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import pytest
import uvicorn
from fastapi import Request, Response

from matcher.serve.connections import MAX_HEAD_BYTES, guarded_protocol
from tests.servers import wait_until

POST = b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 5\r\n"
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


async def echo(scope, receive, send):
    if scope["path"] == "/refuse":
        response = Response(status_code=413)
    else:
        response = Response(b"x" * 2**25 if scope["path"] == "/large" else await Request(scope, receive).body())
    await response(scope, receive, send)


@contextmanager
def served(app=echo, timeout=30, max_connections=100):
    """A function that connects to a new server, and the set of that server's connections."""
    protocol = guarded_protocol(timeout, max_connections)
    server = uvicorn.Server(uvicorn.Config(app, http=protocol, lifespan="off", log_config=None, timeout_keep_alive=75))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with ExitStack() as clients:

                def connect():
                    return clients.enter_context(socket.create_connection(address, 30))

                yield connect, server.server_state.connections
        finally:
            server.should_exit = True
            thread.join()


def answer_on(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def is_closed(connection):
    with suppress(ConnectionError):
        return connection.recv(1) == b""
    return True


@pytest.mark.parametrize(
    "request_bytes",
    [
        POST + UPGRADE + b"\r\nhello",
        POST + b"Connection: close, upgrade\r\nUpgrade: websocket\r\n\r\nhello",
        b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n"
        + UPGRADE
        + b"\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n",
    ],
    ids=["h2c", "closing", "chunked"],
)
def test_an_offer_to_upgrade_is_ignored_wherever_the_packets_end(request_bytes):
    with served() as (connect, _):
        bystander = connect()
        for cut in range(len(request_bytes)):
            with connect() as connection:
                connection.sendall(request_bytes[:cut])
                bystander.sendall(POST + UPGRADE + b"\r\nother")  # once it is answered, the first part has been read
                assert answer_on(bystander) == (200, b"other")
                connection.sendall(request_bytes[cut:])
                assert answer_on(connection) == (200, b"hello")


@pytest.mark.parametrize("is_stream", [False, True])
def test_only_a_stream_sends_its_head_before_its_body(is_stream):
    head_was_sent = []

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
        wait = partial(select.select, [connection], [], [], 30 if is_stream else 0.05)
        readable, *_ = await asyncio.to_thread(wait) if is_stream else wait()  # only a stream lets the loop run
        head_was_sent.append(bool(readable))
        await send({"type": "http.response.body", "body": b"ok"})

    with served(app) as (connect, _):
        connection = connect()
        connection.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        wait_until(lambda: head_was_sent)
        assert answer_on(connection) == (200, b"ok")
    assert head_was_sent == [is_stream]


def test_a_head_without_a_body_is_sent_before_the_connection_closes():
    with served() as (connect, _):
        connection = connect()
        connection.sendall(
            b"HEAD / HTTP/1.1\r\nHost: x\r\n\r\nHEAD /refuse HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
        )
        with connection.makefile("rb") as answers:
            assert [line.split()[1] for line in answers if line.startswith(b"HTTP")] == [b"200", b"413"]


def test_a_head_has_a_limit():
    with served() as (connect, _):
        for size, status in ((MAX_HEAD_BYTES - 200, 200), (MAX_HEAD_BYTES, 431)):
            connection = connect()
            connection.sendall(POST + b"Cookie: " + b"a" * size + b"\r\n\r\nhello")
            assert answer_on(connection)[0] == status


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /", b"a"),
        (POST + b"Cookie: ", b"a"),
        (POST, b"a: b\r\n"),
        (b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n", b"a: b\r\n"),
    ],
    ids=["url", "one header", "many headers", "trailers"],
)
def test_a_head_without_end_is_cut_off(start, filler):
    with served() as (connect, _), pytest.raises(ConnectionError):
        connection = connect()
        connection.sendall(start)
        for _ in range(32):  # more than the kernel's buffers hold
            connection.sendall(filler * (2**20 // len(filler)))


def test_connections_that_stall_are_closed_at_the_deadline_and_an_idle_one_is_kept():
    with served(timeout=1) as (connect, connections):
        idle, silent, halfway, second_request, refused, deaf = (connect() for _ in range(6))
        for connection in (idle, second_request):
            connection.sendall(POST + b"\r\nhello")
        halfway.sendall(POST)
        refused.sendall(b"POST /refuse HTTP/1.1\r\nHost: x\r\nContent-Length: 9000000000\r\n\r\n")
        deaf.sendall(b"GET /large HTTP/1.1\r\nHost: x\r\n\r\n")
        assert [answer_on(connection)[0] for connection in (idle, second_request, refused)] == [200, 200, 413]
        second_request.sendall(POST)
        refused.sendall(b"more")
        assert all(is_closed(connection) for connection in (silent, halfway, second_request, refused))
        wait_until(lambda: len(connections) == 1)
        idle.sendall(POST + b"\r\nagain")
        assert answer_on(idle) == (200, b"again")


def test_a_new_connection_displaces_the_one_that_has_waited_longest():
    with served(max_connections=5) as (connect, connections):
        silent = [connect() for _ in range(5)]
        wait_until(lambda: len(connections) == 5)
        newcomer = connect()
        for connection in (newcomer, *silent[1:]):
            connection.sendall(POST + b"\r\nhello")
            assert answer_on(connection) == (200, b"hello")
        assert is_closed(silent[0])
