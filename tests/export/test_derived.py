"""A single graph or engines never stay, unremarked, beside another model's tokenizer."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from matcher import InputError, Matcher
from matcher.export.publishing import publish
from matcher.runtime.folder import ModelFolder, read_manifest
from matcher.runtime.outputs import write_outputs, writing


@pytest.fixture
def out(model, tmp_path):
    """A model folder with exports in their default places. Any of its graphs stands in for the single one."""
    folder = shutil.copytree(model, tmp_path / "model")
    shutil.copy(folder / "score.onnx", folder / "single.onnx")
    add_engines(folder / "tensorrt", read_manifest(model).fingerprint)
    return folder


@pytest.fixture
def other(trained):
    return ModelFolder.read(trained("smn-dynamic"))


def add_engines(folder, fingerprint):
    facts = json.dumps({"fingerprint": fingerprint}).encode()
    write_outputs({folder / "encode.engine": b"e", folder / "score.engine": b"s", folder / "engines.json": facts})


def extra_files(folder):
    own = {*read_manifest(folder).files, "config.json", "README.md"}
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*")} - own


def test_a_new_model_removes_the_old_ones_exports_and_says_so(out, other, caplog):
    (out / ".single.onnx.partial").write_bytes(b"half")
    (out / "notes.txt").write_text("mine")
    publish(other, "", out)
    assert extra_files(out) == {"notes.txt"}
    assert all(f"matcher export {out} --format {name}" in caplog.text for name in ("single", "tensorrt"))
    assert Matcher.load(out, device="cpu").fingerprint == other.manifest.fingerprint


def test_the_same_model_keeps_its_exports(out, model, caplog):
    before = extra_files(out)
    publish(ModelFolder.read(model), "", out)
    assert extra_files(out) == before and not caplog.records


def test_what_the_user_named_or_added_is_kept(out, other, caplog):
    (out / "single.onnx").rename(out / "for-java.onnx")
    (out / "single.onnx").write_bytes(b"another tool's")
    (out / "tensorrt" / "config.pbtxt").write_text("mine")
    add_engines(out / "a100", "an older model")
    before = extra_files(out)
    publish(other, "", out)
    assert before - extra_files(out) == {
        f"tensorrt/{name}" for name in ("encode.engine", "score.engine", "engines.json")
    }
    warned = {Path(record.getMessage().split()[0]).name for record in caplog.records}
    assert warned == {"for-java.onnx", "a100", "tensorrt"}


def test_a_full_disk_leaves_the_old_engines_whole(out, monkeypatch):
    before, rooms = {path: path.read_bytes() for path in (out / "tensorrt").iterdir()}, [writing._unnamed_file]

    def fill_up(*arguments):
        if not rooms:
            raise OSError(errno.ENOSPC, "No space left on device")
        return rooms.pop()(*arguments)

    monkeypatch.setattr(writing, "_unnamed_file", fill_up)
    with pytest.raises(InputError, match=r"engines\.json: No space left"):
        write_outputs(dict.fromkeys(sorted(before), b"new"))
    assert {path: path.read_bytes() for path in (out / "tensorrt").iterdir()} == before


@pytest.mark.parametrize(("name", "cause"), [("tensorrt", "is a folder"), ("score.onnx", "is part of the model")])
def test_the_single_graph_overwrites_nothing_else(out, name, cause, cli):
    before = extra_files(out)
    assert cause in cli("export", out, "--format", "single", "--out", out / name, status=2).err
    assert extra_files(out) == before and ModelFolder.read(out)
