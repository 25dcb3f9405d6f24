"""An encoder's pooling, prompt and token limit, read from its sentence-transformers files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

from matcher.models.encoders import POOLINGS
from matcher.runtime.errors import ModelError

ADVICE = "try sentence-transformers/all-MiniLM-L6-v2, or learn from this one with --teacher"
# Older files have a flag for each way of pooling. Dividing by the root of the length changes no cosine.
_POOLING_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max", "mean_sqrt_len_tokens": "mean"}


@dataclass(frozen=True)
class PoolingConfig:
    pooling: str = "mean"
    prompt: str = ""
    pools_prompt: bool = True
    token_limit: int | None = None  # with the prompt and the first and last token
    lower_case: bool = False


def read_pooling_config(name: str) -> PoolingConfig:
    """A plain transformer has none of these files, and gets the defaults."""
    try:
        modules = {module["type"].rpartition(".")[2]: module["path"] for module in _read(name, "modules.json") or []}
        if not modules:
            return PoolingConfig()
        others = sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"})
        if others:
            raise ModelError(f"{name!r} ends in a {' and a '.join(others)} layer, which is not run here; {ADVICE}")
        pooling = _read(name, f"{modules['Pooling']}/config.json")
        transformer = _read(name, "sentence_bert_config.json") or {}
        general = _read(name, "config_sentence_transformers.json") or {}
        # A message is encoded once for both roles, and for symmetric tasks such models recommend the query prompt.
        prompt = (general.get("prompts") or {}).get(general.get("default_prompt_name") or "query") or ""
        return PoolingConfig(
            _pooling_mode(name, pooling),
            prompt,
            pooling.get("include_prompt", True),
            transformer.get("max_seq_length"),
            bool(transformer.get("do_lower_case")),
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(
            f"cannot read how {name!r} pools its tokens ({type(error).__name__}: {error}); fetch or copy it again"
        ) from None


def _pooling_mode(name: str, settings: dict[str, Any]) -> str:
    flags = [key.removeprefix("pooling_mode_") for key, on in settings.items() if on and "pooling_mode_" in key]
    named = settings.get("pooling_mode") or flags or "mean"
    modes = [_POOLING_FLAGS.get(mode, mode) for mode in ([named] if isinstance(named, str) else named)]
    if len(modes) > 1 or modes[0] not in POOLINGS:
        raise ModelError(
            f"{name!r} pools by {' and '.join(modes)}; choose an encoder with one of {', '.join(POOLINGS)}"
        )
    return modes[0]


def _read(name: str, file: str) -> Any:
    """A JSON file of a folder or a repository, or None if it has none."""
    try:
        path = Path(name, file) if Path(name).is_dir() else Path(hf_hub_download(name, file))
        return json.loads(path.read_bytes())
    except LocalEntryNotFoundError as error:
        # A mirror's plain 404 comes here too. Offline, the cache may have noted that there is no such file.
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        if status != 404 and try_to_load_from_cache(name, file) is None:
            raise ModelError(f"cannot fetch {file} of {name!r}, which says how it is read; go online once") from None
        return None
    except (FileNotFoundError, EntryNotFoundError):
        return None
