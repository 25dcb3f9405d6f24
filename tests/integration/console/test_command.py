import os
import re
import subprocess
import sys

import httpx
import pytest

from tests.servers import running, wait_until

pytestmark = pytest.mark.integration


def test_one_command_opens_an_example_pool_behind_a_key(tmp_path, cli):
    # This stands in for the user's browser.
    browser, opened = tmp_path / "browser", tmp_path / "opened"
    browser.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    browser.chmod(0o755)
    variables = os.environ | {"BROWSER": str(browser), "XDG_CONFIG_HOME": str(tmp_path), "MATCHER_API_KEY": ""}
    variables["MATCHER_HOST"] = "127.0.0.2"  # which is for `serve` alone
    command = [sys.executable, "-m", "matcher", "console", "--port", 0]
    with running(command, cwd=tmp_path, env=variables, stdout=subprocess.PIPE, text=True) as process:
        link, url, key = re.search(r"((http://127\.0\.0\.1:\d+)/#key=(\S{32}))", process.stdout.readline()).groups()
        assert httpx.get(wait_until(opened.read_text).strip()).headers["Location"] == link
        assert httpx.get(f"{url}/v1/replies", timeout=60).status_code == 401
        with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=60) as client:
            assert "{name}" in client.get("/v1/replies/callback").json()["text"]
            assert client.patch("/v1/replies/track", json={"text": "It is on its way."}).is_success
    assert "It is on its way." in cli("pool", "list", tmp_path / "example-pool.db").out
