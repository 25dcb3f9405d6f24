"""A pretrained transformer from Hugging Face, or from a folder."""

from dataclasses import dataclass
from typing import Any

import torch
from tokenizers import normalizers
from torch import Tensor

from matcher.models.encoders import TransformerEncoder
from matcher.models.padding import unit
from matcher.runtime.errors import ModelError
from matcher.runtime.text.tokens import TextTokenizer, pad_ids
from matcher.training.encoders.pooling_config import ADVICE, read_pooling_config

_RESERVED_POSITIONS = 4  # for special tokens, and for the offset at which some models start counting
_PROBES = ("when do you open", "refund", "a")
_TOLERANCE = 1e-3  # in each number of a unit vector


@dataclass(frozen=True)
class Pretrained:
    settings: dict[str, Any]
    tokenizer: str
    encoder: TransformerEncoder
    token_limit: int  # of a message

    def vectors(self, texts: list[str], max_tokens: int = 4) -> Tensor:
        """The model's own vector for each short text."""
        tokenizer = TextTokenizer(self.tokenizer, max_tokens)
        ids = torch.from_numpy(pad_ids([tokenizer.ids(text)[0] for text in texts], max_tokens))
        with torch.no_grad():
            return torch.cat([self.encoder(batch).sentence for batch in ids.split(256)])


def position_limit(settings: dict[str, Any]) -> int:
    """The most tokens of a message that an encoder with these settings has position embeddings for."""
    positions = settings["config"].get("max_position_embeddings", 10**6)
    return positions - _RESERVED_POSITIONS - len(settings.get("prompt_ids", []))


def load_pretrained(name: str, max_tokens: int) -> Pretrained:
    """Raises `ModelError` if the model cannot be loaded, would give wrong vectors, or cannot read `max_tokens`."""
    from transformers import AutoModel, AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
        model = AutoModel.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelError(f"cannot load the pretrained model {name!r} ({cause}); check its name or folder") from None
    special = [tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id]
    # Id 0 stands for padding here, so no text may yield it.
    if None in special or 0 not in special or not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelError(f"{name!r} is not a BERT-like encoder; try sentence-transformers/all-MiniLM-L6-v2")
    pooling_config, backend = read_pooling_config(name), tokenizer.backend_tokenizer
    if pooling_config.lower_case:
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [backend.normalizer])])
    prompt = tokenizer.encode(pooling_config.prompt.strip(), add_special_tokens=False)
    settings = {
        "config": {key: value for key, value in model.config.to_dict().items() if not key.startswith("_")},
        "special_ids": special,
        "pooling": pooling_config.pooling,
        "prompt_ids": prompt,
        "pools_prompt": pooling_config.pools_prompt,
    }
    limit = position_limit(settings)
    if max_tokens > limit:
        raise ModelError(f"{name!r} reads at most {limit} tokens; lower --max-tokens")
    own_limit = (pooling_config.token_limit or tokenizer.model_max_length) - 2 - len(prompt)
    encoder = TransformerEncoder(settings, model).eval()
    pretrained = Pretrained(settings, backend.to_str(), encoder, min(max_tokens, own_limit))
    probes = [text for text in _PROBES if len(tokenizer.tokenize(text)) <= min(own_limit, limit)]
    _check_vectors(name, pretrained, probes, pooling_config.prompt, padded_length=min(limit, 32))
    return pretrained


def _check_vectors(name: str, pretrained: Pretrained, texts: list[str], prompt: str, padded_length: int) -> None:
    """Raise `ModelError` unless padded texts get the vectors that sentence-transformers gives each by itself.

    Some models read a mask of padding in their own way, and would give every text one vector without any error.
    """
    from sentence_transformers import SentenceTransformer

    try:
        own = SentenceTransformer(name, device="cpu", model_kwargs={"dtype": torch.float32})
        expected = own.encode(texts, prompt=prompt, batch_size=1, convert_to_tensor=True, show_progress_bar=False)
        error = float((unit(pretrained.vectors(texts, padded_length)) - unit(expected)).abs().max())
    except (OSError, RuntimeError, ValueError, TypeError, IndexError) as failure:
        cause = str(failure).partition("\n")[0]
        raise ModelError(f"{name!r} cannot be run on padded texts ({cause}); {ADVICE}") from None
    if not error <= _TOLERANCE:
        raise ModelError(f"on padded texts, {name!r} gives other vectors here than in its own library; {ADVICE}")
