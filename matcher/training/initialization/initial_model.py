"""Where a run's network and tokenizer come from: the starter, a model folder, a pretrained model, or scratch."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from matcher.models import build_network
from matcher.models.config import NetworkConfig
from matcher.models.encoders import TransformerEncoder
from matcher.models.frozen_hybrid import small_model
from matcher.models.network import Network
from matcher.models.registry import new_config
from matcher.runtime.errors import InputError
from matcher.runtime.folder import STARTER, TOKENIZER, TRAINED_CHATS, ModelFolder
from matcher.runtime.text.pairs import own_definition
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.checkpoints.checkpoint import Checkpoint
from matcher.training.dataset.vocabulary import (
    Chats,
    add_frequent_words,
    known_share,
    learn_tokenizer,
    learn_word_tokenizer,
)
from matcher.training.distillation.teacher import Teacher
from matcher.training.encoders.frozen import FrozenEncoder
from matcher.training.encoders.pretrained import load_pretrained
from matcher.training.initialization.resizing import RESIZABLE, load_resized
from matcher.training.options import TrainingOptions

logger = logging.getLogger(__name__)

# The share of the text that the starter must know.
# English chats reach 0.9, technical ones included. Samples of German, Spanish and French gave 0.2 to 0.3.
_MIN_KNOWN_SHARE = 0.75


@dataclass(frozen=True)
class InitialModel:
    network: Network
    tokenizer: TextTokenizer
    is_new: bool  # whether the network has never been trained on replies
    trained_chats: bytes = b""
    frozen: FrozenEncoder | None = None  # the network and the tokenizer above are then the small model's


def base_folder(options: TrainingOptions) -> ModelFolder | None:
    """The model that training may fine-tune: that of `--init`, or the starter unless an option rules it out."""
    sources = options.weight_sources
    if "init" in sources:
        return ModelFolder.named(Path(sources["init"]))
    names_other_weights = options.init or options.tune_encoder or options.embeddings or options.teacher
    if names_other_weights or options.shape.keys() - RESIZABLE:
        return None
    return ModelFolder.read(STARTER)


def choose_initial_model(
    options: TrainingOptions, folder: ModelFolder | None, teacher: Teacher | None, chats: Chats, dropout: float
) -> InitialModel:
    """The model that the options ask for. If they name none, it is the starter for text that it can read."""
    if not options.encoder or options.tune_encoder:
        return _choose_network(options, folder, teacher, chats, dropout)
    logger.info("%s stays frozen, and a small model trains beside it; --tune-encoder would tune it", options.encoder)
    small = _choose_network(replace(options, encoder=None), folder, teacher, chats, dropout)
    return replace(small, frozen=FrozenEncoder.load(options.encoder, small.network.config.max_tokens))


def _choose_network(
    options: TrainingOptions, folder: ModelFolder | None, teacher: Teacher | None, chats: Chats, dropout: float
) -> InitialModel:
    if folder and options.init:
        logger.info("starting from %s, as --init says", options.init)
        return _from_folder(folder, options.shape, chats, dropout)
    if folder:
        known = known_share(TextTokenizer(folder.files[TOKENIZER].decode(), 2), chats)
        if known >= _MIN_KNOWN_SHARE:
            logger.info(
                "starting from the starter, which knows %.0f%% of this text; --init none would not", 100 * known
            )
            return _from_folder(folder, options.shape, chats, dropout)
        logger.info("starting from scratch, since the starter knows only %.0f%% of this text", 100 * known)
    elif options.weight_sources:
        option, value = next(iter(options.weight_sources.items()))
        logger.info("starting from %s, as --%s says", value, option)
    elif options.init:
        logger.info("starting from scratch, since --init none is given")
    else:
        option = next(name for name in options.shape if name not in RESIZABLE)
        logger.info("starting from scratch, since --%s is given", option.replace("_", "-"))

    if options.encoder:
        return _from_encoder(options.network_config(), options.encoder, dropout)
    return _from_scratch(options.network_config(), teacher, chats, dropout)


def _from_scratch(config: NetworkConfig, teacher: Teacher | None, chats: Chats, dropout: float) -> InitialModel:
    size = config.vocabulary_size
    if teacher:
        definition = learn_word_tokenizer(chats, [*teacher.extra.symbols, *teacher.words], size)
    else:
        definition = learn_tokenizer(chats, size)
    tokenizer = TextTokenizer(definition, config.max_tokens)
    network = build_network(replace(config, vocabulary_size=tokenizer.vocabulary_size), dropout)
    return InitialModel(network, tokenizer, is_new=True)


def from_checkpoint(checkpoint: Checkpoint, options: TrainingOptions, dropout: float) -> InitialModel:
    for name, wanted in options.shape.items():
        stored = getattr(checkpoint.config, name)
        # A learned vocabulary may have come out smaller than was asked.
        if name != "vocabulary_size" and stored != wanted:
            raise InputError(
                f"--resume keeps the model's shape, whose {name} is {stored}, not {wanted}; drop one of the two"
            )
    config = checkpoint.config
    if options.freezes_encoder and not config.frozen:
        raise InputError("the checkpoint was made without --encoder; drop it, or give --force in place of --resume")
    frozen = _same_encoder(config.frozen, options, config.max_tokens) if config.frozen else None
    tokenizer = TextTokenizer(own_definition(checkpoint.tokenizer), config.max_tokens)
    network = build_network(replace(config, frozen=None), dropout)
    weights = {
        name.removeprefix("small."): weight
        for name, weight in checkpoint.section("average").items()
        if not frozen or name.startswith("small.")
    }
    network.load_state_dict(weights)
    return InitialModel(network, tokenizer, is_new=False, trained_chats=checkpoint.trained_chats, frozen=frozen)


def _same_encoder(settings: dict[str, Any], options: TrainingOptions, max_tokens: int) -> FrozenEncoder:
    """A checkpoint does not hold its frozen encoder, so the options must name it again."""
    frozen = None
    if options.encoder:
        frozen = FrozenEncoder.load(options.encoder, max_tokens)
    elif "init" in options.weight_sources:
        folder = ModelFolder.named(Path(options.weight_sources["init"]))
        frozen = FrozenEncoder.of(*load_resized(folder, options.shape))
    if frozen is None or frozen.settings["digest"] != settings["digest"]:
        raise InputError(
            "the checkpoint was made with a frozen encoder that these options do not name; "
            "give the same --encoder or --init as before, or --force in place of --resume"
        )
    return frozen


def _from_encoder(config: NetworkConfig, name: str, dropout: float) -> InitialModel:
    pretrained = load_pretrained(name, config.max_tokens)
    tokenizer = TextTokenizer(pretrained.tokenizer, config.max_tokens)
    config = replace(config, vocabulary_size=tokenizer.vocabulary_size, transformer=pretrained.settings)
    network = build_network(config, dropout)
    assert isinstance(network.encoder, TransformerEncoder)
    network.encoder.load_state_dict(pretrained.encoder.state_dict())
    return InitialModel(network, tokenizer, is_new=True)


def _from_folder(folder: ModelFolder, shape: dict[str, Any], chats: Chats, dropout: float) -> InitialModel:
    stored, definition = load_resized(folder, shape)
    frozen = FrozenEncoder.of(stored, definition)
    stored, definition = small_model(stored), own_definition(definition)
    spellings: list[list[int]] = []
    if stored.has_sentence_embeddings:
        definition, spellings = add_frequent_words(definition, chats)
        logger.info("%d frequent words of the data get tokens of their own", len(spellings))
    config = replace(
        stored.config,
        vocabulary_size=stored.config.vocabulary_size + len(spellings),
        revision=new_config(stored.config.arch).revision,
    )
    network = build_network(config, dropout)
    with torch.no_grad():
        network.init_from(stored, spellings)
    tokenizer = TextTokenizer(definition, config.max_tokens)
    return InitialModel(network, tokenizer, is_new=False, trained_chats=folder.files[TRAINED_CHATS], frozen=frozen)
