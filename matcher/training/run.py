"""`train`: chat logs in, a model folder out."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch

from matcher.data.layout import Layout
from matcher.data.sources import Data
from matcher.evaluation.progress import progress_bar
from matcher.export.publishing import check_destination
from matcher.runtime.errors import InputError
from matcher.runtime.threads.workers import usable_cpus
from matcher.training.checkpoints.checkpoint import checkpoint_path, load_checkpoint, mark_published
from matcher.training.checkpoints.resuming import check_replaceable, how_to_resume, set_aside
from matcher.training.dataset.sources import TrainingSource, ValidationSource
from matcher.training.hardware.allocator import keep_freed_memory
from matcher.training.hardware.processes import join_processes
from matcher.training.initialization.initial_model import StartOptions
from matcher.training.loop.trainer import Trainer
from matcher.training.options import Settings
from matcher.training.output.model_folder import finish
from matcher.training.preparation import prepare

logger = logging.getLogger(__name__)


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
    tune_encoder: bool = False,
    init: str | os.PathLike[str] | None = None,
    embeddings: str | os.PathLike[str] | None = None,
    teacher: str | None = None,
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
    force: bool = False,
    loss: str = "listwise",
    negatives: str = "sampled",
    batch_size: int | None = None,
    learning_rate: float = 3e-3,
    dropout: float | None = None,
    balance: bool = False,
    device: str = "auto",
    columns: Mapping[str, str] | None = None,
    roles: Mapping[str, str] | None = None,
    date_order: str | None = None,
    encoding: str | None = None,
    skip_bad_rows: bool = False,
    progress: bool = True,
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
        tune_encoder: Tune the whole transformer instead, in place of the token GRU. This wants a GPU.
        init: A model folder to go on from, "starter", "starter-large", or "none" to start from scratch. By default the
            starter is used if it knows the data's words, and no option names another start or a layer's size.
        embeddings: What the embeddings start from: "word2vec", a file of word vectors, or an encoder's name.
        teacher: A sentence encoder whose vectors the small encoder learns: a Hugging Face name or a folder.
        max_turns: The turns that the model reads.
        max_tokens: The tokens that it reads of one message.
        vocabulary_size: The most tokens in the learned vocabulary.
        embedding_size: The width of a token's embedding.
        hidden_size: The width of the token GRU.
        match_size: The width of the GRU over the turns' matches, in SMN and DUA.
        maps: The convolution maps of SMN and DUA.
        minutes: Stop after this much training and validation. Reading, encoding and the export come on top.
        epochs: Stop after this many passes over the data.
        patience: Stop after this many validations in a row without a gain.
        seed: Decides the held-out chats, the first weights and the order of the batches.
        resume: Go on from the checkpoint, if there is one. It needs the same data and options, but for the budget.
        force: Start again, even if that replaces the checkpoint of a run that was not finished.
        loss: "listwise", or the papers' "cross-entropy".
        negatives: Wrong replies are "sampled" afresh, or "given" by the data's labels.
        batch_size: Examples in a step. The default depends on the architecture.
        learning_rate: The peak rate.
        dropout: The default depends on the data's size.
        balance: Pass over small files up to three times in an epoch, so that a large one does not take most steps.
        device: "auto", "cpu", "cuda" or "cuda:N".
        columns: A table's columns by their kind, such as `{"speaker": "From"}`.
        roles: Who each speaker is, such as `{"Support": "assistant"}`.
        date_order: "dmy" or "mdy", for dates such as 01/02/2024.
        encoding: The text files' encoding, if it is not UTF-8.
        skip_bad_rows: Count and name the rows that cannot be read, and go on without them.
        progress: Show a bar on a terminal.

    Returns:
        The folder's path, the validation metrics, and the steps and seconds that training took.

    Raises:
        InputError: An option or the data cannot be used, or `out` cannot be written.
        ModelError: A model or checkpoint to start from is missing or damaged, or the export differs from PyTorch.
        DeviceError: PyTorch cannot use the device.
    """
    out, layout = Path(out), Layout(columns or {}, roles or {}, date_order, encoding, skip_bad_rows)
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
    options = StartOptions(
        shape,
        os.fspath(init) if init else None,
        encoder,
        os.fspath(embeddings) if embeddings else None,
        teacher,
        tune_encoder,
    )
    settings = Settings(loss, negatives, batch_size, learning_rate, dropout, patience, seed, minutes, epochs, balance)
    if "init" not in options.named and not resume:
        options.config()  # refuses a bad shape before the data is read
    check_destination(out)
    path = checkpoint_path(out)
    if resume and force:
        raise InputError("--resume goes on from the checkpoint, and --force replaces it; choose one")
    if not resume and not force:
        check_replaceable(path, out)
    source = TrainingSource(data, layout)
    sources = source, None if valid is None else ValidationSource(valid, source)
    earlier = path.stat().st_mtime_ns if path.exists() and not resume else None
    try:
        return _train(sources, out, options, settings, resume, device, progress)
    except KeyboardInterrupt:
        logger.warning(how_to_resume(path, is_own=path.exists() and path.stat().st_mtime_ns != earlier))
        raise


def _train(
    sources: tuple[TrainingSource, ValidationSource | None],
    out: Path,
    options: StartOptions,
    settings: Settings,
    resume: bool,
    device: str,
    progress: bool,
) -> TrainingResult:
    path = checkpoint_path(out)
    keep_freed_memory()
    torch.set_num_threads(min(torch.get_num_threads(), usable_cpus()))
    with join_processes(device) as processes, progress_bar("training", progress and processes.is_main) as bar:
        resumed = load_checkpoint(path) if resume and path.exists() else None
        if resume and not resumed:
            logger.warning("there is no checkpoint at %s, so training starts from the beginning", path)
        run = prepare(*sources, options, settings, resumed, path, processes.device, bar)
        if not resume and processes.is_main:
            set_aside(path)
        best = Trainer(run, processes, path).run(bar)

    state, metrics = run.checkpoint.progress, {}
    if processes.is_main:
        logger.info("exporting to %s", out)
        metrics = finish(best, run, out)
        if path.exists():
            mark_published(path)
    return TrainingResult(out, metrics, state.step, state.seconds)
