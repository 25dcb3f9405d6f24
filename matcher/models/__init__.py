"""The PyTorch networks. Importing an architecture's module registers it."""

from matcher.models import dua, hybrid, smn  # noqa: F401
from matcher.models.combined import Combined
from matcher.models.config import NetworkConfig
from matcher.models.first_hybrid import FirstHybrid
from matcher.models.network import Network


def build_network(config: NetworkConfig, dropout: float = 0.0) -> Network:
    if config.architecture is hybrid.Hybrid and config.revision == 1:
        return FirstHybrid(config, dropout)
    return Combined(config, dropout) if config.frozen else config.architecture(config, dropout)
