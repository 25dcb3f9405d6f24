"""The frozen encoder of a run, and how it joins the small model."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from matcher.evaluation.progress import Report
from matcher.export.weights import round_to_stored
from matcher.models.encoders import TransformerEncoder
from matcher.models.frozen_hybrid import FrozenHybrid
from matcher.models.frozen_layers import FrozenLayers
from matcher.models.hybrid import Hybrid
from matcher.models.network import Network
from matcher.runtime.errors import InputError
from matcher.runtime.text.pairs import ENCODER_UNIT, TokenizerPair
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.corpus import Corpus
from matcher.training.encoders.pretrained import load_pretrained
from matcher.training.encoders.vector_cache import VectorCache


@dataclass(frozen=True)
class FrozenEncoder:
    settings: dict[str, Any]  # as `NetworkConfig.frozen`
    encoder: TransformerEncoder
    tokenizer: str
    token_limit: int
    layers: FrozenLayers | None = None  # if they have been trained

    @classmethod
    def load(cls, name: str, max_tokens: int) -> "FrozenEncoder":
        pretrained = load_pretrained(name, max_tokens)
        encoder = round_to_stored(pretrained.encoder).requires_grad_(False)
        settings = pretrained.settings | {"width": encoder.hidden_size, "digest": _digest(encoder, pretrained.settings)}
        return cls(settings, encoder, pretrained.tokenizer, pretrained.token_limit)

    @classmethod
    def of(cls, network: Network, tokenizer: str) -> "FrozenEncoder | None":
        """A trained model's frozen encoder, if it has one."""
        if not isinstance(network, FrozenHybrid):
            return None
        pair = TokenizerPair.read(tokenizer)
        assert pair and network.config.frozen and isinstance(network.encoder, TransformerEncoder)
        return cls(network.config.frozen, network.encoder, pair.encoder, pair.encoder_max_tokens, network.layers)

    def join(self, small: Network, tokenizer: str, vectors: Path, dropout: float) -> tuple[FrozenHybrid, TextTokenizer]:
        """The small model with this encoder beside it, and the tokenizer of the two."""
        if small.config.vocabulary_size > ENCODER_UNIT:
            raise InputError(
                f"beside a frozen encoder, a model has at most {ENCODER_UNIT:,} tokens; lower --vocabulary-size"
            )
        cache = VectorCache(self.encoder, self.settings["digest"], vectors)
        network = FrozenHybrid(replace(small.config, frozen=self.settings), dropout, cache)
        assert isinstance(small, Hybrid)
        network.small = small
        if self.layers:
            network.layers.load_state_dict(self.layers.state_dict())
        pair = TokenizerPair(tokenizer, self.tokenizer, self.token_limit)
        return network, TextTokenizer(pair.definition, small.config.max_tokens)


def encode_messages(
    network: Network, corpora: Iterable[Corpus], is_new: bool, device: torch.device, report: Report
) -> None:
    """Cache the vector of each message of the corpora. With `is_new`, also centre the layers on their mean."""
    assert isinstance(network, FrozenHybrid) and isinstance(network.encoder, VectorCache)
    for corpus in corpora:
        network.encoder.fill(corpus, device, report)
    if is_new:
        network.layers.centre.copy_(network.encoder.mean())


def with_encoder(network: Network) -> Network:
    """The network for export: the encoder itself takes the place of its cache."""
    if isinstance(network, FrozenHybrid) and isinstance(network.encoder, VectorCache):
        network.encoder = network.encoder.encoder
    return network


def _digest(encoder: TransformerEncoder, settings: dict[str, Any]) -> str:
    """A hash of the weights and of every setting that affects a vector."""
    digest = hashlib.sha256(json.dumps({key: settings[key] for key in sorted(settings.keys() - {"config"})}).encode())
    for _, weight in sorted(encoder.state_dict().items()):
        digest.update(weight.to(torch.half).contiguous().numpy().data)
    return digest.hexdigest()
