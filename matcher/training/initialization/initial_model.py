"""Where a run's network and tokenizer come from: the starter, a model folder, a pretrained model, or scratch."""

import logging
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from matcher.models import build_network
from matcher.models.config import NetworkConfig
from matcher.models.encoders import TransformerEncoder
from matcher.models.frozen_hybrid import small_model
from matcher.models.network import Network
from matcher.models.registry import find_architecture, new_config
from matcher.runtime.errors import InputError
from matcher.runtime.folder import STARTER, TOKENIZER, TRAINED_CHATS, ModelFolder
from matcher.runtime.text.pairs import own_definition
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.checkpoints.checkpoint import Checkpoint
from matcher.training.dataset.vocabulary import (
    Chats,
    add_frequent_words,
    learn_tokenizer,
    learn_word_tokenizer,
    share_of_known_words,
)
from matcher.training.distillation.teacher import Teacher
from matcher.training.encoders.frozen import FrozenEncoder
from matcher.training.encoders.pretrained import load_pretrained
from matcher.training.initialization.resizing import RESIZABLE, load_resized

logger = logging.getLogger(__name__)

# English chats reach 0.9, technical ones included. Samples of German, Spanish and French gave 0.2 to 0.3.
_MIN_KNOWN_SHARE = 0.75
_WITH_TEACHER: dict[str, Any] = {"embedding_size": 192, "vocabulary_size": 30_000, "distilled": True}


@dataclass(frozen=True)
class Start:
    network: Network
    tokenizer: TextTokenizer
    is_new: bool
    trained_chats: bytes = b""
    frozen: FrozenEncoder | None = None  # the network and the tokenizer above are then the small model's


@dataclass(frozen=True)
class StartOptions:
    """What the user has said of the start. `shape` holds the fields of `NetworkConfig` that they have set."""

    shape: dict[str, Any]
    init: str | None
    encoder: str | None
    embeddings: str | None
    teacher: str | None
    tune_encoder: bool = False

    def __post_init__(self) -> None:
        chosen = list(self.named)
        if len(chosen) > 1:
            raise InputError(f"--{chosen[0]} and --{chosen[1]} both say where the weights start; choose one")
        if self.tune_encoder and not self.encoder:
            raise InputError("--tune-encoder needs --encoder, which names the transformer to tune")
        if self.encoder or self.teacher:
            config = self.config()
            if not find_architecture(config.arch).takes_pretrained:
                raise InputError(
                    f"--{chosen[0]} is for the hybrid architecture, not for {config.arch}; drop one of the two"
                )

    @property
    def named(self) -> dict[str, str]:
        """The options that name weights to start from."""
        options = {"encoder": self.encoder, "init": self.init, "embeddings": self.embeddings, "teacher": self.teacher}
        if self.init == "none" and not Path(self.init).is_dir():
            del options["init"]
        return {option: value for option, value in options.items() if value}

    def config(self) -> NetworkConfig:
        return new_config(**(_WITH_TEACHER if self.teacher else {}) | self.shape)

    def folder(self) -> ModelFolder | None:
        """The model that training may go on from."""
        if "init" in self.named:
            return ModelFolder.named(Path(self.named["init"]))
        others = self.tune_encoder or self.named.keys() - {"encoder"}
        return None if self.init or others or self.shape.keys() - RESIZABLE else ModelFolder.read(STARTER)


def choose_initial_model(
    options: StartOptions, folder: ModelFolder | None, teacher: Teacher | None, chats: Chats, dropout: float
) -> Start:
    """The start that the options ask for. If they are silent, it is the starter for text that it can read."""
    if not options.encoder or options.tune_encoder:
        return _choose_network(options, folder, teacher, chats, dropout)
    logger.info("%s stays frozen, and a small model trains beside it; --tune-encoder would tune it", options.encoder)
    start = _choose_network(replace(options, encoder=None), folder, teacher, chats, dropout)
    return replace(start, frozen=FrozenEncoder.load(options.encoder, start.network.config.max_tokens))


def _choose_network(
    options: StartOptions, folder: ModelFolder | None, teacher: Teacher | None, chats: Chats, dropout: float
) -> Start:
    if folder and options.init:
        logger.info("starting from %s, as --init says", options.init)
        return _from_folder(folder, options.shape, chats, dropout)
    if folder:
        known = share_of_known_words(TextTokenizer(folder.files[TOKENIZER].decode(), 2), list(chain(*chats)))
        if known >= _MIN_KNOWN_SHARE:
            logger.info(
                "starting from the starter, which knows %.0f%% of this text; --init none would not", 100 * known
            )
            return _from_folder(folder, options.shape, chats, dropout)
        logger.info("starting from scratch, since the starter knows only %.0f%% of this text", 100 * known)
    elif options.named:
        logger.info("starting from %s, as --%s says", *reversed(next(iter(options.named.items()))))
    else:
        asked = (
            "init none"
            if options.init
            else next(name for name in options.shape if name not in RESIZABLE).replace("_", "-")
        )
        logger.info("starting from scratch, since --%s is given", asked)
    config = options.config()
    if options.encoder:
        return _from_encoder(config, options.encoder, dropout)
    size = config.vocabulary_size
    definition = learn_word_tokenizer(chats, teacher.words, size) if teacher else learn_tokenizer(chats, size)
    tokenizer = TextTokenizer(definition, config.max_tokens)
    return Start(build_network(replace(config, vocabulary_size=tokenizer.vocabulary_size), dropout), tokenizer, True)


def from_checkpoint(checkpoint: Checkpoint, options: StartOptions, dropout: float) -> Start:
    for name, wanted in options.shape.items():
        # A learned vocabulary may have come out smaller than was asked.
        if name != "vocabulary_size" and (stored := getattr(checkpoint.config, name)) != wanted:
            raise InputError(
                f"--resume keeps the model's shape, whose {name} is {stored}, not {wanted}; drop one of the two"
            )
    config = checkpoint.config
    if options.encoder and not options.tune_encoder and not config.frozen:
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
    return Start(network, tokenizer, False, checkpoint.trained_chats, frozen)


def _same_encoder(settings: dict[str, Any], options: StartOptions, max_tokens: int) -> FrozenEncoder:
    """A checkpoint does not hold its frozen encoder, so the options must name it again."""
    frozen = None
    if options.encoder:
        frozen = FrozenEncoder.load(options.encoder, max_tokens)
    elif "init" in options.named and (folder := options.folder()):
        frozen = FrozenEncoder.of(*load_resized(folder, options.shape))
    if frozen is None or frozen.settings["digest"] != settings["digest"]:
        raise InputError(
            "the checkpoint was made with a frozen encoder that these options do not name; "
            "give the same --encoder or --init as before, or --force in place of --resume"
        )
    return frozen


def _from_encoder(config: NetworkConfig, name: str, dropout: float) -> Start:
    pretrained = load_pretrained(name, config.max_tokens)
    tokenizer = TextTokenizer(pretrained.tokenizer, config.max_tokens)
    config = replace(config, vocabulary_size=tokenizer.vocabulary_size, transformer=pretrained.settings)
    network = build_network(config, dropout)
    assert isinstance(network.encoder, TransformerEncoder)
    network.encoder.load_state_dict(pretrained.encoder.state_dict())
    return Start(network, tokenizer, True)


def _from_folder(folder: ModelFolder, shape: dict[str, Any], chats: Chats, dropout: float) -> Start:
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
    return Start(network, TextTokenizer(definition, config.max_tokens), False, folder.files[TRAINED_CHATS], frozen)
