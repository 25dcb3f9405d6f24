"""Builds the package's `starter-large`: the starter, MiniLM, and frozen layers that were trained on MiniLM's vectors.

    python -m matcher.training.starter_large [--layers MODEL] [--valid FILE]...

Run it whenever the starter or the graphs change. What is not given stays as it is in the package.
"""

import json
import logging
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import safetensors.torch
import torch
import typer

from matcher.data.records import Group
from matcher.data.sources import Source
from matcher.evaluation.metrics import METRICS
from matcher.export.folders import build_folder
from matcher.export.weights import load_network, round_to_stored
from matcher.models.frozen_hybrid import FrozenHybrid
from matcher.runtime import starter_large as parts
from matcher.runtime.folder import (
    STARTER,
    STARTER_LARGE,
    TOKENIZER,
    TRAINED_CHATS,
    WEIGHTS,
    ModelFolder,
    read_manifest,
)
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.corpus import validation_corpus
from matcher.training.encoders.frozen import FrozenEncoder, encode_messages, with_encoder
from matcher.training.loop.validation import fit_calibration, part_scores, validate

# Chosen on a new subject. One that is fitted to the training corpora trusts the frozen layers too much.
_BLEND = [0.5, 0.65, 0.5, 0.4, 0.4]
ENCODER = {
    "repository": "sentence-transformers/all-MiniLM-L6-v2",
    "revision": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "files": {
        parts.ENCODER_WEIGHTS: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        parts.ENCODER_TOKENIZER: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    },
}


def write_package(folder: ModelFolder, starter: ModelFolder, encoder: dict[str, Any], out: Path) -> None:
    """Write a model folder, less what `matcher.runtime.starter_large` can get from the starter and the encoder."""
    weights = safetensors.torch.load(folder.files[WEIGHTS])
    own = {name: weight for name, weight in weights.items() if name.startswith(("layers.", "small.blend"))}
    sources = encoder | {
        "starter": starter.manifest.files[WEIGHTS],
        "encoder_max_tokens": json.loads(folder.files[TOKENIZER])["encoder_max_tokens"],
        "header": parts.read_header(folder.files[WEIGHTS]),
    }
    files = {name: content for name, content in folder.files.items() if name not in (WEIGHTS, TOKENIZER, TRAINED_CHATS)}
    files |= {parts.LAYERS: safetensors.torch.save(own), parts.SOURCES: (json.dumps(sources, indent=1) + "\n").encode()}
    out.mkdir(exist_ok=True)
    for graph in out.glob("*.onnx"):
        graph.unlink()
    folder.manifest.write(out)
    for name, content in files.items():
        (out / name).write_bytes(content)


def build(
    layers: Annotated[Path | None, typer.Option(help="A model trained with --encoder MiniLM")] = None,
    valid: Annotated[list[Path] | None, typer.Option(help="Groups to fit the calibration on")] = None,
    vectors: Annotated[Path | None, typer.Option(help="A file that keeps their vectors between runs")] = None,
) -> None:
    if layers and not valid:
        raise typer.BadParameter("new layers need a new calibration; give --valid")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("matcher").setLevel(logging.INFO)
    starter, old = ModelFolder.read(STARTER), read_manifest(layers or STARTER_LARGE)
    frozen = FrozenEncoder.load(str(ENCODER["repository"]), starter.manifest.max_tokens)
    frozen = replace(frozen, tokenizer=parts.fetch(ENCODER, parts.ENCODER_TOKENIZER).decode())
    trained = safetensors.torch.load_file(layers / WEIGHTS if layers else STARTER_LARGE / parts.LAYERS)
    calibration, facts = old.calibration, old.training
    with tempfile.TemporaryDirectory() as scratch:
        small = load_network(starter), starter.files[TOKENIZER].decode()
        network, tokenizer = frozen.join(*small, vectors or Path(scratch, "vectors"), dropout=0)
        network.layers.load_state_dict({name: trained[f"layers.{name}"] for name in network.layers.state_dict()})
        network.set_blend(_BLEND)
        if valid:
            calibration, metrics = _fit(network, tokenizer, Source(valid))
            facts = facts | {"validation": metrics}
    exported = round_to_stored(with_encoder(network))
    folder = build_folder(exported, tokenizer.definition, starter.files[TRAINED_CHATS], calibration)
    manifest = replace(folder.manifest, training=facts, pool_calibration=starter.manifest.pool_calibration)
    write_package(replace(folder, manifest=manifest), starter, ENCODER, STARTER_LARGE)
    print(ModelFolder.named(Path("starter-large")).manifest.fingerprint, facts["validation"])


def _fit(network: FrozenHybrid, tokenizer: TextTokenizer, valid: Source) -> tuple[list[float], dict[str, float]]:
    """The calibration and the metrics."""
    corpus = validation_corpus(valid.read(Group), tokenizer, network.config.max_turns)
    encode_messages(network, [corpus], False, torch.device("cpu"), lambda *progress: None)
    scores = part_scores(network, corpus) @ _BLEND
    metrics = validate(scores[:, None], corpus).metrics
    return list(fit_calibration(scores, corpus.labels)), dict(zip(METRICS, metrics, strict=True))


if __name__ == "__main__":
    typer.run(build)
