"""A trained hybrid with another `max_turns` or `max_tokens`. No weight depends on the second, and few on the first."""

from dataclasses import replace
from typing import Any

import torch

from matcher.export.weights import load_network
from matcher.models import build_network
from matcher.models.network import Network
from matcher.models.registry import find_architecture
from matcher.runtime.errors import InputError
from matcher.runtime.folder import TOKENIZER, ModelFolder
from matcher.runtime.text.pairs import TokenizerPair
from matcher.training.encoders.pretrained import position_limit

RESIZABLE = frozenset({"max_turns", "max_tokens"})


def load_resized(folder: ModelFolder, shape: dict[str, Any]) -> tuple[Network, str]:
    """A folder's network and tokenizer, resized to `shape`. Raises `InputError` if a size in it cannot change."""
    stored, definition = load_network(folder), folder.files[TOKENIZER].decode()
    changed = {name: wanted for name, wanted in shape.items() if getattr(stored.config, name) != wanted}
    for name, wanted in changed.items():
        if name not in RESIZABLE or not find_architecture(stored.config.arch).takes_pretrained:
            raise InputError(
                f"--init keeps the model's shape, whose {name} is {getattr(stored.config, name)}, not {wanted}; "
                "drop one of the two"
            )
    if not changed:
        return stored, definition

    config = replace(stored.config, **changed)
    encoder = config.transformer or config.frozen
    if encoder and config.max_tokens > position_limit(encoder):
        raise InputError(f"this model's encoder reads at most {position_limit(encoder)} tokens; lower --max-tokens")
    pair = TokenizerPair.read(definition)
    if pair and "max_tokens" in changed:
        definition = pair._replace(encoder_max_tokens=config.max_tokens).definition

    network, weights = build_network(config), stored.state_dict()
    # The tables that differ have a row for each speaker and age. New ages copy the row of the oldest.
    ages = torch.arange(config.max_turns).clamp(max=stored.config.max_turns - 1)
    for name, wanted in network.state_dict().items():
        if wanted.shape != weights[name].shape:
            weights[name] = weights[name].unflatten(0, (-1, stored.config.max_turns))[:, ages].flatten(0, 1)
    network.load_state_dict(weights)
    return network.eval(), definition
