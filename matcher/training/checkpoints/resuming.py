"""When a run may go on from a checkpoint, and when it may take a checkpoint's place."""

import logging
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from matcher.data.conversations import digest
from matcher.data.records import Record
from matcher.runtime.errors import InputError, ModelError
from matcher.runtime.folder import ModelFolder, read_manifest
from matcher.runtime.text.chats import Chat
from matcher.training.checkpoints.checkpoint import Checkpoint, read_progress
from matcher.training.initialization.initial_model import StartOptions
from matcher.training.options import Settings

logger = logging.getLogger(__name__)

_BUDGET = ("minutes", "epochs", "patience")  # a run that goes on may be given more


def check_replaceable(path: Path, out: Path) -> None:
    """Raises `InputError` if a new run would destroy work that is nowhere but in this checkpoint."""
    if path.exists() and not _is_published(path, out):
        raise InputError(
            f"{path} holds a run that was not finished; add --resume to go on with it, or --force to start again"
        )


def set_aside(path: Path) -> None:
    """A finished run may still be trained further, so its checkpoint outlasts the next run."""
    if path.exists():
        aside = path.replace(path.with_name(f"{path.name}.previous"))
        logger.info("the last run's checkpoint is now %s", aside)


def how_to_resume(path: Path, is_own: bool) -> str:
    """`is_own` says whether a checkpoint there can only be this run's."""
    with suppress(ModelError):
        if is_own:
            step = read_progress(path).step
            return f"interrupted; to go on from step {step:,}, run the same command with --resume"
    return "interrupted before the first checkpoint, so there is nothing to resume"


def lasting_options(options: StartOptions, settings: Settings, init: ModelFolder | None, out: Path) -> dict[str, Any]:
    """The options that must stay the same for the whole of a run. Files may move, so their folders do not count."""
    sources = {name: Path(value).name for name, value in {"init": options.init, **options.named}.items() if value}
    if init and options.init and init.path != out:  # a finished run has replaced the model in `out`
        sources["init"] += f" (fingerprint {init.manifest.fingerprint})"
    if options.encoder and not options.tune_encoder:
        del sources["encoder"]  # the checkpoint has a digest of it
    how = {name: value for name, value in asdict(settings).items() if name not in _BUDGET}
    return {**options.shape, **sources, "tune_encoder": options.tune_encoder, **how}


def check_same_options(checkpoint: Checkpoint, options: dict[str, Any]) -> None:
    """A checkpoint of format 1 or 2 does not say what its options were."""
    if checkpoint.options is None:
        return
    for name in checkpoint.options | options:
        before, now = checkpoint.options.get(name), options.get(name)
        if before != now:
            raise InputError(
                f"the checkpoint was made {_described(name, before)}, and this run is {_described(name, now)}; "
                "give the same options as before, or --force in place of --resume to start again"
            )


def key_until_format_2(record: Record) -> int:
    """How such a checkpoint told conversations apart. Its run must go on with the split that it began with."""
    return digest(record if isinstance(record, Chat) else Chat(record.turns[:2]))


def _described(name: str, value: object) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is None or value is False:
        return f"without {flag}"
    return f"with {flag}" if value is True else f"with {flag} {value}"


def _is_published(path: Path, out: Path) -> bool:
    try:
        if (progress := read_progress(path)).is_published:
            return True
        facts = read_manifest(out).training  # formats 1 and 2 have no mark
    except ModelError:
        return False
    return (facts.get("steps"), facts.get("seconds")) == (progress.step, round(progress.seconds, 1))
