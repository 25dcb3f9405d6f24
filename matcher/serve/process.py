"""Running the app as a process of its own."""

import gc
import json
import logging
import signal
import socket
from collections.abc import Callable
from datetime import UTC, datetime

import uvicorn
from fastapi import FastAPI

from matcher.runtime.errors import InputError
from matcher.serve.access import Keys
from matcher.serve.connections import allow_connections, guarded_protocol

logger = logging.getLogger(__name__)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
        } | getattr(record, "fields", {})
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    for name, logger_level in (("matcher", level.upper()), ("uvicorn", "WARNING")):
        logging.getLogger(name).handlers = [handler]
        logging.getLogger(name).setLevel(logger_level)


def listen(host: str, port: int, keys: Keys) -> socket.socket:
    """Raises `InputError` if the address cannot be listened on, or needs a key."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        address = str(socket.getaddrinfo(host or None, port, family, flags=socket.AI_PASSIVE)[0][4][0])
        keys.check_address(address)
        listener = socket.create_server((address, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}:{port} ({error.strerror}); choose another --host or --port"
        ) from None
    # Connections inherit this. Without it, an answer's body waits some 40 ms for the client to acknowledge its head.
    # uvloop sets it by itself, but asyncio's own loop, which Windows uses, does not on a socket that it is given.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(
    app: FastAPI, host: str, port: int, keys: Keys, timeout: float, on_listening: Callable[[str], None] | None = None
) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish what was accepted.

    A connection has `timeout` seconds to send its request. `on_listening` is called with the server's URL once clients
    can connect. Raises `InputError` if the address cannot be listened on, or needs a key.
    """
    listener = listen(host, port, keys)
    address, port = listener.getsockname()[:2]
    # uvicorn raises the signal again once it has stopped, which would turn a clean stop into a failure.
    signal.signal(signal.SIGTERM, lambda *_: None)
    gc.freeze()  # full collections then skip all that was loaded, which shortens the slowest requests
    config = uvicorn.Config(
        app,
        http=guarded_protocol(timeout, allow_connections()),
        ws="none",
        log_config=None,
        access_log=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=int(timeout) + 1,
    )
    url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
    logger.info("listening on %s", url, extra={"fields": {"url": url}})
    if on_listening:
        on_listening(url)
    uvicorn.Server(config).run([listener])
