"""From the best weights to a model folder: blending, calibration, export and the card."""

import logging
import tempfile
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

from matcher.data.sampling import right_replies
from matcher.evaluation.ranking import means, metric_table, tfidf_scores
from matcher.export.folders import build_folder
from matcher.export.formats import rebuild
from matcher.export.publishing import publish
from matcher.export.weights import round_to_stored
from matcher.models.network import Network
from matcher.runtime.engine import Engine
from matcher.runtime.errors import InputError
from matcher.runtime.folder import TRAINED_CHATS, ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.matcher import Matcher
from matcher.runtime.pool import calibration as pool_calibration
from matcher.runtime.pool.pool import Pool, backend_of
from matcher.runtime.text.chats import Chat
from matcher.runtime.threads.workers import usable_cpus
from matcher.training.card import model_card
from matcher.training.contest import Entrant, enter, training_wins, warn_unless_better_than_tfidf
from matcher.training.frozen_start import with_encoder
from matcher.training.preparation import Origin, Run
from matcher.training.resizing import load_at_shape
from matcher.training.split import Split
from matcher.training.validation import fit_calibration, judge, part_scores

logger = logging.getLogger(__name__)

_POOL_CHATS, _POOL_TURNS = 3000, 1000


def finish(network: Network, run: Run, out: Path) -> dict[str, float]:
    """Publish the trained model or, if that is worse, the one that it started from. Returns its metrics."""
    split, progress = run.split, run.checkpoint.progress
    chosen, kept = _trained(network, run), None
    if run.origin:
        chosen, start = enter(chosen.folder, split.groups), enter(_start_folder(run.origin), split.groups)
        if not training_wins(chosen, start, run.origin.name):
            chosen, kept = start._replace(folder=_renewed(start.folder)), run.origin.name
    tfidf = metric_table(split.groups, tfidf_scores(split.groups))
    warn_unless_better_than_tfidf(chosen.table, tfidf, split.groups)
    facts = {
        "data": split.source.names,
        "chats": len(split.trained_on),
        "replies": split.replies,
        "share_cut": run.corpus.share_cut,
        "steps": progress.step,
        "seconds": round(progress.seconds, 1),
        "settings": asdict(run.settings) | run.started_from,
        "groups": len(run.validation),
        "validation": means(chosen.table),
        "tfidf": means(tfidf),
        "kept": kept,
    }
    folder = chosen.folder
    pool_calibration = folder.manifest.pool_calibration if kept else _pool_calibration(folder, split)
    manifest = replace(folder.manifest, training=facts, pool_calibration=pool_calibration)
    publish(replace(folder, manifest=manifest), model_card(manifest), out)
    return means(chosen.table)


def _trained(network: Network, run: Run) -> Entrant:
    """The network with its blend and its calibration fitted, as a folder."""
    valid, checkpoint, groups = run.validation, run.checkpoint, run.split.groups
    parts = part_scores(network, valid)
    result = judge(parts, valid)
    network.set_blend(result.blend)
    scores = parts @ result.blend if len(network.part_names) > 1 else parts[:, 0]
    samples = [Job(group.turns[-network.config.max_turns :], group.candidates[:10]) for group in groups[:8]]
    calibration = fit_calibration(scores[~valid.echoes], valid.labels[~valid.echoes])
    stored = round_to_stored(with_encoder(network))
    folder = build_folder(stored, checkpoint.tokenizer, checkpoint.trained_chats, calibration, samples=samples)
    return Entrant(folder, result.table)


def _start_folder(origin: Origin) -> ModelFolder:
    """The model that training started from, at the axes that were asked for."""
    old = origin.folder.manifest
    if all(old.network.get(name) == wanted for name, wanted in origin.shape.items()):
        return origin.folder
    network, tokenizer = load_at_shape(origin.folder, origin.shape)
    variant = f"{network.config.max_turns}x{network.config.max_tokens}"
    folder = build_folder(network, tokenizer, origin.folder.files[TRAINED_CHATS], old.calibration, variant=variant)
    return replace(folder, manifest=replace(folder.manifest, pool_calibration=old.pool_calibration))


def _renewed(folder: ModelFolder) -> ModelFolder:
    return folder if folder.manifest.gpu_bytes else rebuild(folder, folder.manifest.precision)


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
        return pool_calibration.calibrate(backend_of(pool), held_out, _POOL_TURNS // share)
    return None
