"""What `config.json` says of a model, checked against its graphs. An edit by hand would silently change scores."""

import json
from typing import Any

from ..errors import ModelError
from ..folder import CONFIG, Manifest, ModelFolder
from .sessions import open_on_cpu, session_options

FACTS_KEY = "matcher"  # in the metadata of the graph `context`
_FIELDS = (
    *("architecture", "max_turns", "max_tokens", "lengths", "margin", "fuses", "vector_size", "vector_weight"),
    *("precision", "calibration", "reply_piece", "meanings", "sparse", "variant"),
)


def scoring_facts(manifest: Manifest) -> dict[str, Any]:
    """The fields that affect a score or a probability."""
    return {name: getattr(manifest, name) for name in _FIELDS}


def check_facts(folder: ModelFolder) -> None:
    """Raises `ModelError`, which names the field, if the config is not the one that the graphs were exported with."""
    manifest, session = folder.manifest, open_on_cpu(folder, "context", session_options(folder))
    recorded = session.get_modelmeta().custom_metadata_map.get(FACTS_KEY)
    if recorded:
        exported = json.loads(recorded)
    else:  # graphs of formats 1 and 2 record only their shapes and types
        summaries = next(found for found in session.get_inputs() if found.name == "turn_summaries")
        exported = {"max_turns": summaries.shape[1], "precision": "fp16" if "float16" in summaries.type else "fp32"}
        suffixes = (name.removeprefix("encode-").removesuffix(".onnx") for name in folder.files)
        longest = max(int(suffix) for suffix in suffixes if suffix.isdigit())
        # With a margin, the longest bucket was rounded up by two tokens at most.
        fits = manifest.max_tokens in range(longest - 2 * bool(manifest.margin), longest + 1)
        exported["max_tokens"] = manifest.network.get("max_tokens") if fits else longest
    for name, value in exported.items():
        stated = getattr(manifest, name)
        if stated != value:
            raise ModelError(
                f"{folder.path / CONFIG} says that {name} is {stated!r}, and the graphs were exported with {value!r}; "
                "undo the edit, or copy the whole model folder again"
            )
