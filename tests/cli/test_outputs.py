"""No output replaces an input, a pool or a model, widens a mode, or is left in part."""

import gc
import gzip
import os
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from matcher import InputError, Pool
from matcher.evaluation import evaluate
from matcher.runtime.folder import read_manifest
from tests.chats import QUICK, TINY, make_chats, write_lines

COMMANDS = {
    "report": "evaluate chats.jsonl --model model --report",
    "pool report": "evaluate chats.jsonl --pool own.db --report",
    "save": "evaluate chats.jsonl --model model --save",
    "explain": "explain chats.jsonl --model model --out",
    "pool export": "pool export own.db --out",
    "bench": "bench chats.jsonl --model model --save",
    "single": "export model --format single --out",
    "onnx": "export model --force --out",
    "tensorrt": "export model --format tensorrt --out",
    "train": "train chats.jsonl --force --out",
}
PROTECTED = {
    "other.db": "SQLite",
    "other.db-wal": "SQLite",
    "other.db-shm": "SQLite",
    "link-to-pool": "SQLite",
    "copy/tokenizer.json": "part of the model",
    "model/../copy/config.json": "part of the model",
    "link-to-graph": "part of the model",
    "model.checkpoint": "checkpoint",
}
EXPORT = ["pool", "export", "own.db", "--out"]


@pytest.fixture(scope="module")
def files(model, matcher, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name in ("model", "copy"):
        shutil.copytree(model, folder / name)
    shutil.copy(model.with_suffix(".checkpoint"), folder)
    write_lines(folder / "chats.jsonl", make_chats(12))
    with Pool.open(folder / "own.db", matcher) as pool:
        pool.add(["We open at nine."])
    shutil.copy(folder / "own.db", folder / "other.db")
    (folder / "link-to-pool").symlink_to("other.db")
    (folder / "link-to-graph").symlink_to("copy/score.onnx")
    return folder


@pytest.fixture(autouse=True)
def in_folder(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "files", symlinks=True))


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def mode_of(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


def run(code, *arguments, **options):
    command = [sys.executable, "-c", f"import os, sys\n{code}\nfrom matcher.cli import main\nmain(sys.argv[1:])"]
    return subprocess.run([*command, *map(str, arguments)], timeout=120, **options)


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_no_output_replaces_a_pool_a_model_or_a_checkpoint(cli, command):
    gc.collect()  # a reader that an earlier test left unfinished reports when it is collected
    before = contents()
    for name, cause in PROTECTED.items():
        said = cli(*command.split(), name, status=2).err
        assert cause in said and said.count("\n") == 1, name  # no file was read first
    assert contents() == before


@pytest.mark.parametrize("name", ["report", "pool report", "save", "explain", "bench"])
def test_no_output_replaces_its_input_under_any_name(cli, name):
    Path("soft.html").symlink_to("chats.jsonl")
    Path("hard.html").hardlink_to("chats.jsonl")
    before = contents()
    for spelling in ("model/../chats.jsonl", Path("chats.jsonl").resolve(), "soft.html", "hard.html"):
        assert "is an input" in cli(*COMMANDS[name].split(), spelling, status=2).err
    assert contents() == before


def test_training_does_not_move_its_data_to_make_room_for_a_checkpoint(cli):
    shutil.copy("chats.jsonl", "new.checkpoint")
    assert "is an input" in cli("train", "new.checkpoint", "--out", "new", "--force", status=2).err


def test_an_output_replaces_only_its_own_kind(cli, matcher):
    Path("notes").write_text("mine")
    for name in ("report", "save", "explain", "bench", "single"):
        assert "notes is not" in cli(*COMMANDS[name].split(), "notes", status=2).err
    for _ in range(2):
        evaluate("chats.jsonl", model=matcher, report="new/page", save="saved")
    with pytest.raises(InputError, match="the same file"):
        evaluate("chats.jsonl", model=matcher, report="both", save="./both")
    with Pool.open("own.db", matcher) as pool, pytest.raises(InputError, match="SQLite"):
        evaluate("chats.jsonl", pool=pool, report="own.db")


def test_another_model_is_replaced_only_by_force(cli, trained, monkeypatch):
    from matcher.training import train

    other, before = trained("smn-last"), contents()
    for command in (["train", "chats.jsonl"], ["export", other], ["export", other, "--format", "tensorrt"]):
        assert "holds another model" in cli(*command, "--out", "copy", status=2).err
    with pytest.raises(InputError, match="--force"):
        train("chats.jsonl", "copy", init="copy")
    assert contents() == before

    monkeypatch.setattr("matcher.export.formats.rebuild", lambda source, precision: source)
    cli("export", "model", "--out", "copy")
    cli("export", other, "--out", "copy", "--force")
    assert read_manifest(Path("copy")).fingerprint == read_manifest(other).fingerprint
    monkeypatch.setattr("matcher.training.run.publish_best", lambda *arguments: {})
    assert train("chats.jsonl", "copy", force=True, epochs=1, **TINY, **QUICK).steps
    assert mode_of("copy.checkpoint") == 0o600


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_modes_are_kept_and_a_link_is_written_through(cli, monkeypatch, has_unnamed_files):
    if not has_unnamed_files:
        monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY, raising=False)  # as an old kernel reads it
    cli(*EXPORT, "all.gz")
    assert mode_of("all.gz") == 0o600
    Path("link.gz").symlink_to("all.gz")
    for mode in (0o600, 0o640):
        Path("all.gz").write_bytes(b"old")
        Path("all.gz").chmod(mode)
        cli(*EXPORT, "link.gz")
        assert Path("link.gz").is_symlink() and mode_of("all.gz") == mode
        assert b"We open at nine." in gzip.decompress(Path("all.gz").read_bytes())
    cli("explain", "-m", "hi", "-c", "ho", "--model", "model", "--out", "why.html")
    Path("plain").touch()
    assert mode_of("why.html") == mode_of("plain") and not list(Path().glob(".*"))


def test_streams_are_written_to_and_stay(cli):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    cli(*EXPORT, "pipe")
    assert b"We open at nine." in os.read(reader, 4096) and Path("pipe").is_fifo()
    os.close(reader)

    Path("log").write_text("earlier\n")
    with Path("log").open("ab") as log:
        run("", *EXPORT, "/dev/stdout", stdout=log, check=True)
    assert Path("log").read_text().startswith('earlier\n{"id"')


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_terminated_export_leaves_nothing(number):
    Path("all.jsonl").write_text("earlier")
    before = set(Path().iterdir())
    code = f"""
import signal
from matcher.runtime.pool.edit import exports
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
def records(store, where):
    yield from [{{"text": "a secret"}}] * 10_000
    os.kill(os.getpid(), {number})
exports.export_records = records
"""
    assert run(code, *EXPORT, "all.jsonl").returncode in (-number, 128 + number)
    assert {path for path in set(Path().iterdir()) - before if not path.name.startswith("own.db-")} == set()
    assert Path("all.jsonl").read_text() == "earlier"


def test_a_terminated_model_export_leaves_no_draft():
    before = set(Path().iterdir())
    code = """
from pathlib import Path
from matcher.export import publishing
from matcher.runtime.folder import ModelFolder
publishing._keep_access = lambda *arguments: os.kill(os.getpid(), 15)
publishing.publish(ModelFolder.read(Path("model")), "whole", Path("copy"))
"""
    assert run(code).returncode == -signal.SIGTERM
    assert set(Path().iterdir()) == before and Path("copy/README.md").read_text() == "whole"


def test_a_terminated_training_leaves_no_scratch_pool(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    code = """
from pathlib import Path
from matcher.data.sources import Source
from matcher.runtime.folder import ModelFolder
from matcher.training.dataset.split import split_data
from matcher.training.output import model_folder
model_folder.fit_chats = lambda *arguments: os.kill(os.getpid(), 15)
model_folder._pool_calibration(ModelFolder.read(Path("model")), split_data(Source("chats.jsonl"), None, 0))
"""
    assert run(code, env=os.environ | {"TMPDIR": str(scratch)}).returncode == -signal.SIGTERM
    assert not list(scratch.rglob("pool.db*"))


@pytest.mark.parametrize(
    "content", [b"reply,status\nSoon.,Draft\n", b'{"messages": ["hi", "Hello"]}\n', b"PK\x03\x04\0\0", None]
)
def test_an_export_replaces_other_data_only_if_forced(cli, content):
    cli(*EXPORT, "file.txt", "--format", "csv")
    content = content or Path("file.txt").read_bytes()
    Path("file.txt").write_bytes(content)
    assert "--force" in cli(*EXPORT, "file.txt", status=2).err and Path("file.txt").read_bytes() == content
    cli(*EXPORT, "file.txt", "--force")
    cli(*EXPORT, "file.txt")
