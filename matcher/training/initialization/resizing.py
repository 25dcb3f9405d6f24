"""A trained model at other axes. No weight of the hybrid depends on a text's length, and few on the number of turns."""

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

AXES = frozenset({"max_turns", "max_tokens"})
_SPECIAL_POSITIONS = 4  # that a transformer keeps for itself


def load_at_shape(folder: ModelFolder, shape: dict[str, Any]) -> tuple[Network, str]:
    """A folder's network and tokenizer, with the axes of `shape`. Raises `InputError` if any other size differs."""
    stored, definition = load_network(folder), folder.files[TOKENIZER].decode()
    changed = {name: wanted for name, wanted in shape.items() if getattr(stored.config, name) != wanted}
    for name, wanted in changed.items():
        if name not in AXES or not find_architecture(stored.config.arch).takes_pretrained:
            raise InputError(
                f"--init keeps the model's shape, whose {name} is {getattr(stored.config, name)}, not {wanted}; "
                "drop one of the two"
            )
    if not changed:
        return stored, definition

    config = replace(stored.config, **changed)
    if encoder := config.transformer or config.frozen:
        positions = encoder["config"].get("max_position_embeddings", 10**6)
        if config.max_tokens > (most := positions - _SPECIAL_POSITIONS - len(encoder.get("prompt_ids", []))):
            raise InputError(f"this model's encoder reads at most {most} tokens; lower --max-tokens")
    if "max_tokens" in changed and (pair := TokenizerPair.read(definition)):
        definition = pair._replace(encoder_max_tokens=config.max_tokens).definition

    network, weights = build_network(config), stored.state_dict()
    # The tables that differ have a row for each speaker and age. A turn older than any before counts as the oldest did.
    ages = torch.arange(config.max_turns).clamp(max=stored.config.max_turns - 1)
    for name, wanted in network.state_dict().items():
        if wanted.shape != weights[name].shape:
            weights[name] = weights[name].unflatten(0, (-1, stored.config.max_turns))[:, ages].flatten(0, 1)
    network.load_state_dict(weights)
    return network.eval(), definition
