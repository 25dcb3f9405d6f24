"""From the best weights to a model folder: blending, calibration, export and the card."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from matcher.data.sampling import right_replies
from matcher.evaluation.ranking import means, metric_table, tfidf_scores
from matcher.export.folders import build_folder
from matcher.export.formats import rebuild
from matcher.export.publishing import publish
from matcher.export.weights import round_to_stored
from matcher.models.network import Network
from matcher.runtime.engine import Engine
from matcher.runtime.errors import InputError
from matcher.runtime.folder import TOKENIZER, TRAINED_CHATS, ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool.calibration import fit_chats
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.termination import cleanup_on_termination
from matcher.runtime.text.chats import Chat
from matcher.runtime.text.tokens import TextTokenizer
from matcher.runtime.threads.workers import usable_cpus
from matcher.training.dataset.split import Split
from matcher.training.dataset.vocabulary import known_share
from matcher.training.encoders.frozen import with_encoder
from matcher.training.initialization.resizing import load_resized
from matcher.training.loop.validation import fit_calibration, part_scores, validate
from matcher.training.output.baselines import measure_folder, training_wins, warn_unless_better_than_tfidf
from matcher.training.output.model_card import model_card
from matcher.training.preparation import PreparedRun

logger = logging.getLogger(__name__)

_POOL_CHATS, _POOL_TURNS = 3000, 1000


def publish_best(network: Network, run: PreparedRun, out: Path, blend: list[float] | None = None) -> dict[str, float]:
    """Publish the trained model or, if that is worse, the one that it started from. Returns its metrics.

    Without a `blend`, one is fitted on the validation data.
    """
    split, progress = run.split, run.checkpoint.progress
    folder, table = _export_trained(network, run, blend)
    kept = None  # the base model's name, if it is published
    if run.base_model:
        base = _resized(run.base_model.folder, run.options.shape)
        table, base_table = measure_folder(folder, split.groups), measure_folder(base, split.groups)
        if not training_wins(table, base_table, run.base_model.name):
            folder, table, kept = _with_gpu_graphs(base), base_table, run.base_model.name
    tfidf = metric_table(split.groups, tfidf_scores(split.groups))
    warn_unless_better_than_tfidf(table, tfidf, split.groups)

    settings = run.options.hyperparameters | {"pretrained_embeddings": run.pretrained_embeddings} | run.started_from
    facts = {
        "data": split.source.names,
        "chats": len(split.trained_on),
        "replies": split.replies,
        "known_words": known_share(TextTokenizer(folder.files[TOKENIZER].decode(), 4), split.sample),
        "share_cut": run.corpus.share_cut,
        "steps": progress.step,
        "seconds": round(progress.seconds, 1),
        "settings": settings,
        "groups": len(run.validation),
        "validation": means(table),
        "tfidf": means(tfidf),
        "kept": kept,
    }
    pool_calibration = folder.manifest.pool_calibration if kept else _pool_calibration(folder, split)
    manifest = replace(folder.manifest, training=facts, pool_calibration=pool_calibration)
    publish(replace(folder, manifest=manifest), model_card(manifest), out)
    return means(table)


def _export_trained(network: Network, run: PreparedRun, blend: list[float] | None) -> tuple[ModelFolder, np.ndarray]:
    """The network as a folder, with its blend and its calibration fitted; and its metrics [groups, METRICS]."""
    valid, checkpoint, groups = run.validation, run.checkpoint, run.split.groups
    parts = part_scores(network, valid)
    result = validate(parts, valid, blend)
    network.set_blend(result.blend)
    scores = parts @ result.blend if len(network.part_names) > 1 else parts[:, 0]
    calibration = fit_calibration(scores[~valid.added], valid.labels[~valid.added])
    samples = [Job(group.turns[-network.config.max_turns :], group.candidates[:10]) for group in groups[:8]]
    stored = round_to_stored(with_encoder(network))
    folder = build_folder(stored, checkpoint.tokenizer, checkpoint.trained_chats, calibration, samples=samples)
    return folder, result.table


def _resized(base: ModelFolder, shape: dict[str, Any]) -> ModelFolder:
    """The base model, with the `max_turns` and `max_tokens` that the run was given."""
    old = base.manifest
    if all(old.network.get(name) == wanted for name, wanted in shape.items()):
        return base
    network, tokenizer = load_resized(base, shape)
    variant = f"{network.config.max_turns}x{network.config.max_tokens}"
    folder = build_folder(network, tokenizer, base.files[TRAINED_CHATS], old.calibration, variant=variant)
    return replace(folder, manifest=replace(folder.manifest, pool_calibration=old.pool_calibration))


def _with_gpu_graphs(folder: ModelFolder) -> ModelFolder:
    """A folder of format 1 or 2 lacks them, and is exported again."""
    return folder if folder.manifest.gpu_bytes else rebuild(folder, folder.manifest.precision)


def _pool_calibration(folder: ModelFolder, split: Split) -> dict[str, float] | None:
    """What `matcher pool calibrate` finds for a pool of training chats. Pools use it until they have their own."""
    logger.info("calibrating for pools")
    all_chats = (record for record in split.training_records() if isinstance(record, Chat))
    chats = list(islice(all_chats, 10 * _POOL_CHATS))
    # The papers' models and transformers are slow on text that they have not seen, so they get a smaller sample.
    divisor = 1 if folder.manifest.vector_size and not folder.manifest.has_transformer else 8
    chats = [Chat(chat.turns) for chat in chats[:: 1 + len(chats) * divisor // _POOL_CHATS]]
    held_out = list(dict.fromkeys((example.turns, example.reply) for example in right_replies(split.groups)))
    with (
        cleanup_on_termination(),  # the scratch pool holds chats
        tempfile.TemporaryDirectory() as scratch,
        Matcher(Engine(folder, Device(), usable_cpus())) as matcher,
        Pool.open(Path(scratch, "pool.db"), matcher) as pool,
        suppress(InputError),  # too few replies recur
    ):
        pool.add_chats(chats)
        return fit_chats(backend_of(pool), held_out, {}, _POOL_TURNS // divisor)
    return None
