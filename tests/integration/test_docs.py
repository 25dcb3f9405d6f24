"""The manual's `python` and `sh` blocks, run in order. `console` blocks need what CI does not have."""

import re
import shlex
import shutil
from pathlib import Path

import httpx
import pytest

from tests.chats import make_chats, write_lines
from tests.servers import serving

pytestmark = pytest.mark.integration
ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, model, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matcher.evaluation.gate._SECONDS_APART", 0)
    if not any(re.search(r"^matcher train .*--out model\b", code, re.MULTILINE) for _, code in blocks(page)):
        shutil.copytree(model, "model")
    shutil.copy(ROOT / "examples" / "helpdesk.csv", "replies.csv")
    write_lines(Path("chats.jsonl"), make_chats(120))
    write_lines(Path("new-chats.jsonl"), make_chats(40, seed=1))
    write_lines(Path("groups.jsonl"), [{"messages": ["hi"], "candidates": ["hello"]}])
    names = {}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
            continue
        for program, *arguments in map(shlex.split, code.splitlines()):
            if program == "curl":
                cli("pool", "add", "served.db", "replies.csv")
                with serving("--pool", "served.db") as server:
                    url = arguments[0].replace("localhost:8000", server.url)
                    assert httpx.post(url, content=arguments[2]).json()["results"]
            else:
                assert program == "matcher"
                # One epoch, and a gate that a busy machine cannot trip.
                extra = {"train": ["--epochs", 1], "bench": ["--tolerance", 1000, "--rounds", 1]}
                assert cli(*arguments, *extra.get(arguments[0], [])).out or "--out" in arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
