"""All that happens before the first step: the split, the start, the corpus and the teacher's vectors."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from matcher.data.sources import Source
from matcher.evaluation.progress import Report
from matcher.models.network import Network
from matcher.runtime.errors import InputError
from matcher.runtime.folder import TRAINED_CHATS, ModelFolder
from matcher.runtime.text.messages import well_formed
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.checkpoints.checkpoint import Checkpoint
from matcher.training.checkpoints.resuming import check_same_options, key_until_format_2, lasting_options
from matcher.training.dataset.corpus import Corpus, training_corpus, validation_corpus
from matcher.training.dataset.sources import TrainingSource
from matcher.training.dataset.split import Split, split_data
from matcher.training.distillation.pretraining import pretrain
from matcher.training.distillation.targets import EmbeddingTargets, self_targets, teacher_targets
from matcher.training.distillation.teacher import Teacher
from matcher.training.encoders.frozen import encode_messages
from matcher.training.initialization.initial_model import Start, StartOptions, choose_initial_model, from_checkpoint
from matcher.training.initialization.word_embeddings import initialize_embeddings
from matcher.training.losses.objectives import OBJECTIVES
from matcher.training.losses.paraphrases import ParaphraseLoss
from matcher.training.options import Settings

logger = logging.getLogger(__name__)

# With fewer replies than this, dropout is higher, and the hybrid learns a file's user turns too.
_SMALL_DATA = 30_000
_TRANSFORMER_BATCH = 128


class Origin(NamedTuple):
    """The trained model that a run goes on from."""

    name: str
    folder: ModelFolder
    shape: dict[str, Any]  # what the run was asked for


@dataclass(frozen=True)
class Run:
    network: Network
    settings: Settings
    split: Split
    corpus: Corpus
    validation: Corpus
    distillation: EmbeddingTargets | None
    paraphrases: ParaphraseLoss | None
    checkpoint: Checkpoint
    started_from: dict[str, str]  # for the model's card
    origin: Origin | None


def prepare(
    source: TrainingSource,
    valid: Source | None,
    options: StartOptions,
    settings: Settings,
    resumed: Checkpoint | None,
    checkpoint_path: Path,
    device: torch.device,
    report: Report,
) -> Run:
    is_older = resumed is not None and resumed.options is None  # of format 1 or 2
    folder = None if is_older else options.folder()
    lasting = lasting_options(options, settings, folder, checkpoint_path.with_suffix(""))
    if resumed:
        check_same_options(resumed, lasting)
    seen = resumed.seen_before if resumed else folder.files[TRAINED_CHATS] if folder else b""
    key = key_until_format_2 if is_older else None
    split = split_data(source, valid, settings.seed, set(np.frombuffer(seen, "<u8").tolist()), key)
    dropout = (0.2 if split.replies < _SMALL_DATA else 0.05) if settings.dropout is None else settings.dropout
    cache = checkpoint_path.with_suffix(".teacher")
    teacher = Teacher(options.teacher, cache, str(device)) if options.teacher else None
    torch.manual_seed(settings.seed)
    if resumed:
        if resumed.data != split.signature(with_validation=not is_older):
            raise InputError(
                f"{checkpoint_path} was made from other data, another --valid or another seed; "
                "give the same as before, or --force in place of --resume to start again"
            )
        start = from_checkpoint(resumed, options, dropout)
        logger.info("resuming from step %d, after %.0f s", resumed.progress.step, resumed.progress.seconds)
    else:
        start = choose_initial_model(options, folder, teacher, split.sample, dropout)
    network, tokenizer = start.network, start.tokenizer
    if start.frozen:
        vectors = checkpoint_path.with_suffix(".vectors")
        network, tokenizer = start.frozen.join(network, tokenizer.definition, vectors, dropout)
    config = network.config
    started_from = {option: Path(value).name for option, value in options.named.items()}
    if started_from.keys() <= {"encoder"} and start.network.has_sentence_embeddings:
        started_from["init"] = "starter"
    settings = replace(
        settings,
        batch_size=settings.batch_size or (_TRANSFORMER_BATCH if config.transformer else network.batch_size),
        dropout=dropout,
        pretrained_embeddings=bool(started_from.keys() - {"encoder"}),
    )

    corpus, validation = _corpora(split, network, tokenizer, settings)
    logger.info(
        "%s on %s: %d chats, %d replies, %d validation groups; %.1f%% of messages are cut to %d tokens",
        *(config.arch, device, len(split.trained_on), split.replies, len(validation)),
        *(100 * corpus.share_cut, config.max_tokens),
    )
    if start.frozen:
        encode_messages(network, (corpus, validation), start.frozen.layers is None, device, report)
    if start.is_new:
        own = corpus.without_encoder() if start.frozen else corpus
        start.network.set_idf(torch.from_numpy(own.idf(config.vocabulary_size)))
        if options.embeddings:
            initialize_embeddings(network, options.embeddings, start.tokenizer, corpus, settings.seed)
    meanings = _meanings(start, split, teacher, settings.seed, device, report)
    canned = {reply.text for reply in source.replies.values()} if meanings else set()
    questions = ParaphraseLoss.of(start.tokenizer, split.training_records(), canned)
    chats = np.union1d(np.frombuffer(start.trained_chats, "<u8"), np.fromiter(split.digests, "<u8"))
    fresh = Checkpoint(config, tokenizer.definition, split.signature(), chats.astype("<u8").tobytes(), seen, lasting)
    origin = Origin(started_from["init"], folder, options.shape) if folder and "init" in started_from else None
    return Run(
        network, settings, split, corpus, validation, meanings, questions, resumed or fresh, started_from, origin
    )


def _corpora(split: Split, network: Network, tokenizer: TextTokenizer, settings: Settings) -> tuple[Corpus, Corpus]:
    config, whole_batch = network.config, OBJECTIVES[network.objective].ranks_whole_batch
    if whole_batch and settings.loss != "listwise":
        raise InputError(f"the {config.arch} ranks against its whole batch, so its loss is listwise; drop --loss")
    parts = [
        (split.training_records(part), whole_batch and size < _SMALL_DATA)
        for part, size in zip(split.source.parts(), split.sizes, strict=True)
    ]
    corpus = training_corpus(parts, tokenizer, config.max_turns, with_hard_negatives=whole_batch, key=split.key)
    if settings.negatives == "given" and corpus.labels.all():
        raise InputError("--negatives given needs labelled wrong replies, and the data has none")
    return corpus, validation_corpus(split.groups, tokenizer, config.max_turns, network.penalises_repeats)


def _meanings(
    start: Start, split: Split, teacher: Teacher | None, seed: int, device: torch.device, report: Report
) -> EmbeddingTargets | None:
    """The vectors that the encoder is held to in each step. A new one learns them beforehand too."""
    network: Any = start.network
    if not network.has_sentence_embeddings:
        return None
    if teacher is None:
        return self_targets(network, start.tokenizer, list(chain(*split.sample)))

    def messages(part: Source) -> Iterator[str]:
        return (well_formed(turn.text) for record in split.training_records(part) for turn in record.turns)

    targets = teacher_targets(teacher, map(messages, split.source.parts()), network, start.tokenizer, start.is_new)
    if start.is_new:
        pretrain(network.to(device), targets, seed, report)
    return targets
