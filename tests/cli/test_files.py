"""The commands that read files: their options, what they say, and exports that read back."""

import gzip
import io
import json

import pytest

CHATS = "chat,role,text,private\n" + "".join(
    f"{n},user,Un café {n}?,\n{n},agent,A fraud,true\n{n},agent,It is {n} €.,\n" for n in range(30)
)
GROUP = json.dumps({"messages": ["Un café?"], "candidates": ["3 €", "No"], "labels": [1, 0]}, ensure_ascii=False)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("command", "content", "line"),
    [
        ("pool add pool.db", CHATS, "CSV with 30 chats; used 60 rows and skipped 31 (30 private, 1 bad)"),
        ("evaluate", CHATS, "CSV with 30 chats; used 60 rows and skipped 31 (30 private, 1 bad)"),
        ("bench --rounds 1 --turns 1 --candidates 2", CHATS, "CSV with 30 chats; used 60 rows and skipped 31"),
        ("rank", GROUP + "\n", "JSON Lines with 1 group; used 1 row and skipped 1 (1 bad)"),
        ("explain --out why.html", GROUP + "\n", "JSON Lines with 1 group; used 1 row and skipped 0"),
    ],
    ids=["add", "evaluate", "bench", "rank", "explain"],
)
def test_a_command_takes_an_encoding_and_says_what_it_read(cli, model, tmp_path, command, content, line):
    (tmp_path / "data").write_bytes(f"{content}broken\n".encode("windows-1252"))
    arguments = [*command.split(), "data", "--model", model]
    assert "--encoding windows-1252" in cli(*arguments, status=2).err
    said = cli(*arguments, "--encoding", "windows-1252", "--skip-bad-rows").err
    assert said.count(f"data: read as {line}") == 1


@pytest.mark.parametrize(("name", "start"), [("out.txt", "{"), ("out.jsonl.gz", "{"), ("out.CSV.gz", "id,text")])
def test_an_export_reads_back_under_any_name(cli, model, tmp_path, name, start):
    (tmp_path / "faq.csv").write_text("Q,A,team\nWhen?,At nine.,shop\nHours?,At nine.,bank\nSum?,=1+1,\n")
    assert "2 canned replies, 3 questions" in cli("pool", "add", "a.db", "faq.csv", "--model", model).err
    cli("pool", "export", "a.db", "--out", name)
    with (gzip.open if name.endswith(".gz") else open)(name, "rt", encoding="utf-8-sig") as file:
        assert file.read().startswith(start)
    cli("pool", "add", "b.db", name, "--model", model)
    before, after = (cli("pool", "list", pool, "--json").out for pool in ("a.db", "b.db"))
    assert after == before and '"Hours?"' in after and '"bank"' in after


def test_training_refuses_a_seed_that_is_too_large(cli):
    assert "seed must be below" in cli("train", "data", "--out", "model", "--seed", 2**64, status=2).err


def test_training_reads_standard_input_and_names_a_checkpoint_that_it_cannot_write(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CHATS.encode("utf-16"))))
    (tmp_path / ".model.checkpoint.partial").mkdir()
    options = ["--encoding", "utf-16", "--epochs", 1, "--max-tokens", 8, "--embedding-size", 16, "--hidden-size", 16]
    said = cli("train", "-", "--out", "model", *options, status=2).err
    assert said.count("standard input: read as CSV with 30 chats; used 60 rows and skipped 30") == 1
    assert "error: cannot write the checkpoint" in said
