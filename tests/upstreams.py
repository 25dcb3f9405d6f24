"""A stand-in for a language model's API, on loopback. The `model` of a request says how it behaves."""

import json
import select
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

TEXT = "From the model."
_COMMON = {"id": "chatcmpl-upstream", "created": 1, "model": "big"}


class Call(NamedTuple):
    path: str
    headers: dict
    body: bytes


def event(delta, finish_reason=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    return b"data: %s\n\n" % json.dumps(_COMMON | {"object": "chat.completion.chunk", "choices": choices}).encode()


EVENTS = [
    event({"role": "assistant", "content": "From "}),
    event({"content": "the model."}),
    event({}, "stop"),
    b"data: [DONE]\n\n",
]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.server.calls.append(Call(self.path, {k.lower(): v for k, v in self.headers.items()}, b""))
        self.whole(200, {"object": "list", "data": [{"id": "big", "object": "model", "created": 1, "owned_by": "x"}]})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.calls.append(Call(self.path, {k.lower(): v for k, v in self.headers.items()}, body))
        request = json.loads(body)
        with suppress(ConnectionError):
            self.answer(request["model"], request.get("stream"))

    def answer(self, model, is_streamed):
        if model.isdigit():
            error = {"message": f"Refused {self.headers['authorization']}", "type": "its_type", "code": "its_code"}
            self.whole(int(model), {"error": error}, {"Retry-After": "7", "Location": "/elsewhere"})
        elif model == "closes" or (model == "hangs" and not self.wait()):
            self.close_connection = True
        elif is_streamed:
            self.stream(model)
        else:
            choices = [{"index": 0, "message": {"role": "assistant", "content": TEXT}, "finish_reason": "stop"}]
            self.whole(200, _COMMON | {"object": "chat.completion", "choices": choices}, cut=model == "breaks")

    def whole(self, status, content, headers=None, cut=False):
        body = json.dumps(content).encode()
        self.start(status, {"Content-Type": "application/json", "Content-Length": len(body)} | (headers or {}))
        self.wfile.write(body[:20] if cut else body)
        self.close_connection = cut

    def stream(self, model):
        self.start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self.chunk(EVENTS[0])
        if model == "breaks":
            self.chunk(EVENTS[1][:30])
        if model == "breaks" or (model == "stalls" and not self.wait()):
            self.close_connection = True
            return
        rest = {"ends early": [], "fails": [b'data: {"error": {"message": "Overloaded"}}\n\n'], "no done": EVENTS[1:-1]}
        body = b"".join(rest.get(model, EVENTS[1:]))
        for start in range(0, len(body), 7):  # so that events are split anywhere
            self.chunk(body[start : start + 7])
        self.chunk(b"")

    def start(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Set-Cookie": "session=1", "X-Request-ID": "up-1"}).items():
            self.send_header(name, value)
        self.end_headers()

    def chunk(self, content):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))

    def wait(self):
        """True once the test lets it go on, and False if its client leaves first."""
        while not self.server.go_on.is_set():
            if select.select([self.connection], [], [], 0.02)[0]:
                self.server.abandoned.append(self.path)
                return False
        return True


class StandIn(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.go_on = f"http://127.0.0.1:{self.server_port}/v1", threading.Event()
        self.calls, self.abandoned = [], []


@contextmanager
def standing_in():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.go_on.set()
            server.shutdown()
