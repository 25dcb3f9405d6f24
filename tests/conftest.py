import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# Tiny networks gain nothing from threads, and lose much on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")

from functools import cache
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from matcher import Matcher
from matcher.cli import main
from tests.chats import QUICK, TINY, make_chats

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def models_folder(tmp_path_factory):
    """Where all test processes keep the tiny models. With MATCHER_TEST_MODELS set to a folder, they outlast the run."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    return Path(os.environ.get("MATCHER_TEST_MODELS") or shared / "models")


@pytest.fixture(scope="session")
def trained(models_folder):
    """The folder of a tiny model of any architecture, really trained and exported, once for all tests."""

    @cache
    def folder(arch="hybrid", ablation=None, **sizes):
        out = models_folder / "-".join(map(str, (arch, ablation, *sizes, *sizes.values()))) / "model"
        out.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(out.with_name("lock")):  # pytest's other process may want the same model
            if not out.exists():
                from matcher.training import train

                epochs = 1 if ablation or sizes else 6 if arch == "hybrid" else 16
                train(make_chats(100), out, arch=arch, ablation=ablation, epochs=epochs, **TINY | sizes, **QUICK)
        return out

    return folder


@pytest.fixture(scope="session")
def model(trained):
    return trained()


@pytest.fixture(scope="session")
def matcher(model):
    with Matcher.load(model, device="cpu") as loaded:
        yield loaded


@pytest.fixture(scope="session")
def starter():
    with Matcher.load(device="cpu") as loaded:
        yield loaded


@pytest.fixture
def cli(capsys):
    """Runs a command, checks its exit status, and returns what it printed."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert (stopped.value.code or 0) == status, printed.err
        return printed

    return run


@pytest.fixture(scope="session")
def postgres():
    from tests.postgres import Postgres

    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def frozen_model(models_folder):
    """The folder of a tiny hybrid with a frozen encoder. Its checkpoint and its vectors lie beside it."""
    folder = models_folder / "frozen"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "model").exists():
            from matcher.training import train
            from tests.encoders import write_encoder

            encoder = write_encoder(folder / "encoder")
            train(make_chats(100), folder / "model", encoder=encoder, epochs=6, **TINY, **QUICK)
    return folder / "model"
