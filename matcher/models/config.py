"""What defines a network's shape."""

from dataclasses import dataclass
from typing import Any

from matcher.runtime.checks import check_count
from matcher.runtime.errors import InputError

_SMN_ABLATIONS = ("only-m1", "only-m2", "replace-m", "replace-a")
ABLATIONS = {
    "hybrid": ("no-sequential",),
    "smn-last": _SMN_ABLATIONS,
    "smn-static": _SMN_ABLATIONS,
    "smn-dynamic": _SMN_ABLATIONS,
    "dua": ("no-aggregation", "no-flow", "no-aggregation-no-flow"),
}


@dataclass(frozen=True)
class NetworkConfig:
    arch: str = "hybrid"
    ablation: str | None = None
    vocabulary_size: int = 8000
    max_turns: int = 10
    max_tokens: int = 50
    embedding_size: int = 200
    hidden_size: int = 200
    match_size: int = 50
    maps: int = 8
    transformer: dict[str, Any] | None = None  # a pretrained encoder's own config

    def __post_init__(self) -> None:
        if self.arch not in ABLATIONS:
            raise InputError(f"unknown architecture {self.arch!r}; choose one of {', '.join(ABLATIONS)}")
        if self.ablation is not None and self.ablation not in ABLATIONS[self.arch]:
            choices = ", ".join(ABLATIONS[self.arch])
            raise InputError(f"{self.arch} has no ablation {self.ablation!r}; choose one of {choices}")
        for name in ("vocabulary_size", "max_turns", "embedding_size", "hidden_size", "match_size", "maps"):
            check_count(getattr(self, name), name)
        check_count(self.max_tokens, "max_tokens", minimum=4)

    @property
    def margin(self) -> int:
        """Padding that a text needs in a shorter bucket, so that the 3×3 convolution sees all that it would."""
        return 0 if self.arch == "hybrid" else 2

    @property
    def length(self) -> int:
        """The longest bucket. Convolution and pooling use every position only at lengths of 3k+2."""
        return self.max_tokens + ((2 - self.max_tokens) % 3 if self.margin else 0)

    def buckets(self, shorter: tuple[int, ...] = (14, 20, 32, 50, 98, 194)) -> tuple[int, ...]:
        return (*(length for length in shorter if length < self.length), self.length)
