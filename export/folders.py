"""Writing the files of a model folder."""

import copy
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from matcher.models.network import Network
from matcher.models.sparse import sparse_form
from matcher.runtime.folder import (
    TOKENIZER,
    TRAINED_CHATS,
    WEIGHTS,
    Manifest,
    ModelFolder,
    checksum,
    gpu_lengths,
    graph_files,
)
from matcher.runtime.graphs.facts import FACTS_KEY, scoring_facts
from matcher.runtime.graphs.jobs import Job

from .footprints import store_footprint, tile_footprint
from .gpu_stages import Widths, gpu_stages, memory_graphs, store_graph, store_inputs
from .parity import check_folder
from .sparse_stages import sparse_stages
from .stages import split_stages
from .tracing import trace
from .weights import StoredWeights, serialize

logger = logging.getLogger(__name__)


def build_folder(
    network: Network,
    tokenizer: str,
    trained_chats: bytes,
    calibration: Sequence[float],
    precision: str = "fp32",
    samples: Sequence[Job] = (),
    variant: str = "",
) -> ModelFolder:
    """A folder's content, in memory and checked against PyTorch. The weights must already be rounded for storage."""
    config = network.config
    files = {WEIGHTS: serialize(network), TOKENIZER: tokenizer.encode(), TRAINED_CHATS: trained_chats}
    traced = copy.deepcopy(network).half() if precision == "fp16" else network
    widths, weights = Widths.of(traced), StoredWeights(files[WEIGHTS])
    stages = {stage.name: stage for stage in (*split_stages(traced), *gpu_stages(traced, widths))}
    graphs = {name: trace(traced, stage, weights.link) for name, stage in stages.items()}
    form = sparse_form(traced)
    if form:
        graphs |= {stage.name: trace(traced, stage, weights.link) for stage in sparse_stages(form)}

    graphs |= memory_graphs(graphs[f"encode-{network.length}"], stages[f"tile-{network.length}"].inputs)
    gpu_inputs = {name: stages[name].inputs for name in (f"encode-{network.length}", "score")}
    gpu_bytes = {}
    for length in gpu_lengths(network.buckets()):
        store, tile = f"store-{length}", f"tile-{length}"
        graphs[store] = store_graph(graphs[f"encode-{length}"], widths, length)
        gpu_inputs |= {store: store_inputs(widths, length), tile: stages[tile].inputs}
        gpu_bytes[store] = store_footprint(traced, graphs[store], widths, length)
        gpu_bytes[tile] = tile_footprint(traced, graphs[tile], widths, stages[tile])

    manifest = Manifest(
        architecture=config.arch,
        max_turns=config.max_turns,
        max_tokens=config.max_tokens,
        lengths=list(network.buckets()),
        margin=network.margin,
        fuses=network.fuses,
        vector_size=network.vector_size,
        vector_weight=network.vector_weight,
        precision=precision,
        calibration=list(calibration),
        network=asdict(config),
        gpu_inputs=gpu_inputs,
        gpu_bytes=gpu_bytes,
        reply_piece=network.reply_piece,
        sparse=form is not None,
        meanings=network.has_sentence_embeddings,
        variant=variant,
        files={},
    )
    graphs["context"].metadata_props.add(key=FACTS_KEY, value=json.dumps(scoring_facts(manifest)))
    files |= {name: graphs[name.removesuffix(".onnx")].SerializeToString() for name in graph_files(manifest)}
    manifest = replace(manifest, files={name: checksum(content) for name, content in files.items()})
    folder = ModelFolder(Path(), manifest, files)
    logger.info("the graphs differ from PyTorch by at most %.1e", check_folder(network, folder, samples))
    return folder
