"""A running server's latency, under clients that each send a request as soon as their last is answered."""

import http.client
import json
import secrets
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from urllib.parse import urlsplit

import numpy as np

from matcher.evaluation.workloads import Sample
from matcher.runtime.errors import InputError

MOST_CLIENTS = 1000
_TIMEOUT = 60
_TOP_K = 3
_PAUSE_AFTER_ERROR = 0.1  # seconds, so that a server that is gone is not called in a tight loop


@dataclass(frozen=True)
class ServerFigures:
    fingerprint: str
    clients: int
    requests: int
    failed: dict[str, int]  # by the status, or by the exception's name
    per_second: float
    p50_ms: float
    p99_ms: float


class RankClient:
    """Asks `/v1/rank` about conversations that are new to the server, with the samples' candidates or a named list."""

    def __init__(self, url: str, api_key: str | None, samples: Sequence[Sample], list_name: str | None) -> None:
        try:
            address = urlsplit(url if "://" in url else f"http://{url}")
            self._connect = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}[address.scheme]
            self._host, self._port = address.hostname or "", address.port
        except (KeyError, ValueError):
            raise InputError(f"--url takes a server's address, such as http://localhost:8000, not {url!r}") from None
        self._path = address.path.rstrip("/").removesuffix("/v1/rank") + "/v1/rank"
        self._headers = {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {api_key}"} if api_key else {}
        )
        self._samples, self._list_name, self._serials = samples, list_name, count(secrets.randbelow(10**6))

    def connect(self) -> http.client.HTTPConnection:
        return self._connect(self._host, self._port, timeout=_TIMEOUT)

    def ask(self, connection: http.client.HTTPConnection) -> tuple[int, bytes, float]:
        """The status, the answer and the seconds."""
        serial = next(self._serials)
        sample = self._samples[serial % len(self._samples)]
        choices = {"list": self._list_name} if self._list_name else {"candidates": sample.candidates}
        body = json.dumps({"messages": [f"{text} {serial}" for text in sample.messages], "top_k": _TOP_K} | choices)
        start = time.perf_counter()
        connection.request("POST", self._path, body.encode(), self._headers)
        response = connection.getresponse()
        return response.status, response.read(), time.perf_counter() - start

    def warm(self) -> str:
        """Make the candidates known, and return the model's fingerprint. Raises `InputError` if it cannot rank."""
        where = f"{self._host}{f':{self._port}' if self._port else ''}{self._path}"
        try:
            with closing(self.connect()) as connection:
                for _ in self._samples:
                    status, answer, _ = self.ask(connection)
                    if status != 200:
                        break
            if status == 200:
                return str(json.loads(answer)["fingerprint"])
        except (OSError, http.client.HTTPException, ValueError, KeyError, TypeError) as error:
            raise InputError(f"no matcher server answers at {where} ({error}); check --url") from None
        remedy = "; set MATCHER_API_KEY" if status == 401 else ""
        raise InputError(f"{where} answered {status}: {answer[:300].decode(errors='replace')!r}{remedy}")


def measure_server(client: RankClient, clients: int, seconds: float) -> ServerFigures:
    fingerprint, start = client.warm(), time.perf_counter()

    def keep_asking(_: int) -> list[tuple[str, float]]:
        outcomes: list[tuple[str, float]] = []
        with closing(client.connect()) as connection:
            while not outcomes or time.perf_counter() < start + seconds:
                sent = time.perf_counter()
                try:
                    status, _answer, waited = client.ask(connection)
                    outcomes.append((str(status), waited))
                except (OSError, http.client.HTTPException) as error:
                    outcomes.append((type(error).__name__, time.perf_counter() - sent))
                    connection.close()
                    time.sleep(_PAUSE_AFTER_ERROR)
        return outcomes

    with ThreadPoolExecutor(clients) as threads:
        outcomes = [outcome for own in threads.map(keep_asking, range(clients)) for outcome in own]
    failed = Counter(status for status, _ in outcomes if status != "200")
    per_second = (len(outcomes) - failed.total()) / (time.perf_counter() - start)
    p50, p99 = (1000 * np.percentile([waited for _, waited in outcomes], [50, 99])).tolist()
    return ServerFigures(fingerprint, clients, len(outcomes), dict(failed), per_second, p50, p99)
