"""Real servers on loopback, for integration tests and the load benchmark."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple


class Server(NamedTuple):
    url: str
    process: subprocess.Popen
    log: Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"{condition} did not come true")


def wait_for_port(port):
    wait_until(lambda: socket.create_connection(("127.0.0.1", port), 1).close() is None)


@contextmanager
def running(command, **options):
    with subprocess.Popen([str(part) for part in command], **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(*arguments, python=sys.executable, **variables):
    with tempfile.NamedTemporaryFile() as file:
        log, command = Path(file.name), [python, "-m", "matcher.serve", "--port", "0", *arguments]
        with running(command, stderr=file, env=os.environ | variables) as process:

            def address():
                assert process.poll() is None, log.read_text()
                return next((json.loads(line)["url"] for line in log.read_text().splitlines() if '"url"' in line), None)

            yield Server(wait_until(address), process, log)
