"""What defines a network's shape."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from matcher.models.registry import DEFAULT_ARCHITECTURE, find_architecture
from matcher.runtime.checks import check_count
from matcher.runtime.errors import InputError

if TYPE_CHECKING:
    from matcher.models.network import Network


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
    frozen: dict[str, Any] | None = None  # the same, for one that stands beside the network and is not trained
    revision: int = 1  # of the architecture's layers
    distilled: bool = False  # whether the encoder has layers that learn a teacher's vectors

    def __post_init__(self) -> None:
        ablations = self.architecture.ablations
        if self.ablation is not None and self.ablation not in ablations:
            raise InputError(f"{self.arch} has no ablation {self.ablation!r}; choose one of {', '.join(ablations)}")
        for name in ("vocabulary_size", "max_turns", "embedding_size", "hidden_size", "match_size", "maps"):
            check_count(getattr(self, name), name)
        check_count(self.max_tokens, "max_tokens", minimum=4)

    @classmethod
    def new(cls, arch: str = DEFAULT_ARCHITECTURE, **fields: Any) -> "NetworkConfig":
        """For a network that is yet to be trained: the architecture's defaults, except for `fields`."""
        return cls(arch, **{**find_architecture(arch).defaults, **fields})

    @property
    def architecture(self) -> "type[Network]":
        return find_architecture(self.arch)

    @property
    def margin(self) -> int:
        return self.architecture.margin

    @property
    def length(self) -> int:
        """The longest bucket. Convolution and pooling use every position only at lengths of 3k+2."""
        return self.max_tokens + ((2 - self.max_tokens) % 3 if self.margin else 0)

    def buckets(self, shorter: tuple[int, ...] = (14, 20, 32, 50, 98, 194)) -> tuple[int, ...]:
        return (*(length for length in shorter if length < self.length), self.length)
