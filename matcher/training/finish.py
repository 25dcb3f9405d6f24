"""From the best weights to a model folder: blending, calibration, export and the card."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

from matcher.data.sampling import right_replies
from matcher.evaluation.metrics import METRICS
from matcher.export.folders import build_folder
from matcher.export.publishing import publish
from matcher.export.weights import round_to_stored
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
from matcher.training.frozen_start import with_encoder
from matcher.training.preparation import Run
from matcher.training.split import Split
from matcher.training.validation import fit_calibration, judge, part_scores

logger = logging.getLogger(__name__)

_POOL_CHATS, _POOL_TURNS = 3000, 1000


def finish(network: Network, run: Run, out: Path) -> dict[str, float]:
    """Returns the validation metrics."""
    split, valid, checkpoint = run.split, run.validation, run.checkpoint
    parts = part_scores(network, valid)
    result = judge(parts, valid)
    network.set_blend(result.blend)
    scores = parts @ result.blend if len(network.part_names) > 1 else parts[:, 0]
    samples = [Job(group.turns[-network.config.max_turns :], group.candidates[:10]) for group in split.groups[:8]]
    calibration = fit_calibration(scores[~valid.echoes], valid.labels[~valid.echoes])
    folder = build_folder(
        round_to_stored(with_encoder(network)),
        checkpoint.tokenizer,
        checkpoint.trained_chats,
        calibration,
        samples=samples,
    )
    metrics = dict(zip(METRICS, result.metrics, strict=True))
    facts = {
        "data": split.source.names,
        "chats": len(split.trained_on),
        "replies": split.replies,
        "share_cut": run.corpus.share_cut,
        "steps": checkpoint.progress.step,
        "seconds": round(checkpoint.progress.seconds, 1),
        "settings": asdict(run.settings) | run.started_from,
        "groups": len(valid),
        "validation": metrics,
    }
    manifest = replace(folder.manifest, training=facts, pool_calibration=_pool_calibration(folder, split))
    publish(replace(folder, manifest=manifest), model_card(manifest), out)
    return metrics


def _pool_calibration(folder: ModelFolder, split: Split) -> dict[str, float] | None:
    """What `matcher pool calibrate` finds for a pool of training chats. Pools use it until they have their own."""
    logger.info("calibrating for pools")
    chats = list(islice((record for record in split.training_records() if isinstance(record, Chat)), 10 * _POOL_CHATS))
    # The papers' models and transformers are slow on text that they have not seen, so they get a smaller trial.
    share = 1 if folder.manifest.vector_size and not folder.manifest.has_transformer else 8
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
