"""All that happens before the first step: the split, the initial model, the corpus and the teacher's vectors."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from matcher.data.sources import Source
from matcher.evaluation.progress import Report
from matcher.models.hybrid import Hybrid
from matcher.models.network import Network
from matcher.runtime.errors import InputError
from matcher.runtime.folder import TRAINED_CHATS, ModelFolder
from matcher.runtime.text.messages import well_formed
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.checkpoints.checkpoint import Checkpoint
from matcher.training.checkpoints.resuming import (
    check_same_data,
    check_same_options,
    checkpoint_to_resume,
    fixed_options,
    key_before_format_3,
)
from matcher.training.dataset.corpus import Corpus, training_corpus, validation_corpus
from matcher.training.dataset.sources import TrainingSource
from matcher.training.dataset.split import Split, split_data
from matcher.training.distillation.pretraining import pretrain
from matcher.training.distillation.targets import EmbeddingTargets, self_targets, teacher_targets
from matcher.training.distillation.teacher import ExtraTexts, Teacher
from matcher.training.encoders.frozen import encode_messages
from matcher.training.initialization.initial_model import (
    InitialModel,
    base_folder,
    choose_initial_model,
    from_checkpoint,
)
from matcher.training.initialization.word_embeddings import initialize_embeddings
from matcher.training.losses.objectives import OBJECTIVES
from matcher.training.losses.paraphrases import OTHER_FAQS, ParaphraseLoss
from matcher.training.options import TrainingOptions

logger = logging.getLogger(__name__)

# With fewer replies than this, dropout is higher, and the hybrid also learns to predict a file's user turns.
_SMALL_DATA = 30_000
_SMALL_DATA_DROPOUT, _DROPOUT = 0.2, 0.05
_TRANSFORMER_BATCH = 128


class BaseModel(NamedTuple):
    """The trained model that a run fine-tunes."""

    name: str
    folder: ModelFolder


@dataclass(frozen=True)
class PreparedRun:
    """All that the training loop and the export need."""

    network: Network
    options: TrainingOptions  # with the batch size and the dropout filled in
    split: Split
    corpus: Corpus
    validation: Corpus
    distillation: EmbeddingTargets | None
    paraphrases: ParaphraseLoss | None
    checkpoint: Checkpoint
    started_from: dict[str, str]  # the name of the initial weights, by option
    base_model: BaseModel | None

    @property
    def pretrained_embeddings(self) -> bool:
        """Whether the word embeddings start from anything but random values."""
        return bool(self.started_from.keys() - {"encoder"})


def prepare(
    source: TrainingSource,
    valid: Source | None,
    options: TrainingOptions,
    checkpoint_path: Path,
    device: torch.device,
    report: Report,
    extra: ExtraTexts | None = None,
) -> PreparedRun:
    """Split the data, build or restore the model, and tokenize the data for it."""
    resumed = checkpoint_to_resume(checkpoint_path, options)
    is_old = resumed is not None and resumed.is_before_format_3
    folder = None if is_old else base_folder(options)
    fixed = fixed_options(options, folder, out=checkpoint_path.with_suffix(""))
    seen = folder.files[TRAINED_CHATS] if folder else b""
    if resumed:
        check_same_options(resumed, fixed)
        seen = resumed.seen_before

    seen_digests = set(np.frombuffer(seen, "<u8").tolist())
    split = split_data(source, valid, options.seed, seen_digests, key_before_format_3 if is_old else None)
    dropout = options.dropout
    if dropout is None:
        dropout = _SMALL_DATA_DROPOUT if split.replies < _SMALL_DATA else _DROPOUT

    teacher_cache = checkpoint_path.with_suffix(".teacher")
    teacher = Teacher(options.teacher, teacher_cache, str(device), extra) if options.teacher else None
    torch.manual_seed(options.seed)
    if resumed:
        check_same_data(resumed, split, checkpoint_path)
        initial = from_checkpoint(resumed, options, dropout)
        logger.info("resuming from step %d, after %.0f s", resumed.progress.step, resumed.progress.seconds)
    else:
        initial = choose_initial_model(options, folder, teacher, split.sample, dropout)
    network, tokenizer = initial.network, initial.tokenizer
    if initial.frozen:
        vector_cache = checkpoint_path.with_suffix(".vectors")
        network, tokenizer = initial.frozen.join(network, tokenizer.definition, vector_cache, dropout)
    default_batch_size = _TRANSFORMER_BATCH if network.config.transformer else network.batch_size
    options = replace(options, batch_size=options.batch_size or default_batch_size, dropout=dropout)

    corpus, validation = _corpora(split, network, tokenizer, options, is_old)
    logger.info(
        "%s on %s: %d chats, %d replies, %d validation groups; %.1f%% of messages are cut to %d tokens",
        *(network.config.arch, device, len(split.trained_on), split.replies, len(validation)),
        *(100 * corpus.share_cut, network.config.max_tokens),
    )
    if initial.frozen:
        encode_messages(network, (corpus, validation), initial.frozen.layers is None, device, report)
    if initial.is_new:
        _initialize_from_corpus(initial, corpus, options)
    distillation = _distillation_targets(initial, split, teacher)
    canned = {reply.text for reply in source.replies.values()} if distillation else set()
    paraphrases = ParaphraseLoss.of(initial.tokenizer, split.training_records(), canned)
    if extra and extra.paraphrases:
        paraphrases = ParaphraseLoss(initial.tokenizer, extra.paraphrases, OTHER_FAQS)
    if distillation and initial.is_new:
        assert isinstance(network, Hybrid)
        pretrain(network.to(device), distillation, paraphrases, options.seed, report)

    started_from = _started_from(options, initial)
    chats = _trained_chats(initial, split)
    return PreparedRun(
        network=network,
        options=options,
        split=split,
        corpus=corpus,
        validation=validation,
        distillation=distillation,
        paraphrases=paraphrases,
        checkpoint=resumed or Checkpoint(network.config, tokenizer.definition, split.signature(), chats, seen, fixed),
        started_from=started_from,
        base_model=BaseModel(started_from["init"], folder) if folder and "init" in started_from else None,
    )


def _initialize_from_corpus(initial: InitialModel, corpus: Corpus, options: TrainingOptions) -> None:
    """Set a new network's inverse document frequencies and, if the options ask, its word embeddings."""
    network = initial.network
    if initial.frozen:
        corpus = corpus.without_encoder()
    network.set_idf(torch.from_numpy(corpus.idf(network.config.vocabulary_size)))
    if options.embeddings:
        initialize_embeddings(network, os.fspath(options.embeddings), initial.tokenizer, corpus, options.seed)


def _started_from(options: TrainingOptions, initial: InitialModel) -> dict[str, str]:
    names = {option: Path(value).name for option, value in options.weight_sources.items()}
    # With no `--init` and no `--teacher`, a network has sentence embeddings only if it came from the starter.
    if names.keys() <= {"encoder"} and initial.network.has_sentence_embeddings:
        names["init"] = "starter"
    return names


def _trained_chats(initial: InitialModel, split: Split) -> bytes:
    """The digests of the chats that the initial model was trained on, and of this run's."""
    digests = np.union1d(np.frombuffer(initial.trained_chats, "<u8"), np.fromiter(split.digests, "<u8"))
    return digests.astype("<u8").tobytes()


def _corpora(
    split: Split, network: Network, tokenizer: TextTokenizer, options: TrainingOptions, is_old: bool
) -> tuple[Corpus, Corpus]:
    config, whole_batch = network.config, OBJECTIVES[network.objective].ranks_whole_batch
    if whole_batch and options.loss != "listwise":
        raise InputError(f"the {config.arch} ranks against its whole batch, so its loss is listwise; drop --loss")
    files = [
        (split.training_records(part), whole_batch and size < _SMALL_DATA)
        for part, size in zip(split.source.parts(), split.sizes, strict=True)
    ]
    # The papers' loss keeps to their one random negative.
    hard = options.loss == "listwise" and network.learns_hard_negatives
    corpus = training_corpus(files, tokenizer, config.max_turns, hard, split.key)
    if options.negatives == "given" and corpus.labels.all():
        raise InputError("--negatives given needs labelled wrong replies, and the data has none")
    # A checkpoint from before format 3 keeps the validation that its best loss and its blend come from.
    copies, empty = (hard and whole_batch, False) if is_old else (hard, hard)
    return corpus, validation_corpus(split.groups, tokenizer, config.max_turns, copies, empty)


def _distillation_targets(initial: InitialModel, split: Split, teacher: Teacher | None) -> EmbeddingTargets | None:
    """The sentence embeddings that each step trains towards."""
    network: Any = initial.network
    if not network.has_sentence_embeddings:
        return None
    if teacher is None:
        return self_targets(network, initial.tokenizer, list(chain(*split.sample)))

    def messages(part: Source) -> Iterator[str]:
        return (well_formed(turn.text) for record in split.training_records(part) for turn in record.turns)

    files = [messages(part) for part in split.source.parts()]
    return teacher_targets(teacher, files, network, initial.tokenizer, initial.is_new)
