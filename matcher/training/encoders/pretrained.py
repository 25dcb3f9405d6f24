"""A pretrained transformer from Hugging Face, or from a folder."""

from dataclasses import dataclass
from typing import Any

import torch
from tokenizers import normalizers
from torch import Tensor

from matcher.models.encoders import TransformerEncoder
from matcher.runtime.errors import ModelError
from matcher.runtime.text.tokens import TextTokenizer, pad_ids
from matcher.training.encoders.pooling_config import read_usage


@dataclass(frozen=True)
class Pretrained:
    settings: dict[str, Any]
    tokenizer: str
    encoder: TransformerEncoder
    most_tokens: int  # of a message

    def vectors(self, texts: list[str], max_tokens: int = 4) -> Tensor:
        """The model's own vector for each short text."""
        tokenizer = TextTokenizer(self.tokenizer, max_tokens)
        ids = torch.from_numpy(pad_ids([tokenizer.ids(text)[0] for text in texts], max_tokens))
        with torch.no_grad():
            return torch.cat([self.encoder(batch).sentence for batch in ids.split(256)])


def load_pretrained(name: str, max_tokens: int) -> Pretrained:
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
    usage, backend = read_usage(name), tokenizer.backend_tokenizer
    if usage.lower_case:
        backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), *filter(None, [backend.normalizer])])
    prompt = tokenizer.encode(usage.prompt.strip(), add_special_tokens=False)
    if max_tokens > (most := getattr(model.config, "max_position_embeddings", 10**6) - 4 - len(prompt)):
        raise ModelError(f"{name!r} reads at most {most} tokens; lower --max-tokens")
    settings = {
        "config": {key: value for key, value in model.config.to_dict().items() if not key.startswith("_")},
        "special_ids": special,
        "pooling": usage.pooling,
        "prompt_ids": prompt,
        "pools_prompt": usage.pools_prompt,
    }
    most_tokens = min(max_tokens, (usage.most_tokens or tokenizer.model_max_length) - 2 - len(prompt))
    return Pretrained(settings, backend.to_str(), TransformerEncoder(settings, model).eval(), most_tokens)
