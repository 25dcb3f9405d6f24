import io
import json
import subprocess
import sys
from collections import Counter
from importlib import metadata

import pytest

from tests.chats import make_chats, write_lines

ASK = ["-m", "can I get a refund", "-c", "We open at nine.", "-c", "Your refund is on its way."]


def test_rank_from_options_a_file_and_a_pipe(cli, model, tmp_path):
    inline = json.loads(cli("rank", *ASK, "--model", model, "--json").out)
    assert [result["index"] for result in inline["results"]] == [1, 0]
    file = write_lines(tmp_path / "a.jsonl", [{"messages": [ASK[1]], "candidates": ASK[3::2]}] * 2)
    command = [sys.executable, "-m", "matcher", "rank", "--model", model, "--json"]
    piped = subprocess.check_output(command, input=file.read_bytes(), cwd=tmp_path).decode()
    for output in (piped, cli("rank", file, "--model", model, "--json").out):
        assert [json.loads(line)["results"][0]["text"] for line in output.splitlines()] == [ASK[5]] * 2


def test_a_table_shows_text_as_text(cli, model):
    shown = cli("rank", "-m", "hi", "-c", "[bold]x[/oops] \x1b[2J caf\ud83d", "--model", model).out
    assert "[bold]x[/oops]" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["rank", "-m", "hi"], "candidates with -c"),
        (["rank", "absent.jsonl"], "cannot read absent.jsonl"),
        (["rank", *ASK, "--model", "absent"], "not a model folder"),
        (["rank", *ASK, "--device", "abacus"], "unknown device"),
        (["explain", *ASK, "--out", "a.png"], "a.html"),
        (["reply", "absent.db", "-m", "hi"], "there is no pool"),
        (["pool", "add", "pool.db", "absent.csv"], "cannot read absent.csv"),
        (["export", "starter", "--format", "zip"], "onnx, single or tensorrt"),
        (["export", "starter"], "--out"),
        (["evaluate", "a.csv", "--column", "text"], "NAME=VALUE"),
        (["bench", "--compare", "absent.json"], "--save"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(cli, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    printed = cli(*arguments, status=2)
    assert cause in printed.err and printed.err.count("\n") == 1
    assert not printed.out and not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from matcher.cli import main; main(['train', 'a', '--out', 'b'])"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 2 and "`train` extra" in result.stderr


def test_train_then_evaluate_with_a_report(cli, tmp_path):
    chats = make_chats(20, seed=1)
    for chat in chats:
        chat["messages"][1]["content"] = f"<script>{chat['id']}</script>"
    data, unseen = write_lines(tmp_path / "a.jsonl", make_chats(20)), write_lines(tmp_path / "b.jsonl", chats)
    trained = cli("train", data, "--out", tmp_path / "model", "--minutes", 0.01, "--max-tokens", 8, "--json")
    assert json.loads(trained.out)["steps"] >= 1 and "are cut to 8 tokens" in trained.err
    result = json.loads(
        cli("evaluate", unseen, "--model", tmp_path / "model", "--json", "--report", tmp_path / "r.html").out
    )
    assert result.keys() >= {"groups", "skipped", "recall@1", "recall@2", "recall@5", "map", "mrr", "p@1", "r2@1"}
    page = (tmp_path / "r.html").read_text()
    assert f"{result['recall@1']:.3f} (" in page and "3–5" in page
    assert "&lt;script&gt;" in page and "<script>" not in page


def test_explain_writes_a_page(cli, model, tmp_path):
    cli("explain", "-m", "<i>退款", "-c", "退款已经发出。", "--model", model, "--out", tmp_path / "why.html")
    page = (tmp_path / "why.html").read_text(encoding="utf-8")
    assert ">退</span>" in page and "Update gate" in page and "<i>" not in page


def test_a_pools_whole_life(cli, model, tmp_path, monkeypatch):
    pool, unseen = tmp_path / "pool.db", write_lines(tmp_path / "b.jsonl", make_chats(30, seed=1))
    (tmp_path / "canned.csv").write_text("id,reply,tier\nvip,A manager will call you.,2\n")
    cli("pool", "add", pool, write_lines(tmp_path / "a.jsonl", make_chats(40)), "--model", model, "--min-count", 2)
    cli("pool", "add", pool, tmp_path / "canned.csv")  # with the pool's own model
    cli("pool", "calibrate", pool, unseen)
    assert "For a precision of 0.8" in cli("evaluate", unseen, "--pool", pool).out
    assert "We open at nine." in cli("reply", pool, "-m", "when do you open", "--top-k", 1).out
    nearest = cli("reply", pool, "-m", "hi", "--where", "tier=2", "--min-probability", 0, "--json").out
    assert json.loads(nearest)["results"][0]["id"] == "vip"
    monkeypatch.setattr(sys, "stdin", io.StringIO("when do you open\n/new\nkernel modules segfault\n"))
    lines = cli("chat", pool).out.splitlines()
    assert lines[1].startswith("bot: We open at nine.") and lines[3] == "bot: (no reply fits)"
    assert (
        cli("pool", "remove", pool, "vip", "--chat", "chat-0-1").out
        == "Removed 1 of 1 replies.\nErased 1 of 1 chats.\n"
    )
    cli("pool", "export", pool, "--out", tmp_path / "all.csv")
    uses = Counter(m["content"] for chat in make_chats(40) if chat["id"] != "chat-0-1" for m in chat["messages"][1::2])
    # The header, and the orders' confirmations, which are one reply once their codes are masked.
    lines = 2 + sum(count >= 2 for count in uses.values())
    assert len((tmp_path / "all.csv").read_text().splitlines()) == lines
    assert len(cli("pool", "list", pool).out.splitlines()) == lines


def test_doctor_reports_and_fails_on_a_device_that_does_not_load(cli, model, caplog):
    result = json.loads(cli("doctor", "--model", model, "--device", "cpu", "--json").out)
    assert result["operators"]["CPUExecutionProvider"]["GRU"] == 1 and result["parity"] < 1e-4
    assert "language" not in caplog.text
    assert "Problem: cannot run on cuda:99" in cli("doctor", "--model", model, "--device", "cuda:99", status=1).out


def test_bench_saves_and_compares(cli, model, tmp_path, monkeypatch):
    monkeypatch.setattr("matcher.evaluation.gate._SECONDS_APART", 0)
    data, file = write_lines(tmp_path / "a.jsonl", make_chats(30)), tmp_path / "saved.json"
    command = ["bench", data, "--model", model, "--candidates", 10, "--rounds", 1, "--tolerance", 1000]
    cli(*command, "--save", file)
    cli(*command, "--compare", file)
    saved = json.loads(file.read_text())
    saved["cases"]["warm, 10x10"]["graph_runs"] -= 1
    file.write_text(json.dumps(saved))
    assert "graph runs" in cli(*command, "--compare", file, status=1).out


def test_ranked_rows_name_their_id_and_line(cli, model, tmp_path):
    rows = [{"id": 7, "messages": ["hi"], "candidates": ["a"]}, {"messages": 3, "candidates": []}]
    file = write_lines(tmp_path / "rows.jsonl", [*rows, {"messages": ["ho"], "candidates": ["b"]}])
    lines = cli("rank", file, "--model", model, "--json", "--skip-bad-rows").out.splitlines()
    assert [json.loads(line) | {"results": 0} for line in lines] == [
        {"id": 7, "line": 1, "results": 0},
        {"line": 3, "results": 0},
    ]
    (pairs := tmp_path / "pairs.txt").write_text("1\thi\ta\n0\thi\tb\nx\tho\ta\n1\tha\ta\n")
    lines = cli("rank", pairs, "--model", model, "--json", "--skip-bad-rows").out.splitlines()
    assert [json.loads(line)["line"] for line in lines] == [1, 4]


def test_a_file_of_conversations_is_ranked_against_one_list(cli, model, matcher, tmp_path):
    (faq := tmp_path / "faq.csv").write_text("id,text\nhours,We open at nine.\nrefund,Your refund is on its way.\n")
    conversations = [["Hello!", "I want my money back"], ["when do you open"]]
    file = write_lines(tmp_path / "asked.jsonl", [{"messages": messages} for messages in conversations])
    lines = cli("rank", file, "--list", faq, "--model", model, "--json").out.splitlines()
    best = [json.loads(line)["results"][0] for line in lines]
    assert [result["id"] for result in best] == ["refund", "hours"]
    assert best[0]["score"] == pytest.approx(matcher.score(conversations[0], [best[0]["text"]])[0], abs=1e-4)
    report, refusal = cli("rank", file, status=2).err.splitlines()  # the file is closed before the error is told
    assert "read as JSON Lines" in report and "give --list" in refusal
    chats = write_lines(tmp_path / "chats.jsonl", make_chats(3))
    assert "holds chats" in cli("rank", file, "--list", chats, status=2).err


def test_the_version_is_printed(cli):
    assert cli("--version").out == f"matcher {metadata.version('reply-matcher')}\n"


def test_ranking_and_serving_import_no_library_for_spreadsheets_mail_or_templates():
    code = """
import sys
sys.modules.update(dict.fromkeys(["openpyxl", "lxml", "quotequail", "jinja2", "torch"]))
import matcher.cli
from fastapi.testclient import TestClient
from matcher.serve import create_app
TestClient(create_app()).post("/v1/rank", json={"messages": "hi", "candidates": ["ho"]}).raise_for_status()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
