"""How a network is trained."""

from dataclasses import dataclass

from matcher.runtime.checks import check_count, check_range
from matcher.runtime.errors import InputError

LOSSES = ("listwise", "cross-entropy")
NEGATIVES = ("sampled", "given")


@dataclass(frozen=True)
class Settings:
    loss: str
    negatives: str
    batch_size: int | None
    learning_rate: float
    dropout: float | None
    patience: int
    seed: int
    minutes: float | None
    epochs: int | None
    balance: bool
    pretrained_embeddings: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("loss", LOSSES), ("negatives", NEGATIVES)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be {' or '.join(choices)}, not {getattr(self, name)!r}")
        check_range(self.learning_rate, "learning_rate", 1e-9)
        check_count(self.patience, "patience")
        check_count(self.seed, "seed", minimum=0)
        if self.seed >= 2**64:
            raise InputError("seed must be below 2**64; choose a smaller one")
        if self.minutes is not None:
            check_range(self.minutes, "minutes", 0.001)
        if self.epochs is not None:
            check_count(self.epochs, "epochs")
        if self.batch_size is not None:
            check_count(self.batch_size, "batch_size", minimum=2)
        if self.dropout is not None:
            check_range(self.dropout, "dropout", 0, 0.9)
