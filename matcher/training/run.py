"""`train`: chat logs in, a model folder out."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import torch

from matcher.data.sources import Data
from matcher.evaluation.progress import progress_bar
from matcher.runtime.outputs import check_model_output, check_work_file
from matcher.runtime.threads.workers import usable_cpus
from matcher.training.checkpoints.checkpoint import checkpoint_path, mark_published
from matcher.training.checkpoints.resuming import check_replaceable, hint_on_interrupt, set_aside
from matcher.training.dataset.sources import TrainingSource, ValidationSource
from matcher.training.hardware.allocator import keep_freed_memory
from matcher.training.hardware.processes import join_processes
from matcher.training.loop.trainer import Trainer
from matcher.training.options import TrainingKeywords, TrainingOptions
from matcher.training.output.model_folder import publish_best
from matcher.training.preparation import prepare

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingResult:
    """What `train` returns.

    Attributes:
        path: The model folder.
        metrics: The metrics on the validation data. Under `torchrun`, only the first process has them.
        steps: The optimizer steps, including those before a resume.
        seconds: The time spent on those steps and on validation.
    """

    path: Path
    metrics: dict[str, float]
    steps: int
    seconds: float


def train(
    data: Data, out: str | os.PathLike[str], *, valid: Data | None = None, **options: Unpack[TrainingKeywords]
) -> TrainingResult:
    """Train a model, and export its best weights, or the model that it started from if those are worse.

    Args:
        data: A file, a list of files, or records in memory: chats, groups, or canned replies with example questions.
        out: The model folder to write. The checkpoint is written beside it.
        valid: Validation data, given like `data`. By default, up to a tenth of the chats are held out.
        arch: "hybrid" (the default), "smn-last", "smn-static", "smn-dynamic" or "dua".
        ablation: A part of the architecture to leave out or replace, such as "only-m1".
        encoder: A pretrained transformer: a Hugging Face name or a folder. It stays frozen and reads each distinct
            message once, and the scores of small layers on its vectors add to the hybrid's.
        tune_encoder: Tune the whole transformer instead, in place of the small encoder. This is slow without a GPU.
        init: A model folder to fine-tune, a starter's name, or "none" to start from scratch. By default the
            starter is used if it knows the data's words, and no option names other weights or a layer's size.
        embeddings: What the embeddings start from: "word2vec", a file of word vectors, or an encoder's name.
        teacher: A sentence encoder whose vectors the small encoder learns: a Hugging Face name or a folder.
        max_turns: The turns that the model reads.
        max_tokens: The tokens that it reads of one message.
        vocabulary_size: The most tokens in the learned vocabulary.
        embedding_size: The width of a token's embedding.
        hidden_size: The width of the token GRU of SMN and DUA, and of the hybrid's hidden layers.
        match_size: The width of the GRU over the turns' matches, in SMN and DUA.
        maps: The convolution maps of SMN and DUA.
        minutes: Stop after this much training and validation. Reading, encoding and the export come on top.
        epochs: Stop after this many passes over the data.
        steps: Stop after this many steps.
        patience: Stop after this many validations in a row without an improvement. The default is 4.
        seed: Decides the held-out chats, the initial weights and the order of the batches. The default is 0.
        resume: Continue from the checkpoint, if there is one. Only the budget and the device may change.
        force: Start again, even if that replaces a model in `out`, or the checkpoint of an unfinished run.
        loss: "listwise" (the default), or the papers' "cross-entropy".
        negatives: Wrong replies are "sampled" (the default), or "given" by the data's labels.
        batch_size: Examples in a step. The default depends on the architecture.
        learning_rate: The peak learning rate. The default is 0.003.
        dropout: The default depends on the data's size.
        balance: Pass over small files up to three times in an epoch, so that a large one does not take most steps.
        device: "auto" (the default), "cpu", "cuda" or "cuda:N".
        columns: A table's columns by their kind, such as `{"speaker": "From"}`.
        roles: Who each speaker is, such as `{"Support": "assistant"}`.
        date_order: "dmy" or "mdy", for dates such as 01/02/2024.
        encoding: The text files' encoding, if it is not UTF-8.
        skip_bad_rows: Count and name the rows that cannot be read, and continue without them.
        progress: Show a progress bar on a terminal. It is on by default.

    Returns:
        The folder's path, the validation metrics, and the steps and seconds that training took.

    Raises:
        InputError: An option is unknown or invalid, the data cannot be used, or `out` cannot be written or holds
            a model.
        ModelError: A model or checkpoint to start from is missing or damaged, or the export differs from PyTorch.
        DeviceError: PyTorch cannot use the device.
    """
    return run_training(data, valid, Path(out), TrainingOptions.from_keywords(options))


def run_training(data: Data, valid: Data | None, out: Path, options: TrainingOptions) -> TrainingResult:
    """`train`, with its options as a record."""
    layout, checkpoint = options.layout, checkpoint_path(out)
    if "init" not in options.weight_sources and not options.resume:
        options.network_config()  # refuses a bad shape before the data is read
    source = TrainingSource(data, layout)
    valid_source = None if valid is None else ValidationSource(valid, source)
    _check_outputs(out, [*source.items, *(valid_source.items if valid_source else ())], options)

    with hint_on_interrupt(checkpoint, options.resume):
        return _fit_and_publish(source, valid_source, out, options)


def _check_outputs(out: Path, data: list[Any], options: TrainingOptions) -> None:
    checkpoint = checkpoint_path(out)
    inputs = [getattr(item, "path", None) for item in data] + list(options.weight_sources.values())
    suffixes = [".checkpoint", ".checkpoint.previous"]
    suffixes += [".vectors"] * options.freezes_encoder + [".teacher"] * bool(options.teacher)
    for suffix in suffixes:
        check_work_file(checkpoint.with_suffix(suffix), inputs)
    may_replace = options.resume or options.force
    if not may_replace:
        check_replaceable(checkpoint, out)
    check_model_output(out, may_replace)


def _fit_and_publish(
    source: TrainingSource, valid: ValidationSource | None, out: Path, options: TrainingOptions
) -> TrainingResult:
    checkpoint = checkpoint_path(out)
    keep_freed_memory()
    torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
    with (
        join_processes(options.device) as processes,
        progress_bar("training", options.progress and processes.is_main) as report,
    ):
        run = prepare(source, valid, options, checkpoint, processes.device, report)
        if not options.resume and processes.is_main:
            set_aside(checkpoint)
        best = Trainer(run, processes, checkpoint).run(report)

    metrics = {}
    if processes.is_main:
        logger.info("exporting to %s", out)
        metrics = publish_best(best, run, out)
        if checkpoint.exists():
            mark_published(checkpoint)
    progress = run.checkpoint.progress
    return TrainingResult(out, metrics, progress.step, progress.seconds)
