"""A training run's state in one safetensors file, replaced atomically."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from matcher.models.config import NetworkConfig
from matcher.runtime.errors import ModelError
from matcher.runtime.outputs import open_output

FORMAT_VERSION = 3


@dataclass
class Progress:
    step: int = 0
    epoch: int = 0
    batch: int = 0  # within the epoch
    seconds: float = 0.0
    best_loss: float | None = None
    setbacks: int = 0  # validations since the best one
    slowdown: float = 1.0  # caps the learning rate, as a share of its peak; it falls with each of those
    validated: int | None = None  # how many validation groups are behind `best_loss`; None means all
    is_published: bool = False  # whether the run has ended, and written its model


@dataclass(frozen=True)
class Checkpoint:
    config: NetworkConfig
    tokenizer: str
    data: str  # a signature of the training data
    trained_chats: bytes
    seen_before: bytes = b""  # those of them that the starting model had trained on, which validation avoids
    options: dict[str, Any] | None = None  # those that a resumed run must repeat; formats 1 and 2 have none
    progress: Progress = field(default_factory=Progress)
    tensors: dict[str, Tensor] = field(default_factory=dict)

    @property
    def is_before_format_3(self) -> bool:
        return self.options is None

    def section(self, name: str) -> dict[str, Tensor]:
        return {key.removeprefix(f"{name}/"): t for key, t in self.tensors.items() if key.startswith(f"{name}/")}


def checkpoint_path(out: Path) -> Path:
    """Beside the model folder, which holds only finished work."""
    return out.resolve().with_name(out.resolve().name + ".checkpoint")


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    state = {
        "format_version": FORMAT_VERSION,
        "config": asdict(checkpoint.config),
        "tokenizer": checkpoint.tokenizer,
        "data": checkpoint.data,
        "trained_chats": checkpoint.trained_chats.hex(),
        "progress": asdict(checkpoint.progress),
        "seen_before": checkpoint.seen_before.hex(),
        "options": checkpoint.options,
    }
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in checkpoint.tensors.items()}
    with open_output(path, private=True, noun="checkpoint") as file:
        file.write(safetensors.torch.save(tensors, metadata={"matcher": json.dumps(state)}))


def load_checkpoint(path: Path) -> Checkpoint:
    with _reading(path) as state:
        options = state.get("options")
        if options:
            options.pop("pretrained_embeddings", None)  # some checkpoints list it, but it follows from the others
        return Checkpoint(
            config=NetworkConfig(**state["config"]),
            tokenizer=state["tokenizer"],
            data=state["data"],
            trained_chats=bytes.fromhex(state["trained_chats"]),
            seen_before=bytes.fromhex(state.get("seen_before", "")),
            options=options,
            progress=Progress(**state["progress"]),
            tensors=safetensors.torch.load_file(path),
        )


def mark_published(path: Path) -> None:
    checkpoint = load_checkpoint(path)
    checkpoint.progress.is_published = True
    save_checkpoint(path, checkpoint)


def read_progress(path: Path) -> Progress:
    with _reading(path) as state:
        return Progress(**state["progress"])


@contextmanager
def _reading(path: Path) -> Iterator[dict[str, Any]]:
    """The state in the file's header. An error in the `with` block becomes a `ModelError` too."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            state = json.loads((file.metadata() or {})["matcher"])
        if state["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"{path} has checkpoint format {state['format_version']}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade reply-matcher"
            )
        yield state
    except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path} is not a whole checkpoint ({error}); give --force in place of --resume") from None
