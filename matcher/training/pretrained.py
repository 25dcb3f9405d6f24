"""A pretrained transformer from Hugging Face, or from a folder."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from matcher.models.encoders import TransformerEncoder
from matcher.runtime.errors import ModelError
from matcher.runtime.text.tokens import TextTokenizer, pad_ids


@dataclass(frozen=True)
class Pretrained:
    settings: dict[str, Any]
    tokenizer: str
    weights: dict[str, Tensor]

    def load_into(self, encoder: TransformerEncoder) -> TransformerEncoder:
        encoder.model.load_state_dict({name: self.weights[name] for name in encoder.model.state_dict()})
        return encoder

    def vectors(self, texts: list[str]) -> Tensor:
        """The model's own vector for each short text."""
        encoder, tokenizer = self.load_into(TransformerEncoder(self.settings)).eval(), TextTokenizer(self.tokenizer, 4)
        ids = torch.from_numpy(pad_ids([tokenizer.ids(text)[0] for text in texts], 4))
        with torch.no_grad():
            return torch.cat([encoder(batch).sentence for batch in ids.split(256)])


def load_pretrained(name: str, max_tokens: int) -> Pretrained:
    from transformers import AutoModel, AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name)
        model = AutoModel.from_pretrained(name, dtype=torch.float32)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelError(f"cannot load the pretrained model {name!r} ({cause}); check its name or folder") from None
    special = [tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id]
    # Id 0 stands for padding here, so no text may yield it.
    if None in special or 0 not in special or not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelError(f"{name!r} is not a BERT-like encoder; try sentence-transformers/all-MiniLM-L6-v2")
    if max_tokens > (most := getattr(model.config, "max_position_embeddings", 10**6) - 4):
        raise ModelError(f"{name!r} reads at most {most} tokens; lower --max-tokens")
    config = {key: value for key, value in model.config.to_dict().items() if not key.startswith("_")}
    return Pretrained(
        {"config": config, "special_ids": special}, tokenizer.backend_tokenizer.to_str(), model.state_dict()
    )
