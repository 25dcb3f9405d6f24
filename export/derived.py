"""The single graph and the engine files that are exported from a model, and go stale when it is trained again."""

import json
from pathlib import Path

from matcher.runtime.folder import CONFIG, read_manifest

PRODUCER = "reply-matcher"  # an ONNX file names its producer in its first bytes
SINGLE_GRAPH = "single.onnx"
ENGINES = "tensorrt"
ENGINE_FACTS = "engines.json"
ENGINE_FILES = (ENGINE_FACTS, "encode.engine", "score.engine")


def stale_exports(folder: Path, fingerprint: str) -> dict[Path, str]:
    """What in a model folder would not fit the model of this fingerprint, each with the `--format` that made it."""
    manifest = read_manifest(folder)
    stale: dict[Path, str] = {}
    if manifest.weights_fingerprint != fingerprint:
        others = (path for path in folder.glob("*.onnx") if path.name not in manifest.files)
        stale |= dict.fromkeys(filter(is_our_graph, others), "single")
    for metadata in folder.glob(f"*/{ENGINE_FACTS}"):
        # Beside a config of their own, engines belong to a copy of an older model.
        if _built_for(metadata) not in (None, fingerprint) and not metadata.with_name(CONFIG).exists():
            stale[metadata.parent] = "tensorrt"
    return stale


def removable_files(folder: Path, export: Path) -> list[Path]:
    """The files of a stale export in its default place. One that the user named or linked is theirs to remove."""
    if export.is_symlink() or export not in (folder / SINGLE_GRAPH, folder / ENGINES):
        return []
    if not export.is_dir():
        return [export]
    inside = list(export.iterdir())
    ours = [path for path in inside if path.name in ENGINE_FILES]
    return [export] if ours == inside else ours


def partial_files(folder: Path) -> list[Path]:
    """The partial files that a killed export may have left."""
    return [folder / f".{SINGLE_GRAPH}.partial", *(folder / ENGINES / f".{name}.partial" for name in ENGINE_FILES)]


def is_our_graph(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return PRODUCER.encode() in file.read(32)
    except OSError:
        return False


def _built_for(metadata: Path) -> str | None:
    try:
        return json.loads(metadata.read_bytes())["fingerprint"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
