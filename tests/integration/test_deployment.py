import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from matcher import Pool, PoolError
from tests.chats import make_chats
from tests.postgres import PASSWORD
from tests.servers import free_port, running, serving, wait_for_port

pytestmark = pytest.mark.integration
DEPLOY = Path(__file__).parents[2] / "deploy"
QUESTION = {"messages": "when do you open"}


@pytest.fixture
def address(postgres, matcher):
    with Pool.open(url := postgres.new_database(), matcher) as pool:
        pool.add_chats(make_chats(50))
    return url


def test_killing_one_of_two_replicas_behind_nginx_fails_no_request(address, tmp_path):
    with serving(MATCHER_POOL=address) as first, serving(MATCHER_POOL=address) as second:
        port, config = free_port(), (DEPLOY / "nginx.conf").read_text()
        for old, new in ((8080, port), (8001, urlsplit(first.url).port), (8002, urlsplit(second.url).port)):
            config = config.replace(f":{old} ", f":{new} ").replace(f":{old};", f":{new};")
        (tmp_path / "nginx.conf").write_text(config)
        nginx = ["nginx", "-p", tmp_path, "-c", "nginx.conf", "-g", "daemon off;"]
        with running(nginx), httpx.Client(timeout=30) as http, ThreadPoolExecutor(16) as clients:
            wait_for_port(port)

            def ask(number):
                if number == 300:
                    first.process.kill()
                response = http.post(f"http://127.0.0.1:{port}/v1/reply", json=QUESTION)
                return response.status_code == 200 and response.json()["results"][0]["text"]

            assert set(clients.map(ask, range(900))) == {"We open at nine."}
        assert first.log.read_text().count("/v1/reply") > 50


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
