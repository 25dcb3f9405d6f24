"""Exporting again from a model folder's weights."""

import copy
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime as ort

from matcher.models.network import Network
from matcher.runtime.errors import InputError
from matcher.runtime.folder import CARD, FP16_VARIANT, TOKENIZER, TRAINED_CHATS, ModelFolder
from matcher.runtime.graphs.jobs import speaker_array
from matcher.runtime.outputs import Kind, check_model_output, check_output, write_outputs
from matcher.runtime.text.tokens import TextTokenizer, pad_ids

from .derived import is_our_graph
from .folders import build_folder
from .parity import TOLERANCE, check, probes, torch_scores
from .precision import try_fp16
from .publishing import publish
from .stages import single_stage
from .tracing import trace
from .weights import load_network

logger = logging.getLogger(__name__)

_GRAPH = Kind("an ONNX graph", lambda path: path.suffix.lower() == ".onnx" or is_our_graph(path))


def export_folder(source: ModelFolder, out: Path, precision: str, force: bool = False) -> None:
    """Write the model to `out` with newly traced graphs. Only with `force` does it replace another model."""
    check_model_output(out, force, source.manifest.weights_fingerprint)
    card = source.path / CARD
    publish(rebuild(source, precision), card.read_text(encoding="utf-8") if card.exists() else "", out)


def rebuild(source: ModelFolder, precision: str) -> ModelFolder:
    """The same model in memory, with newly traced graphs at this precision."""
    network, tokenizer = _load(source, precision)
    old = source.manifest
    variant = old.variant
    if precision != old.precision:
        variant = variant.removesuffix(FP16_VARIANT) + (FP16_VARIANT if precision == "fp16" else "")
    chats = source.files[TRAINED_CHATS]
    folder = build_folder(network, tokenizer.definition, chats, old.calibration, precision, variant=variant)
    return replace(
        folder, manifest=replace(folder.manifest, training=old.training, pool_calibration=old.pool_calibration)
    )


def export_single(source: ModelFolder, out: Path, precision: str) -> None:
    """One graph with its weights inside, for plain ONNX Runtime."""
    check_output(out, [source.path], _GRAPH)
    network, tokenizer = _load(source, precision)
    traced = copy.deepcopy(network).half() if precision == "fp16" else network
    content = trace(traced, single_stage(traced)).SerializeToString()
    options = ort.SessionOptions()
    options.log_severity_level = 3
    session = ort.InferenceSession(content, options, ["CPUExecutionProvider"])
    turns, length = network.config.max_turns, network.length
    for job in probes(network, tokenizer):
        context = pad_ids([tokenizer.ids(turn.text)[0] for turn in job.turns] + [[]] * (turns - len(job.turns)), length)
        replies = pad_ids([tokenizer.ids(text)[0] for text in job.candidates], length)
        speakers = speaker_array([job.turns] * len(replies), turns)
        inputs = {"context": np.repeat(context[None], len(replies), axis=0), "speakers": speakers, "reply": replies}
        (logits,) = session.run(None, inputs)
        check(logits, torch_scores(network, tokenizer, job), precision)
    write_outputs({out: content})


def _load(source: ModelFolder, precision: str) -> tuple[Network, TextTokenizer]:
    if precision not in TOLERANCE:
        raise InputError(f"precision must be {' or '.join(TOLERANCE)}, not {precision!r}")
    network = load_network(source)
    tokenizer = TextTokenizer(source.files[TOKENIZER].decode(), source.manifest.max_tokens)
    if precision == "fp16":
        trial = try_fp16(network, tokenizer, probes(network, tokenizer))
        logger.info("fp16 moves a logit by at most %.2g; values stay %.0f× below overflow", trial.error, trial.headroom)
    return network, tokenizer
