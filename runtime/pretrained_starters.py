"""The files of `starter-large` and `starter-multilingual` that the package lacks, put together from their sources.

Each has its own layers, a sentence encoder that comes from its makers' repository, and a small model: the starter, or
one of its own.
"""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np

from .errors import ModelError
from .text.pairs import TokenizerPair

logger = logging.getLogger(__name__)

SOURCES = "sources.json"  # the encoder's repository, its files' checksums, and the layout of the weights
LAYERS = "layers.safetensors"  # each weight that is neither the encoder's nor the starter's
SMALL_TOKENIZER = "small-tokenizer.json"  # if its small model is not the starter
ENCODER_WEIGHTS, ENCODER_TOKENIZER = "model.safetensors", "tokenizer.json"
SMALL_PREFIX, ENCODER_PREFIX = "small.", "encoder.model."

_TYPES = {"F16": "<f2", "F32": "<f4"}


def assemble(package: Path, starter_weights: bytes, starter_tokenizer: bytes) -> tuple[bytes, bytes]:
    """The model's weights and its tokenizer. The encoder is downloaded if the Hugging Face cache lacks it."""
    try:
        sources, layers = json.loads((package / SOURCES).read_bytes()), (package / LAYERS).read_bytes()
        tokenizer = starter_tokenizer if sources["starter"] else (package / SMALL_TOKENIZER).read_bytes()
    except (OSError, ValueError) as error:
        raise ModelError(f"{package.name} is damaged ({error}); install reply-matcher again") from None
    if sources["starter"] not in (None, hashlib.sha256(starter_weights).hexdigest()):
        raise ModelError(f"{package.name} was built for another starter; install reply-matcher again")
    encoder_weights, encoder_tokenizer = (
        fetch(sources, name, package.name) for name in (ENCODER_WEIGHTS, ENCODER_TOKENIZER)
    )
    tensors = _tensors(starter_weights, SMALL_PREFIX) | _tensors(encoder_weights, ENCODER_PREFIX) | _tensors(layers)
    header = sources["header"].encode()
    places = json.loads(header)
    in_order = sorted(places, key=lambda name: places[name]["data_offsets"])
    data = (tensors[name].astype("<f2", copy=False).data for name in in_order)
    weights = b"".join([len(header).to_bytes(8, "little"), header, *data])
    pair = TokenizerPair(tokenizer.decode(), encoder_tokenizer.decode(), sources["encoder_max_tokens"])
    return weights, pair.definition.encode()


def fetch(sources: dict[str, Any], name: str, model: str) -> bytes:
    """One of the encoder's files, with its checksum checked. The network is used only if the cache has no good copy."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, expected = sources["repository"], sources["files"][name]
    revisions = (sources["revision"], "main")  # a mirror may serve only the main branch
    cached = {revision: try_to_load_from_cache(repository, name, revision=revision) for revision in revisions}
    for path in cached.values():
        content = _read_if_intact(path, expected) if isinstance(path, str) else None
        if content:
            return content
    logger.info("downloading %s of %s, which %s needs once", name, repository, model)
    errors = []
    for revision in revisions:
        try:
            path = hf_hub_download(repository, name, revision=revision, force_download=bool(cached[revision]))
        except Exception as error:  # the hub's errors and its HTTP client's have no common base
            errors.append(error)
            continue
        content = _read_if_intact(path, expected)
        if content:
            return content
    if len(errors) == len(revisions):
        cause = str(errors[0]).partition("\n")[0].partition(". ")[0]
        raise ModelError(
            f"{model} needs {name} of {repository} from Hugging Face, and cannot download it ({cause}). "
            f"On a machine with a connection, run `matcher export {model} --out FOLDER`; "
            f"then copy that folder here, and load it in place of {model}"
        ) from errors[0]
    raise ModelError(
        f"{name} of {repository} is not the file that {model} was trained with: its checksum differs. "
        "Delete it from the Hugging Face cache, check any mirror in HF_ENDPOINT, and load the model again"
    )


def read_header(weights: bytes) -> str:
    """The JSON at the start of a safetensors file."""
    return weights[8 : 8 + int.from_bytes(weights[:8], "little")].decode()


def _read_if_intact(path: str, checksum: str) -> bytes | None:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return None
    return content if hashlib.sha256(content).hexdigest() == checksum else None


def _tensors(weights: bytes, prefix: str = "") -> dict[str, np.ndarray]:
    """The floating-point tensors of a safetensors file, flat and without a copy."""
    header = read_header(weights)
    data = memoryview(weights)[8 + len(header.encode()) :]
    return {
        prefix + name: np.frombuffer(data[slice(*entry["data_offsets"])], _TYPES[entry["dtype"]])
        for name, entry in json.loads(header).items()
        if entry.get("dtype") in _TYPES
    }
