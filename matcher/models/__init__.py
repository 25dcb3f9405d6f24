"""The PyTorch networks. Importing an architecture's module registers it."""

from matcher.models import dua, hybrid, smn  # noqa: F401
from matcher.models.config import NetworkConfig
from matcher.models.frozen_hybrid import FrozenHybrid
from matcher.models.hybrid_v1 import HybridV1
from matcher.models.network import Network
from matcher.models.registry import find_architecture


def build_network(config: NetworkConfig, dropout: float = 0.0) -> Network:
    """A network with random weights. Raises `InputError` for an unknown architecture or ablation."""
    architecture = find_architecture(config.arch, config.ablation)
    if architecture is hybrid.Hybrid and config.revision == 1:
        return HybridV1(config, dropout)
    if config.frozen:
        return FrozenHybrid(config, dropout)
    return architecture(config, dropout)
