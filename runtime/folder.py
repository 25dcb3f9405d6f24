"""The model folder's format."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from .errors import ModelError
from .pretrained_starters import assemble

FORMAT_VERSION = 3
_GPU_GRAPHS_SINCE = 3
STARTER = Path(__file__).resolve().with_name("starter")
PRETRAINED_STARTERS = ("starter-large", "starter-multilingual")  # folders beside it, whose encoders are downloaded

CONFIG = "config.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "model.safetensors"  # the graphs hold no large tensor: they point into this file
TRAINED_CHATS = "trained-chats.bin"
CARD = "README.md"
FP16_VARIANT = " fp16"

InputShapes = dict[str, list[int | str]]  # by input; a named axis is dynamic


@dataclass(frozen=True)
class Manifest:
    """What `config.json` holds."""

    architecture: str
    max_turns: int
    max_tokens: int
    lengths: list[int]  # the buckets, shortest first
    margin: int  # a text fits a bucket below the longest only with this much padding
    fuses: bool
    vector_size: int
    vector_weight: float  # the vector score's weight in the logit
    precision: str
    calibration: list[float]  # slope and bias
    network: dict[str, Any]  # to build the PyTorch network again
    gpu_inputs: dict[str, InputShapes]  # for each graph that a GPU runs
    files: dict[str, str]  # SHA-256 by name
    reply_piece: int = 0  # if set, a reply is matched in pieces of this length, and their matching vectors add up
    meanings: bool = False  # whether a turn's vector was distilled from a sentence encoder
    sparse: bool = False  # whether a CPU looks up equal terms, in place of running `match` graphs
    pool_calibration: dict[str, float] | list[float] | None = None  # a list in format 1
    training: dict[str, Any] = field(default_factory=dict)
    # For each `store` and `tile` graph, the bytes of its "weights" and of its work on each "conversation" and "item".
    # It is empty if the folder has no GPU graphs that this release can run.
    gpu_bytes: dict[str, dict[str, int]] = field(default_factory=dict)
    variant: str = ""  # what changes its scores though the weights are the same: other axes, or fp16

    @property
    def fingerprint(self) -> str:
        """A digest of everything that determines a score."""
        return checksum((self.files[WEIGHTS] + self.files[TOKENIZER] + self.variant).encode())[:16]

    @property
    def weights_fingerprint(self) -> str:
        """The same for each precision that the model is exported at."""
        return replace(self, variant=self.variant.removesuffix(FP16_VARIANT)).fingerprint

    @property
    def has_transformer(self) -> bool:
        """Whether a new text passes through a pretrained encoder, which takes many times as long."""
        return bool(self.network.get("transformer") or self.network.get("frozen"))

    def write(self, folder: Path) -> None:
        config = {"format_version": FORMAT_VERSION} | asdict(self)
        (folder / CONFIG).write_text(json.dumps(config, indent=1) + "\n", encoding="utf-8")


@dataclass(frozen=True)
class ModelFolder:
    """A folder, read whole and checked. Replacing it on disk does not disturb a process that has loaded it."""

    path: Path
    manifest: Manifest
    files: dict[str, bytes] = field(repr=False)

    @property
    def location(self) -> str:
        """The name or path to load this model by. The starters move with the package, so they have no path."""
        return bundled_names().get(self.path, str(self.path))

    @property
    def is_bundled(self) -> bool:
        return self.location != str(self.path)

    @property
    def renewal(self) -> str:
        """The remedy for a graph that an earlier release did not write."""
        return f"run `matcher export {self.path}`, which keeps its scores and its fingerprint"

    @classmethod
    def named(cls, name: Path) -> "ModelFolder":
        """A starter's name stands for the bundled model, unless a folder has that name."""
        if str(name) in PRETRAINED_STARTERS and not (name / CONFIG).exists():
            package, small = STARTER.with_name(name.name), cls.read(STARTER).files
            weights, tokenizer = assemble(package, small[WEIGHTS], small[TOKENIZER])
            made = {WEIGHTS: weights, TOKENIZER: tokenizer, TRAINED_CHATS: small[TRAINED_CHATS]}
            return cls.read(package, made)
        return cls.read(STARTER if name == Path("starter") and not name.exists() else name)

    @classmethod
    def read(cls, path: Path, given: dict[str, bytes] | None = None) -> "ModelFolder":
        """`given` holds files that are not on disk. They are checked like the rest."""
        manifest = read_manifest(path)
        files = {}
        for name, expected in manifest.files.items():
            try:
                files[name] = given[name] if given and name in given else (path / name).read_bytes()
            except OSError as error:
                raise ModelError(f"cannot read {path / name}: {error.strerror}; copy the whole model folder") from None
            if checksum(files[name]) != expected:
                raise ModelError(
                    f"{path / name} is damaged or belongs to another model: its checksum is not the one in {CONFIG}; "
                    "copy the whole model folder again"
                )
        return cls(path.resolve(), manifest, files)


def bundled_names() -> dict[Path, str]:
    """The name that loads each of the package's models, by its folder. The default one needs none."""
    return {STARTER.resolve(): ""} | {STARTER.with_name(name).resolve(): name for name in PRETRAINED_STARTERS}


def read_manifest(path: Path) -> Manifest:
    if not (path / CONFIG).is_file():
        raise ModelError(
            f"{path} is not a model folder: it has no {CONFIG}; give the folder that `matcher train` wrote"
        )
    try:
        config = json.loads((path / CONFIG).read_bytes())
        version = config.pop("format_version")
        if version > FORMAT_VERSION:
            raise ModelError(
                f"{path} has model format {version}, and this release reads up to {FORMAT_VERSION}; "
                "upgrade reply-matcher"
            )
        if version < _GPU_GRAPHS_SINCE:
            config["gpu_bytes"] = {}
        manifest = Manifest(**config)
        missing = {WEIGHTS, TOKENIZER, *graph_files(manifest)} - manifest.files.keys()
        if missing:
            raise KeyError(min(missing))
        return manifest
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(
            f"{path / CONFIG} is damaged, or is not a matcher model's ({type(error).__name__}: {error}); "
            "copy the whole model folder again"
        ) from None


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def match_shapes(lengths: Sequence[int], reply_piece: int) -> list[tuple[int, int]]:
    """The turn's and the reply's length in each `match` graph."""
    return list(product(lengths, [reply_piece] if reply_piece else lengths))


def cpu_graphs(manifest: Manifest) -> list[str]:
    """The graphs of the CPU's plan."""
    if manifest.sparse:
        return ["encode-turn", "encode-reply", "logits"]
    lengths = manifest.lengths
    return [
        *(f"encode-{length}" for length in lengths),
        *(f"fuse-{length}" for length in lengths if manifest.fuses),
        *(f"match-{turn}x{reply}" for turn, reply in match_shapes(lengths, manifest.reply_piece)),
        "context",
        "accumulate",
    ]


def gpu_lengths(lengths: Sequence[int]) -> list[int]:
    """The buckets that a GPU runs at: up to two, since each takes its own share of the device's memory."""
    return sorted({lengths[min(len(lengths) // 2, 2)], lengths[-1]})


def engine_graphs(manifest: Manifest) -> list[str]:
    """The graphs that TensorRT engine files are built from."""
    return [f"encode-{manifest.lengths[-1]}", "score"]


def graph_files(manifest: Manifest) -> list[str]:
    on_gpu = ("blank", "keep", *manifest.gpu_bytes) if manifest.gpu_bytes else ()
    graphs = (*cpu_graphs(manifest), *on_gpu, *engine_graphs(manifest), "context", "explain")
    return [f"{name}.onnx" for name in dict.fromkeys(graphs)]
