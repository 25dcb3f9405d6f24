"""`starter-large` and `starter-multilingual`: layers on a frozen sentence encoder, beside a small model that stays."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import torch

from matcher.evaluation.progress import Report, progress_bar
from matcher.export.weights import load_network
from matcher.models.network import Network
from matcher.runtime import pretrained_starters as parts
from matcher.runtime.folder import TOKENIZER, TRAINED_CHATS, ModelFolder
from matcher.training.checkpoints.checkpoint import Checkpoint, checkpoint_path, load_checkpoint
from matcher.training.dataset.corpus import training_corpus, validation_corpus
from matcher.training.dataset.sources import TrainingSource, ValidationSource
from matcher.training.dataset.split import split_data
from matcher.training.encoders.frozen import FrozenEncoder, encode_messages
from matcher.training.hardware.processes import join_processes
from matcher.training.loop.trainer import Trainer
from matcher.training.options import TrainingOptions
from matcher.training.output.model_folder import publish_best
from matcher.training.preparation import PreparedRun
from matcher.training.recipe.lexical import lexical_hybrid
from matcher.training.recipe.packaging import write_pretrained
from matcher.training.recipe.plan import Encoder, Plan

_DROPOUT = 0.2
_LARGE_BLEND = [0.5, 0.6, 0.75, 0.3, 0.3]  # given for the same reason as the starter's


class _Model(NamedTuple):
    name: str
    encoder: Encoder
    chats: int  # of each corpus. The encoder reads each message once, which takes most of the time.
    steps: int
    blend: list[float] | None  # the weights of the small model's three scores, then of the layers' two


def make_large(plan: Plan, out: Path) -> None:
    starter = ModelFolder.named(plan.model("starter"))
    model = _Model("starter-large", plan.english, chats=1200, steps=4000, blend=_LARGE_BLEND)
    folder = _train(plan, model, load_network(starter), starter.files[TOKENIZER].decode(), starter)
    write_pretrained(folder, starter, model.encoder, out)


def make_multilingual(plan: Plan, out: Path) -> None:
    starter = ModelFolder.named(plan.model("starter"))
    model = _Model("starter-multilingual", plan.multilingual, chats=700, steps=6000, blend=None)
    torch.manual_seed(plan.seed)
    small, tokenizer = lexical_hybrid(_fetch_tokenizer(model))
    write_pretrained(_train(plan, model, small, tokenizer, starter), None, model.encoder, out)


def _train(plan: Plan, model: _Model, small: Network, tokenizer: str, starter: ModelFolder) -> ModelFolder:
    folder = plan.work / model.name
    with join_processes(plan.device) as processes, progress_bar("training", True) as report:
        run = _prepare(plan, model, small, tokenizer, processes.device, report)
        # Its chats are among the starter's, so the package needs only that one's list of them.
        run = replace(run, checkpoint=replace(run.checkpoint, trained_chats=starter.files[TRAINED_CHATS]))
        network = Trainer(run, processes, checkpoint_path(folder)).run(report)
    publish_best(network, run, folder, model.blend)
    return ModelFolder.read(folder)


def _prepare(
    plan: Plan, model: _Model, small: Network, definition: str, device: torch.device, report: Report
) -> PreparedRun:
    options = TrainingOptions(
        encoder=model.encoder.repository,
        steps=plan.scaled(model.steps),
        batch_size=small.batch_size,
        dropout=_DROPOUT,
        balance=True,
        patience=100,
        seed=plan.seed,
    )
    source = TrainingSource(plan.write_chats(model.name, model.chats), options.layout)
    split = split_data(source, ValidationSource(plan.validation(), source), plan.seed)
    frozen = FrozenEncoder.load(model.encoder.repository, small.config.max_tokens)
    frozen = replace(frozen, tokenizer=_fetch_tokenizer(model))  # the very file that users will download
    torch.manual_seed(plan.seed)
    path = checkpoint_path(plan.work / model.name)
    network, tokenizer = frozen.join(small.requires_grad_(False), definition, path.with_suffix(".vectors"), _DROPOUT)
    network.objective = "frozen-layers"

    # The user's turns are replies too, since their vectors are there anyway.
    files = [(split.training_records(part), True) for part in source.parts()]
    corpus = training_corpus(files, tokenizer, small.config.max_turns, with_hard_negatives=True, key=split.key)
    validation = validation_corpus(split.groups, tokenizer, small.config.max_turns, copies=True, empty=True)
    encode_messages(network, (corpus, validation), True, device, report)
    new = Checkpoint(network.config, tokenizer.definition, split.signature(), b"", options={})
    return PreparedRun(
        network=network,
        options=options,
        split=split,
        corpus=corpus,
        validation=validation,
        distillation=None,
        paraphrases=None,
        checkpoint=load_checkpoint(path) if path.exists() else new,
        started_from={"encoder": Path(model.encoder.repository).name},
        base_model=None,
    )


def _fetch_tokenizer(model: _Model) -> str:
    return parts.fetch(asdict(model.encoder), parts.ENCODER_TOKENIZER, model.name).decode()
