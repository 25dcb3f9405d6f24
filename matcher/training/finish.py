"""From the best weights to a model folder: blending, calibration, export and the card."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from matcher.data.sampling import right_replies
from matcher.evaluation.metrics import METRICS
from matcher.export.folders import build_folder
from matcher.export.publishing import publish
from matcher.export.weights import round_to_stored
from matcher.models.hybrid import Hybrid
from matcher.models.network import Network
from matcher.runtime.engine import Engine
from matcher.runtime.errors import InputError
from matcher.runtime.folder import ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool import fitting
from matcher.runtime.pool.pool import Pool
from matcher.runtime.text.chats import Chat
from matcher.runtime.threads.workers import usable_cpus
from matcher.training.card import model_card
from matcher.training.checkpoint import Checkpoint
from matcher.training.corpus import Corpus
from matcher.training.split import Split
from matcher.training.validation import fit_calibration, judge, part_scores

logger = logging.getLogger(__name__)

_POOL_CHATS, _POOL_TURNS = 3000, 1000


def finish(
    network: Network, run: Checkpoint, split: Split, valid: Corpus, facts: dict[str, Any], out: Path
) -> dict[str, float]:
    """Returns the validation metrics."""
    parts = part_scores(network, valid)
    result = judge(parts, valid)
    if isinstance(network, Hybrid):
        network.blend.copy_(torch.tensor(result.blend))
    scores = result.scores if isinstance(network, Hybrid) else parts[:, 0]
    samples = [Job(group.turns[-network.config.max_turns :], group.candidates[:10]) for group in split.groups[:8]]
    calibration = fit_calibration(scores, valid.labels)
    folder = build_folder(round_to_stored(network), run.tokenizer, run.trained_chats, calibration, samples=samples)
    metrics = dict(zip(METRICS, result.metrics, strict=True))
    facts = facts | {"groups": len(valid), "validation": metrics}
    manifest = replace(folder.manifest, training=facts, pool_calibration=_pool_calibration(folder, split))
    publish(replace(folder, manifest=manifest), model_card(manifest), out)
    return metrics


def _pool_calibration(folder: ModelFolder, split: Split) -> dict[str, float] | None:
    """What `matcher pool calibrate` finds for a pool of training chats. Pools use it until they have their own."""
    logger.info("calibrating for pools")
    chats = list(islice((record for record in split.training_records() if isinstance(record, Chat)), 10 * _POOL_CHATS))
    # The papers' models and transformers are slow on text that they have not seen, so they get a smaller trial.
    share = 1 if folder.manifest.vector_size and not folder.manifest.network["transformer"] else 8
    chats = [Chat(chat.turns) for chat in chats[:: 1 + len(chats) * share // _POOL_CHATS]]
    held_out = list(dict.fromkeys((example.turns, example.reply) for example in right_replies(split.groups)))
    with (
        tempfile.TemporaryDirectory() as scratch,
        Matcher(Engine(folder, Device(), usable_cpus())) as matcher,
        Pool.open(Path(scratch, "pool.db"), matcher) as pool,
        suppress(InputError),  # too few replies recur
    ):
        pool.add_chats(chats)
        return fitting.calibrate(pool, held_out, _POOL_TURNS // share)
    return None
