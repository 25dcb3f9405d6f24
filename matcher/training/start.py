"""Where a run's network and tokenizer come from: scratch, a pretrained encoder, a model folder or a checkpoint."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from matcher.export.weights import load_network
from matcher.models import build_network
from matcher.models.config import NetworkConfig
from matcher.models.encoders import GruEncoder, TransformerEncoder
from matcher.models.hybrid import Hybrid
from matcher.models.network import Network
from matcher.runtime.errors import InputError
from matcher.runtime.folder import TOKENIZER, TRAINED_CHATS, ModelFolder
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.checkpoint import Checkpoint
from matcher.training.corpus import Corpus
from matcher.training.embeddings import start_embeddings
from matcher.training.pretrained import load_pretrained
from matcher.training.vocabulary import learn_tokenizer

# The papers' sizes are NetworkConfig's own. The hybrid learns more in the same time when it is narrower.
_HYBRID_SIZES: dict[str, Any] = {"embedding_size": 128, "hidden_size": 128, "match_size": 32}


@dataclass(frozen=True)
class Start:
    network: Network
    tokenizer: TextTokenizer
    is_new: bool
    trained_chats: bytes = b""

    def adapt(self, corpus: Corpus, embeddings: str | None, seed: int) -> None:
        """Give a new network what is known of the data before training."""
        if not self.is_new:
            return
        if isinstance(self.network, Hybrid):
            self.network.alignment.idf.copy_(torch.from_numpy(corpus.idf(self.network.config.vocabulary_size)))
        if embeddings and isinstance(self.network.encoder, GruEncoder):
            start_embeddings(self.network.encoder, embeddings, self.tokenizer, corpus, seed)


def configure(shape: dict[str, Any]) -> NetworkConfig:
    """`shape` holds the fields that the user has set."""
    return NetworkConfig(**(_HYBRID_SIZES if shape.get("arch", "hybrid") == "hybrid" else {}) | shape)


def from_scratch(config: NetworkConfig, texts: list[str], dropout: float) -> Start:
    tokenizer = TextTokenizer(learn_tokenizer(texts, config.vocabulary_size), config.max_tokens)
    return Start(build_network(replace(config, vocabulary_size=tokenizer.vocabulary_size), dropout), tokenizer, True)


def from_encoder(config: NetworkConfig, name: str, dropout: float) -> Start:
    pretrained = load_pretrained(name, config.max_tokens)
    tokenizer = TextTokenizer(pretrained.tokenizer, config.max_tokens)
    config = replace(config, vocabulary_size=tokenizer.vocabulary_size, transformer=pretrained.settings)
    network = build_network(config, dropout)
    assert isinstance(network.encoder, TransformerEncoder)
    pretrained.load_into(network.encoder)
    return Start(network, tokenizer, True)


def from_folder(location: str, shape: dict[str, Any], dropout: float) -> Start:
    folder = ModelFolder.named(Path(location))
    network = load_network(folder, dropout)
    _check_shape(shape, network.config, "--init")
    if isinstance(network, Hybrid):
        network.blend.fill_(1)
    tokenizer = TextTokenizer(folder.files[TOKENIZER].decode(), network.config.max_tokens)
    return Start(network, tokenizer, False, folder.files[TRAINED_CHATS])


def from_checkpoint(checkpoint: Checkpoint, shape: dict[str, Any], dropout: float) -> Start:
    # A learned vocabulary may have come out smaller than was asked.
    _check_shape({k: v for k, v in shape.items() if k != "vocabulary_size"}, checkpoint.config, "--resume")
    tokenizer = TextTokenizer(checkpoint.tokenizer, checkpoint.config.max_tokens)
    return Start(build_network(checkpoint.config, dropout), tokenizer, False, checkpoint.trained_chats)


def _check_shape(shape: dict[str, Any], config: NetworkConfig, option: str) -> None:
    for name, wanted in shape.items():
        if (own := getattr(config, name)) != wanted:
            raise InputError(
                f"{option} keeps the model's shape, whose {name} is {own}, not {wanted}; drop one of the two"
            )
