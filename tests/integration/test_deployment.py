import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import psycopg
import pytest
from fastapi.testclient import TestClient

from matcher import Pool, PoolError
from matcher.runtime.pool.store.postgres import _WRITER_LOCK
from matcher.serve import create_app
from tests.chats import make_chats
from tests.postgres import PASSWORD
from tests.servers import free_port, running, serving, wait_for_port, wait_until

pytestmark = pytest.mark.integration
DEPLOY = Path(__file__).parents[2] / "deploy"
QUESTION = {"messages": "when do you open"}


@pytest.fixture
def address(postgres, matcher):
    with Pool.open(url := postgres.new_database(), matcher) as pool:
        pool.add_chats(make_chats(50), min_count=1)
    return url


@contextmanager
def nginx(*replicas):
    """The port of an nginx with the shipped configuration, run by a user other than root."""
    port, config = free_port(), (DEPLOY / "nginx.conf").read_text()
    for old, new in zip((8080, 8001, 8002), (port, *(urlsplit(one.url).port for one in replicas)), strict=True):
        config = config.replace(f":{old} ", f":{new} ").replace(f":{old};", f":{new};")
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:  # pytest's own folders are closed to other users
        shutil.chown(folder, user or os.getuid())
        Path(folder, "nginx.conf").write_text(config)
        with running(["nginx", "-p", folder, "-c", "nginx.conf", "-g", "daemon off;"], user=user):
            wait_for_port(port)
            # An earlier start as root would have made the default folders, and hidden a missing line.
            assert {"body", "proxy", "fastcgi", "uwsgi", "scgi"} <= {path.name for path in Path(folder).iterdir()}
            yield port


def test_killing_one_of_two_replicas_behind_nginx_fails_no_request(address):
    with serving(MATCHER_POOL=address) as first, serving(MATCHER_POOL=address) as second:
        with nginx(first, second) as port, httpx.Client(timeout=30) as http, ThreadPoolExecutor(16) as clients:
            traced = http.get(f"http://127.0.0.1:{port}/health", headers={"X-Request-ID": "trace-1"})
            assert traced.headers["x-request-id"] == "trace-1"
            assert http.post(f"http://127.0.0.1:{port}/v1/feedback", json=QUESTION).status_code == 403

            def ask(number):
                if number == 150:
                    first.process.kill()
                response = http.post(f"http://127.0.0.1:{port}/v1/reply", json=QUESTION)
                return response.status_code == 200 and response.json()["results"][0]["text"]

            assert set(clients.map(ask, range(400))) == {"We open at nine."}
        assert first.log.read_text().count("/v1/reply") > 25


def test_a_database_that_is_down_gives_503_and_service_returns_by_itself(address, postgres):
    with serving("--pool", address) as server, httpx.Client(base_url=server.url, timeout=30) as http:
        assert http.post("/v1/reply", json=QUESTION).status_code == 200
        postgres.control("stop")
        try:
            refused = http.post("/v1/reply", json=QUESTION)
            assert http.post("/v1/rank", json=QUESTION | {"candidates": ["a"]}).status_code == 200
        finally:
            postgres.control("start")
        assert refused.status_code == 503 and "Connection refused" in refused.text
        assert http.post("/v1/reply", json=QUESTION).status_code == 200
        assert PASSWORD not in refused.text + server.log.read_text()


def test_edits_that_wait_for_the_write_lock_hold_up_no_reply_and_are_not_stored_later(address, matcher):
    with Pool.open(address, matcher) as pool, psycopg.connect(address) as writer, ThreadPoolExecutor(12) as clients:
        before = list(pool)
        hasty, patient = (
            TestClient(create_app(pool=pool, api_key="key", timeout=seconds), headers={"Authorization": "Bearer key"})
            for seconds in (1, 60)
        )

        def add(client, number):
            return client.post("/v1/replies", json={"replies": [{"id": f"new-{number}", "text": "New"}]}).status_code

        writer.execute("SELECT pg_advisory_xact_lock(%s)", [_WRITER_LOCK])
        assert set(clients.map(add, [hasty] * 12, range(12))) <= {503, 504}
        waiting = [clients.submit(add, patient, number) for number in range(12, 24)]
        wait_until(lambda: writer.execute("SELECT 1 FROM pg_locks WHERE NOT granted").fetchone())
        assert patient.post("/v1/reply", json=QUESTION).json()["results"]
        assert patient.get("/v1/replies").json()["total"] == len(before)
        assert not any(edit.done() for edit in waiting)
        writer.rollback()
        assert [edit.result() for edit in waiting] == [200] * 12
        wait_until(lambda: hasty.delete("/v1/replies/absent").status_code == 404)  # after all of its edits
        assert {entry.id for entry in pool} - {entry.id for entry in before} == {f"new-{n}" for n in range(12, 24)}


@pytest.mark.parametrize("password", ["wrong-word", "wrong%zzword", "wrong word["])
def test_no_password_reaches_an_error(postgres, matcher, password):
    with pytest.raises(PoolError) as raised:
        Pool.open(postgres.url.replace(PASSWORD, password), matcher)
    assert "wrong" not in str(raised.value) and raised.value.__cause__ is None


def test_the_kubernetes_manifests_are_valid():
    validator = Path(sys.executable).with_name("kubernetes-validate")
    output = subprocess.check_output(
        [validator, "--strict", DEPLOY / "kubernetes.yaml"], text=True, stderr=subprocess.STDOUT
    )
    assert [line.split()[0] for line in output.splitlines()] == ["INFO"] * 4
