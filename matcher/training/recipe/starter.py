"""The starter: a small hybrid that learns a teacher's vectors, and then which reply follows which conversation."""

from pathlib import Path

import torch

from matcher.evaluation.progress import progress_bar
from matcher.models.hybrid import Hybrid
from matcher.runtime.folder import ModelFolder
from matcher.training.checkpoints.checkpoint import checkpoint_path
from matcher.training.dataset.sources import TrainingSource, ValidationSource
from matcher.training.hardware.processes import join_processes
from matcher.training.loop.trainer import Trainer
from matcher.training.options import TrainingOptions
from matcher.training.output.model_folder import publish_best
from matcher.training.preparation import prepare
from matcher.training.recipe.packaging import write_starter
from matcher.training.recipe.plan import Plan
from matcher.training.recipe.texts import extra_texts

_VOCABULARY_SIZE, _STEPS = 54_000, 10_000
_TABLE_BITS = 5  # of a word vector's mantissas. The rest are noise, which would not compress.
# Of the vector, overlap and sequential scores. A blend that is fitted on familiar subjects gives the penalties too
# little weight for a new one, where the right reply has less of a lead.
_BLEND = [0.7, 0.9, 1.05]


def make_starter(plan: Plan, out: Path) -> None:
    options = TrainingOptions(
        teacher=plan.english.repository,
        vocabulary_size=plan.scaled(_VOCABULARY_SIZE, least=2000),
        steps=plan.scaled(_STEPS),
        dropout=0.1,
        balance=True,
        patience=100,
        seed=plan.seed,
        device=plan.device,
        resume=True,
    )
    source, folder = TrainingSource(plan.write_chats("starter"), options.layout), plan.work / "starter"
    valid, checkpoint = ValidationSource(plan.validation(), source), checkpoint_path(folder)
    extra = extra_texts(plan.data, plan.written, plan.scale)
    with join_processes(options.device) as processes, progress_bar("training", True) as report:
        run = prepare(source, valid, options, checkpoint, processes.device, report, extra)
        network = Trainer(run, processes, checkpoint).run(report)
    assert isinstance(network, Hybrid)
    _round_table(network)
    publish_best(network, run, folder, _BLEND)
    write_starter(ModelFolder.read(folder), out)


def _round_table(network: Hybrid) -> None:
    mantissas, exponents = torch.frexp(network.word_embeddings().detach())
    levels = 2**_TABLE_BITS
    network.word_embeddings().data = torch.ldexp((mantissas * levels).round() / levels, exponents)
