"""The recipe's steps, in order, and the record by which a second run skips those that are done."""

import json
import logging
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch

from matcher.runtime.errors import InputError
from matcher.runtime.folder import CARD, PRETRAINED_STARTERS, STARTER
from matcher.runtime.outputs import open_output
from matcher.training.hardware.allocator import keep_freed_memory
from matcher.training.hardware.processes import join_processes
from matcher.training.reader.run import train_reader
from matcher.training.recipe.frozen import make_large, make_multilingual
from matcher.training.recipe.plan import Plan
from matcher.training.recipe.starter import make_starter
from matcher.training.tagger.run import train_tagger

logger = logging.getLogger(__name__)

_READER_POOLS, _TAGGER_EPOCHS = 2200, 75
_MADE = re.compile(r"(?<=## How it was made\n\n).*")  # the section's first line


class Step(NamedTuple):
    make: Callable[[Plan, Path], None]
    folder: str  # within the package's `runtime`


def make_reader(plan: Plan, out: Path) -> None:
    models = tuple(str(plan.model(name)) for name in ("starter", *PRETRAINED_STARTERS))
    with join_processes(plan.device) as processes:
        device, pools = str(processes.device), plan.scaled(_READER_POOLS, least=3)
    train_reader(
        plan.data.faqs,
        plan.written / "reader",
        out,
        models,
        plan.word_teacher,
        pools=pools,
        device=device,
        seed=plan.seed,
    )


def make_tagger(plan: Plan, out: Path) -> None:
    corpora, epochs = [*plan.data.chats.values(), plan.data.new_subject], plan.scaled(_TAGGER_EPOCHS)
    work = plan.work / "tagger"
    train_tagger(
        corpora, plan.data.details, plan.written, work, out, epochs=epochs, seed=plan.seed, without=plan.without
    )


STEPS = {
    "starter": Step(make_starter, "starter"),
    "starter-large": Step(make_large, "starter-large"),
    "starter-multilingual": Step(make_multilingual, "starter-multilingual"),
    "reader": Step(make_reader, "pool/faq/reader"),
    "tagger": Step(make_tagger, "masking/weights"),
}


def run_recipe(plan: Plan, names: list[str]) -> None:
    """Make the named models. Raises `InputError` for missing data, or for a work folder of another run."""
    for name in names:
        if name not in STEPS:
            raise InputError(f"the recipe makes no {name!r}; choose from {', '.join(STEPS)}")
    plan.data.check()
    _claim_work_folder(plan)
    keep_freed_memory()
    for name in filter(names.__contains__, STEPS):
        done, spent = plan.work / f"{name}.done", plan.work / f"{name}.seconds"
        if done.exists():
            logger.info("%s is done; delete %s* to make it again", name, plan.work / name)
            continue
        logger.info("making %s", name)
        started = time.monotonic() - (float(spent.read_text()) if spent.exists() else 0)
        try:
            STEPS[name].make(plan, plan.out / STEPS[name].folder)
        finally:
            spent.write_text(str(time.monotonic() - started))
        _write_card(plan, name, time.monotonic() - started)
        done.touch()


def _claim_work_folder(plan: Plan) -> None:
    """Its checkpoints hold only for the settings that made them."""
    path = plan.work / "settings.json"
    settings = {"seed": plan.seed, "scale": plan.scale, "without": plan.without, "out": str(plan.out.resolve())}
    if path.exists() and json.loads(path.read_bytes()) != settings:
        raise InputError(f"{plan.work} holds a run with {path.read_text()}; repeat those, or choose another --work")
    with open_output(path) as file:
        file.write(json.dumps(settings).encode())


def _write_card(plan: Plan, name: str, seconds: float) -> None:
    """The package's card for the model, with this run's command, seed and time."""
    options = {
        "only": name,
        "seed": plan.seed,
        "scale": plan.scale if plan.scale != 1 else None,
        "without": plan.without,
    }
    command = " ".join(f"--{option} {value}" for option, value in options.items() if value is not None)
    threads = torch.get_num_threads()
    made = (
        f"`python -m matcher.training.recipe DATA {command}` made these weights, "
        f"in {seconds / 60:.0f} minutes with {threads} CPU thread{'s' * (threads > 1)}."
    )
    card = (STARTER.parent / STEPS[name].folder / CARD).read_text(encoding="utf-8")
    (plan.out / STEPS[name].folder / CARD).write_text(_MADE.sub(made, card, count=1), encoding="utf-8")
