"""When a run may resume from a checkpoint, and when it may replace one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from matcher.data.conversations import digest
from matcher.data.records import Record
from matcher.runtime.errors import InputError, ModelError
from matcher.runtime.folder import ModelFolder, read_manifest
from matcher.runtime.text.chats import Chat
from matcher.training.checkpoints.checkpoint import Checkpoint, load_checkpoint, read_progress
from matcher.training.dataset.split import Split
from matcher.training.options import TrainingOptions

logger = logging.getLogger(__name__)

_BUDGET = ("minutes", "epochs", "steps", "patience")  # a resumed run may change these


def check_replaceable(path: Path, out: Path) -> None:
    """Raises `InputError` if a new run would destroy work that only this checkpoint holds."""
    if path.exists() and not _is_published(path, out):
        raise InputError(
            f"{path} holds a run that was not finished; add --resume to continue it, or --force to start again"
        )


def set_aside(path: Path) -> None:
    """A finished run may still be trained further, so the next run keeps its checkpoint under another name."""
    if path.exists():
        aside = path.replace(path.with_name(f"{path.name}.previous"))
        logger.info("the last run's checkpoint is now %s", aside)


@contextmanager
def hint_on_interrupt(path: Path, resume: bool) -> Iterator[None]:
    """On Ctrl-C, log whether this run has left a checkpoint to resume from."""
    other_runs_time = path.stat().st_mtime_ns if path.exists() and not resume else None
    try:
        yield
    except KeyboardInterrupt:
        hint = "interrupted before the first checkpoint, so there is nothing to resume"
        if path.exists() and path.stat().st_mtime_ns != other_runs_time:
            with suppress(ModelError):
                step = read_progress(path).step
                hint = f"interrupted; to continue from step {step:,}, run the same command with --resume"
        logger.warning(hint)
        raise


def checkpoint_to_resume(path: Path, options: TrainingOptions) -> Checkpoint | None:
    """None if the run starts from the beginning."""
    if not options.resume:
        return None
    if not path.exists():
        logger.warning("there is no checkpoint at %s, so training starts from the beginning", path)
        return None
    return load_checkpoint(path)


def fixed_options(options: TrainingOptions, init: ModelFolder | None, out: Path) -> dict[str, Any]:
    """The options that a resumed run must repeat. Files may move, so only their names count."""
    paths = {"init": options.init, **options.weight_sources}
    sources = {name: Path(path).name for name, path in paths.items() if path}
    if init and options.init and init.path != out:  # a finished run has replaced the model in `out`
        sources["init"] += f" (fingerprint {init.manifest.fingerprint})"
    if options.freezes_encoder:
        del sources["encoder"]  # the checkpoint has a digest of it
    hyperparameters = {name: value for name, value in options.hyperparameters.items() if name not in _BUDGET}
    return {**options.shape, **sources, "tune_encoder": options.tune_encoder, **hyperparameters}


def check_same_options(checkpoint: Checkpoint, options: dict[str, Any]) -> None:
    """Raises `InputError` for an option that has changed. Formats 1 and 2 did not store theirs."""
    if checkpoint.options is None:
        return
    for name in checkpoint.options | options:
        before, now = checkpoint.options.get(name), options.get(name)
        if before != now:
            raise InputError(
                f"the checkpoint was made {_described(name, before)}, and this run is {_described(name, now)}; "
                "give the same options as before, or --force in place of --resume to start again"
            )


def check_same_data(checkpoint: Checkpoint, split: Split, path: Path) -> None:
    """Raises `InputError` unless the checkpoint at `path` was trained on this split."""
    if checkpoint.data != split.signature(with_validation=not checkpoint.is_before_format_3):
        raise InputError(
            f"{path} was made from other data, another --valid or another seed; "
            "give the same as before, or --force in place of --resume to start again"
        )


def key_before_format_3(record: Record) -> int:
    """How such a checkpoint identified conversations. Its run must continue with the split that it began with."""
    return digest(record if isinstance(record, Chat) else Chat(record.turns[:2]))


def _described(name: str, value: object) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is False:
        return f"without {flag}"
    return f"with {flag}" if value is True else f"with {flag} {value}"


def _is_published(path: Path, out: Path) -> bool:
    try:
        progress = read_progress(path)
        if progress.is_published:
            return True
        facts = read_manifest(out).training  # formats 1 and 2 lack `is_published`
    except ModelError:
        return False
    return (facts.get("steps"), facts.get("seconds")) == (progress.step, round(progress.seconds, 1))
