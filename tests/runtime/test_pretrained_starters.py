"""How the starters with an encoder are put together, with a tiny model and a local server in their place."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from matcher.runtime.folder import (
    PRETRAINED_STARTERS,
    STARTER,
    TOKENIZER,
    TRAINED_CHATS,
    WEIGHTS,
    ModelFolder,
    checksum,
    read_manifest,
)
from matcher.runtime.text.pairs import TokenizerPair
from tests.encoders import write_encoder

ROOT = Path(__file__).parents[2]
REVISION = "a" * 40
# The hub's client reads its settings once, so each command runs in a process of its own.
COMMAND = """
import sys
from pathlib import Path
from matcher.runtime import folder
folder.STARTER = Path(sys.argv[1], "starter")
sys.modules["torch"] = None
from matcher.cli import main
main(sys.argv[2:])
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        if name:  # the client also asks for things that are not files
            self.server.requests.append(revision)
        if revision not in self.server.revisions:
            self.send_error(404)
            return b""
        content = self.server.files[name]
        self.send_response(200)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def package(frozen_model, tmp_path_factory):
    """The three starters, made of the tiny frozen model, and its encoder's files."""
    import safetensors.torch

    from matcher.export.publishing import publish
    from matcher.training.recipe.packaging import write_pretrained
    from matcher.training.recipe.plan import Encoder

    root, whole = tmp_path_factory.mktemp("package"), ModelFolder.read(frozen_model)
    pair, weights = TokenizerPair.read(whole.files[TOKENIZER].decode()), safetensors.torch.load(whole.files[WEIGHTS])
    small = {name.removeprefix("small."): weight for name, weight in weights.items() if name.startswith("small.")}
    files = whole.files | {WEIGHTS: safetensors.torch.save(small), TOKENIZER: pair.own.encode()}
    manifest = replace(whole.manifest, files={name: checksum(content) for name, content in files.items()})
    starter = ModelFolder(root, manifest, files)
    publish(starter, "", root / "starter")
    served = {WEIGHTS: Path(write_encoder(root / "encoder"), WEIGHTS).read_bytes(), TOKENIZER: pair.encoder.encode()}
    digests = {name: checksum(content) for name, content in served.items()}
    for name, small in zip(PRETRAINED_STARTERS, (starter, None), strict=True):
        write_pretrained(whole, small, Encoder("makers/encoder", REVISION, digests), root / name)
        (root / name / "README.md").write_text("The card")
    return root, served


@pytest.fixture
def hub(package):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.revisions, server.requests = dict(package[1]), {REVISION, "main"}, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def export(package, hub, tmp_path):
    def run(name="starter-large", **settings):
        environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        environment |= {"HF_HOME": str(tmp_path / "cache"), "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
        command = [sys.executable, "-c", COMMAND, package[0], "export", name, "--out", tmp_path / "out"]
        return subprocess.run(command, env=environment | settings, cwd=ROOT, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("name", PRETRAINED_STARTERS)
def test_the_package_was_built_for_its_starter(name):
    """If this fails, run the recipe for it."""
    folder, starter = STARTER.with_name(name), read_manifest(STARTER).files
    files = read_manifest(folder).files
    assert json.loads((folder / "sources.json").read_text())["starter"] in (starter[WEIGHTS], None)
    assert files[TRAINED_CHATS] == starter[TRAINED_CHATS]
    graphs = {name: digest for name, digest in files.items() if name.endswith(".onnx")}
    assert graphs == {file.name: checksum(file.read_bytes()) for file in folder.glob("*.onnx")}


@pytest.mark.parametrize("name", PRETRAINED_STARTERS)
def test_the_encoder_is_downloaded_once_and_gives_the_whole_model_without_torch(
    export, hub, frozen_model, tmp_path, name
):
    assert (done := export(name)).returncode == 0, done.stderr
    assert ModelFolder.read(tmp_path / "out").files == ModelFolder.read(frozen_model).files
    assert set(hub.requests) == {REVISION}
    hub.requests.clear()
    assert export(name).returncode == 0 and not hub.requests
    # A cached file that was cut short is fetched again.
    next((tmp_path / "cache").glob(f"**/snapshots/*/{WEIGHTS}")).write_bytes(hub.files[WEIGHTS][:100])
    assert export(name).returncode == 0 and hub.requests


@pytest.mark.parametrize("revision", [REVISION, "main"])
def test_a_hub_that_has_only_one_of_the_two_revisions_will_do(export, hub, revision):
    hub.revisions = {revision}
    assert (done := export()).returncode == 0, done.stderr
    assert hub.requests[0] == REVISION


def test_offline_the_error_says_how_to_fetch_it_beforehand(export):
    done = export(HF_HUB_OFFLINE="1")
    assert done.returncode == 2 and "matcher export starter-large --out FOLDER" in " ".join(done.stderr.split())


def test_other_weights_are_refused(export, hub, tmp_path):
    hub.files[WEIGHTS] = hub.files[WEIGHTS][:-1] + b"x"
    done = export()
    assert done.returncode == 2 and "checksum" in done.stderr and not (tmp_path / "out").exists()
