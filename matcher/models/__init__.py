"""The PyTorch networks."""

from matcher.models.config import NetworkConfig
from matcher.models.dua import Dua
from matcher.models.hybrid import Hybrid
from matcher.models.network import Network
from matcher.models.smn import Smn


def build_network(config: NetworkConfig, dropout: float = 0.0) -> Network:
    if config.arch == "hybrid":
        return Hybrid(config, dropout)
    return Dua(config, dropout) if config.arch == "dua" else Smn(config, dropout)
