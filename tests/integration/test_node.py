"""The manual's program for Node, which must give Python's scores."""

import json
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from matcher import Matcher

pytestmark = pytest.mark.integration
MANUAL = Path(__file__).parents[2] / "docs" / "other-languages.md"
CALLER = """
import { readFileSync } from "node:fs";
import { score } from "./manual.mjs";
for (const [messages, candidates] of JSON.parse(readFileSync(0, "utf8")))
  console.log(JSON.stringify(await score(messages, candidates)));
"""
TEXTS = [
    "Where's my parcel?",
    "It’s order 4821.",
    "Grüße, CAFÉ 🙂👍🏽",
    "我要退款",
    "[PAD] <pad> help",
    "a\n\tb  c",
    "Thanks, bye!",
]
LONG = " ".join(TEXTS * 9)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    manual = MANUAL.read_text(encoding="utf-8")
    install = re.search(r"^\$ (npm install .*)", manual, re.MULTILINE)[1].split()
    subprocess.run([*install, "--prefix", folder, "--ignore-scripts"], check=True)  # which would only fetch CUDA
    (folder / "manual.mjs").write_text(re.search(r"```js\n(.*?)```", manual, re.DOTALL)[1])
    (folder / "caller.mjs").write_text(CALLER)
    return folder


@pytest.mark.parametrize("arch", ["starter", "hybrid", "dua"])
def test_node_gives_pythons_scores_whoever_speaks_when(project, trained, arch, tmp_path, cli):
    copy, draws = tmp_path / "copy", random.Random(0)
    cli("export", arch if arch == "starter" else trained(arch), "--out", copy)
    cli("export", copy, "--format", "single")
    with Matcher.load(copy) as loaded:
        fitting = [text for text in TEXTS if not loaded.rank("Hi", [text])[0].truncated]
        conversations = [
            [{"role": draws.choice(["user", "assistant"]), "content": draws.choice(fitting)} for _ in range(count)]
            for count in (1, 2, 2, 3, 5, 10, 13)
        ]
        conversations.append([{"role": "assistant", "content": LONG}, *[{"role": "user", "content": "Yes"}] * 2])
        cases = [(messages, [*TEXTS, LONG, ""]) for messages in conversations]
        expected = [loaded.score(*case) for case in cases]
    printed = subprocess.check_output(["node", project / "caller.mjs"], input=json.dumps(cases).encode(), cwd=tmp_path)
    np.testing.assert_allclose(list(map(json.loads, printed.splitlines())), expected, atol=1e-4)
