"""`train`: chat logs in, a model folder out."""

import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from matcher.data.exports import Layout
from matcher.data.sources import Data, Source
from matcher.evaluation.progress import progress_bar
from matcher.export.publishing import check_destination
from matcher.runtime.errors import InputError
from matcher.runtime.threads.workers import usable_cpus
from matcher.training import start as starts
from matcher.training.allocator import keep_freed_memory
from matcher.training.checkpoint import Checkpoint, checkpoint_path, load_checkpoint
from matcher.training.corpus import training_corpus, validation_corpus
from matcher.training.finish import finish
from matcher.training.processes import join_processes
from matcher.training.settings import Settings
from matcher.training.split import split_data
from matcher.training.trainer import Trainer

logger = logging.getLogger(__name__)

# From a file with fewer replies than this, the hybrid learns the users' turns too.
_SMALL_DATA = 30_000


@dataclass(frozen=True)
class TrainingResult:
    """`metrics` are of the validation data. Under `torchrun`, only the first process has them."""

    path: Path
    metrics: dict[str, float]
    steps: int
    seconds: float


def train(
    data: Data,
    out: str | os.PathLike[str],
    *,
    valid: Data | None = None,
    arch: str | None = None,
    ablation: str | None = None,
    encoder: str | None = None,
    init: str | os.PathLike[str] | None = None,
    embeddings: str | os.PathLike[str] | None = None,
    max_turns: int | None = None,
    max_tokens: int | None = None,
    vocabulary_size: int | None = None,
    embedding_size: int | None = None,
    hidden_size: int | None = None,
    match_size: int | None = None,
    maps: int | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    patience: int = 4,
    seed: int = 0,
    resume: bool = False,
    loss: str = "listwise",
    negatives: str = "sampled",
    batch_size: int | None = None,
    learning_rate: float = 3e-3,
    dropout: float | None = None,
    device: str = "auto",
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    date_order: str | None = None,
    progress: bool = True,
) -> TrainingResult:
    """Train on files or on chats in memory, and export the best weights to `out`. The options are `matcher train`'s."""
    out, layout = Path(out), Layout(columns or {}, roles or {}, date_order)
    given = {
        "arch": arch,
        "ablation": ablation,
        "max_turns": max_turns,
        "max_tokens": max_tokens,
        "vocabulary_size": vocabulary_size,
        "embedding_size": embedding_size,
        "hidden_size": hidden_size,
        "match_size": match_size,
        "maps": maps,
    }
    shape = {name: value for name, value in given.items() if value is not None}
    origins = {"encoder": encoder, "init": init, "embeddings": embeddings}
    if len(chosen := [name for name, value in origins.items() if value]) > 1:
        raise InputError(f"--{chosen[0]} and --{chosen[1]} both say where the weights start; choose one")
    if encoder and arch not in (None, "hybrid"):
        raise InputError(f"--encoder is for the hybrid architecture, not for {arch}; drop one of the two")
    settings = Settings(
        loss, negatives, batch_size, learning_rate, dropout, patience, seed, minutes, epochs, bool(init or embeddings)
    )
    config = None if init or resume else starts.configure(shape)
    check_destination(out)
    path = checkpoint_path(out)

    keep_freed_memory()
    torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
    with join_processes(device) as processes:
        source = Source(data, layout)
        split = split_data(source, None if valid is None else Source(valid, layout), seed)
        dropout = (0.2 if split.replies < _SMALL_DATA else 0.05) if dropout is None else dropout
        torch.manual_seed(seed)
        resumed = load_checkpoint(path) if resume and path.exists() else None
        if resumed:
            if resumed.data != split.signature():
                raise InputError(f"{path} was made from other data or another seed; train without --resume")
            start = starts.from_checkpoint(resumed, shape, dropout)
            logger.info("resuming from step %d, after %.0f s", resumed.progress.step, resumed.progress.seconds)
        elif init:
            start = starts.from_folder(os.fspath(init), shape, dropout)
        elif encoder:
            start = starts.from_encoder(config or starts.configure(shape), encoder, dropout)
        else:
            start = starts.from_scratch(config or starts.configure(shape), split.sample, dropout)
        if resume and not resumed:
            logger.warning("there is no checkpoint at %s, so training starts from the beginning", path)

        config, tokenizer = start.network.config, start.tokenizer
        settings = settings.settled(config, dropout)
        parts = [
            (split.training_records(part), size < _SMALL_DATA and config.arch == "hybrid")
            for part, size in zip(source.parts(), split.sizes, strict=True)
        ]
        corpus = training_corpus(parts, tokenizer, config.max_turns)
        if negatives == "given" and corpus.labels.all():
            raise InputError("--negatives given needs labelled wrong replies, and the data has none")
        validation = validation_corpus(split.groups, tokenizer, config.max_turns)
        logger.info(
            "%s on %s: %d chats, %d replies, %d validation groups; %.1f%% of messages are cut to %d tokens",
            *(config.arch, processes.device, len(split.trained_on), split.replies, len(validation)),
            *(100 * corpus.share_cut, config.max_tokens),
        )
        start.adapt(corpus, os.fspath(embeddings) if embeddings else None, seed)
        chats = np.union1d(np.frombuffer(start.trained_chats, "<u8"), np.fromiter(split.trained_on, "<u8"))
        run = resumed or Checkpoint(config, tokenizer.definition, split.signature(), chats.astype("<u8").tobytes())
        with progress_bar("training", progress and processes.leads) as bar:
            best = Trainer(start.network, corpus, validation, settings, processes, run, path).run(bar)

    metrics: dict[str, float] = {}
    if processes.leads:
        logger.info("exporting to %s", out)
        facts = {
            "data": source.names,
            "chats": len(split.trained_on),
            "replies": split.replies,
            "share_cut": corpus.share_cut,
            "steps": run.progress.step,
            "seconds": round(run.progress.seconds, 1),
            "settings": asdict(settings) | {name: Path(value).name for name, value in origins.items() if value},
        }
        metrics = finish(best, run, split, validation, facts, out)
    return TrainingResult(out, metrics, run.progress.step, run.progress.seconds)
