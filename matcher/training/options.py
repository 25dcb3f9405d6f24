"""Training's options, as one immutable record. The docstring of `train` says what each means."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self, TypedDict

from matcher.data.layout import Layout
from matcher.models.config import NetworkConfig
from matcher.models.registry import find_architecture, new_config
from matcher.runtime.checks import check_count, check_range
from matcher.runtime.errors import InputError

LOSSES = ("listwise", "cross-entropy")
NEGATIVES = ("sampled", "given")

_TEACHER_DEFAULTS: dict[str, Any] = {"embedding_size": 192, "vocabulary_size": 30_000, "distilled": True}
_HYPERPARAMETERS = (
    *("loss", "negatives", "batch_size", "learning_rate", "dropout"),
    *("patience", "seed", "minutes", "epochs", "steps", "balance"),
)


class TrainingKeywords(TypedDict, total=False):
    """The fields of `TrainingOptions`, so that editors and type checkers see them as the keywords of `train`."""

    arch: str | None
    ablation: str | None
    max_turns: int | None
    max_tokens: int | None
    vocabulary_size: int | None
    embedding_size: int | None
    hidden_size: int | None
    match_size: int | None
    maps: int | None
    encoder: str | None
    tune_encoder: bool
    init: str | os.PathLike[str] | None
    embeddings: str | os.PathLike[str] | None
    teacher: str | None
    loss: str
    negatives: str
    batch_size: int | None
    learning_rate: float
    dropout: float | None
    balance: bool
    seed: int
    minutes: float | None
    epochs: int | None
    steps: int | None
    patience: int
    resume: bool
    force: bool
    device: str
    progress: bool
    columns: Mapping[str, str] | None
    roles: Mapping[str, str] | None
    date_order: str | None
    encoding: str | None
    skip_bad_rows: bool


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Raises `InputError` for a value that is out of range, or for options that contradict each other."""

    # The network's shape
    arch: str | None = None
    ablation: str | None = None
    max_turns: int | None = None
    max_tokens: int | None = None
    vocabulary_size: int | None = None
    embedding_size: int | None = None
    hidden_size: int | None = None
    match_size: int | None = None
    maps: int | None = None
    # The initial weights
    encoder: str | None = None
    tune_encoder: bool = False
    init: str | os.PathLike[str] | None = None
    embeddings: str | os.PathLike[str] | None = None
    teacher: str | None = None
    # Optimisation
    loss: str = "listwise"
    negatives: str = "sampled"
    batch_size: int | None = None
    learning_rate: float = 3e-3
    dropout: float | None = None
    balance: bool = False
    seed: int = 0
    # When to stop
    minutes: float | None = None
    epochs: int | None = None
    steps: int | None = None
    patience: int = 4
    # The run
    resume: bool = False
    force: bool = False
    device: str = "auto"
    progress: bool = True
    # Reading the files
    columns: Mapping[str, str] | None = None
    roles: Mapping[str, str] | None = None
    date_order: str | None = None
    encoding: str | None = None
    skip_bad_rows: bool = False

    def __post_init__(self) -> None:
        self._check_initial_weights()
        self._check_hyperparameters()
        if self.resume and self.force:
            raise InputError("--resume continues from the checkpoint, and --force replaces it; choose one")

    @classmethod
    def from_keywords(cls, keywords: TrainingKeywords) -> Self:
        """Raises `InputError` for an unknown keyword, with the most similar option."""
        known = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in known:
                similar = get_close_matches(name, known, n=1)
                remedy = f"did you mean {similar[0]!r}?" if similar else f"choose from {', '.join(known)}"
                raise InputError(f"train has no option {name!r}; {remedy}")
        return cls(**keywords)

    @property
    def layout(self) -> Layout:
        return Layout(self.columns or {}, self.roles or {}, self.date_order, self.encoding, self.skip_bad_rows)

    @property
    def shape(self) -> dict[str, Any]:
        """The fields of `NetworkConfig` that the user has set."""
        values = {field.name: getattr(self, field.name, None) for field in fields(NetworkConfig)}
        return {name: value for name, value in values.items() if value is not None}

    @property
    def weight_sources(self) -> dict[str, str]:
        """The options that name initial weights, with their values. `--init none` names none."""
        sources = {"encoder": self.encoder, "init": self.init, "embeddings": self.embeddings, "teacher": self.teacher}
        given = {option: os.fspath(value) for option, value in sources.items() if value}
        if given.get("init") == "none" and not Path("none").is_dir():
            del given["init"]
        return given

    @property
    def freezes_encoder(self) -> bool:
        return bool(self.encoder) and not self.tune_encoder

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The options of the optimisation and its budget, by name."""
        return {name: getattr(self, name) for name in _HYPERPARAMETERS}

    def network_config(self) -> NetworkConfig:
        """The config of a new network. Raises `InputError` for a bad architecture, ablation or size."""
        defaults = _TEACHER_DEFAULTS if self.teacher else {}
        return new_config(**defaults | self.shape)

    def _check_initial_weights(self) -> None:
        given = list(self.weight_sources)
        if len(given) > 1:
            raise InputError(f"--{given[0]} and --{given[1]} both say where the weights start; choose one")
        if self.tune_encoder and not self.encoder:
            raise InputError("--tune-encoder needs --encoder, which names the transformer to tune")
        if self.encoder or self.teacher:
            arch = self.network_config().arch
            if not find_architecture(arch).takes_pretrained:
                raise InputError(f"--{given[0]} is for the hybrid architecture, not for {arch}; drop one of the two")

    def _check_hyperparameters(self) -> None:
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
        for name in ("epochs", "steps"):
            if getattr(self, name) is not None:
                check_count(getattr(self, name), name)
        if self.batch_size is not None:
            check_count(self.batch_size, "batch_size", minimum=2)
        if self.dropout is not None:
            check_range(self.dropout, "dropout", 0, 0.9)
