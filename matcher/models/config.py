"""What defines a network's shape."""

from dataclasses import dataclass
from typing import Any

from matcher.runtime.checks import check_count

DEFAULT_ARCHITECTURE = "hybrid"


@dataclass(frozen=True)
class NetworkConfig:
    """The sizes default to the papers'. A field that an older model folder lacks must default to what it had."""

    arch: str = DEFAULT_ARCHITECTURE
    ablation: str | None = None
    vocabulary_size: int = 8000
    max_turns: int = 10
    max_tokens: int = 50
    embedding_size: int = 200
    hidden_size: int = 200
    match_size: int = 50
    maps: int = 8
    transformer: dict[str, Any] | None = None  # a pretrained encoder's own config
    frozen: dict[str, Any] | None = None  # the same, for a frozen encoder that runs beside the network
    revision: int = 1  # of the architecture's layers
    convolutions: int = 0  # the layers that read a message's tokens in place of a GRU
    distilled: bool = False  # whether the encoder has layers that learn a teacher's vectors

    def __post_init__(self) -> None:
        for name in ("vocabulary_size", "max_turns", "embedding_size", "hidden_size", "match_size", "maps"):
            check_count(getattr(self, name), name)
        check_count(self.max_tokens, "max_tokens", minimum=4)
