"""Step 1 of every architecture: one state for each token of a message."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from matcher.models.config import NetworkConfig
from matcher.models.gru import Gru
from matcher.models.padding import MASKED_LOGIT, unit

EMBEDDING_STD = 0.15
# A multilingual table is most of its model's weights, and one language's chats touch few of its rows.
_MAX_TUNED_WORDS = 100_000
POOLINGS = ("mean", "cls", "max")


class Tokens(NamedTuple):
    embedded: Tensor  # [batch, L, embedding], zero where padded
    states: Tensor  # [batch, L, hidden], zero where padded
    mask: Tensor  # [batch, L]
    sentence: Tensor | None = None  # [batch, hidden]: a pretrained encoder's own vector for the message

    def pooled(self) -> Tensor:
        """Mean and max pooling of the states, [batch, 2 × hidden]."""
        mean = self.states.sum(dim=1) / self.mask.sum(dim=1, keepdim=True).clamp(min=1)
        # max() has the cheaper gradient, and amax() the cheaper graph.
        peak = self.states.max(dim=1).values if self.states.requires_grad else self.states.amax(dim=1)
        # ReLU makes the maximum the same with and without padding, whose states are zero.
        return torch.cat([mean, torch.relu(peak).to(mean.dtype)], dim=1)


class WordEncoder(nn.Module):
    """Word embeddings, and layers that give each token a state from itself and the tokens before it."""

    hidden_size: int

    def __init__(self, config: NetworkConfig, dropout: float) -> None:
        super().__init__()
        self.embedding_size = config.embedding_size
        self.embedding = nn.Embedding(config.vocabulary_size, config.embedding_size)
        nn.init.normal_(self.embedding.weight, std=EMBEDDING_STD)
        self.dropout = nn.Dropout(dropout)

    def forward(self, ids: Tensor) -> Tokens:
        embedded = self.embedding(ids)
        mask = (ids > 0).to(embedded.dtype)
        if self.training:  # one draw for all of a message's tokens, since a CPU draws random numbers slowly
            embedded = embedded * self.dropout(torch.ones_like(embedded[:, :1]))
        embedded = embedded * mask.unsqueeze(-1)
        return Tokens(embedded, self.states(embedded, mask), mask)

    def states(self, embedded: Tensor, mask: Tensor) -> Tensor:
        """[batch, L, embedding] to [batch, L, hidden], zero where padded."""
        raise NotImplementedError


class GruEncoder(WordEncoder):
    def __init__(self, config: NetworkConfig, dropout: float) -> None:
        super().__init__(config, dropout)
        self.hidden_size = config.hidden_size
        self.gru = Gru(config.embedding_size, config.hidden_size)

    def states(self, embedded: Tensor, mask: Tensor) -> Tensor:
        return self.gru(embedded, mask)


class ConvolutionEncoder(WordEncoder):
    """Gated convolutions (Dauphin et al., 2017), half as wide as the GRU that they replace, and with no steps in time.

    They look only backwards, so padding never reaches a real token. With two layers, a state has read seven tokens.
    """

    def __init__(self, config: NetworkConfig, dropout: float) -> None:
        super().__init__(config, dropout)
        self.hidden_size = size = max(1, config.hidden_size // 2)
        self.narrow = nn.Linear(config.embedding_size, size, bias=False)
        nn.init.normal_(self.narrow.weight, std=0.5 / (EMBEDDING_STD * config.embedding_size**0.5))
        self.layers = nn.ModuleList(nn.Linear(3 * size, 2 * size) for _ in range(config.convolutions))

    def states(self, embedded: Tensor, mask: Tensor) -> Tensor:
        states = self.narrow(embedded)
        for depth, layer in enumerate(self.layers):
            # One matrix product over all windows, where `Conv1d` would run a small one for each message.
            gap = 2**depth
            before = F.pad(states, (0, 0, 2 * gap, 0))
            windows = torch.cat([before[:, : -2 * gap], before[:, gap:-gap], states], dim=2)  # [batch, L, 3 × hidden]
            states = states + F.glu(layer(windows), dim=2)
        return states * mask.unsqueeze(-1).to(states.dtype)


class TransformerEncoder(nn.Module):
    """A BERT-like model. It adds its prompt and its first and last token, so ids mean the same for every encoder."""

    def __init__(self, settings: dict[str, Any], model: Any = None) -> None:
        """Without `model`, a new one is built from the settings, for weights to be loaded into."""
        from transformers import AutoConfig, AutoModel

        super().__init__()
        first, self.closing, self.padding = settings["special_ids"]
        self.opening = [first, *settings.get("prompt_ids", [])]
        self.pooling = settings.get("pooling", "mean")
        self.first_pooled = 0 if len(self.opening) == 1 or settings["pools_prompt"] else len(self.opening)
        if model is None:
            config = AutoConfig.for_model(**settings["config"])
            model = AutoModel.from_config(config, attn_implementation="eager", dtype=torch.float32)
        self.model = model
        if hasattr(self.model, "pooler"):
            self.model.pooler = None
        words = self.model.get_input_embeddings()
        words.requires_grad_(words.num_embeddings <= _MAX_TUNED_WORDS)
        self.embedding_size = words.embedding_dim
        self.hidden_size = model.config.hidden_size

    def forward(self, ids: Tensor) -> Tokens:
        embedded = self.model.get_input_embeddings()(ids)
        real = (ids > 0).long()
        one, zero = torch.ones_like(real[:, :1]), torch.zeros_like(real[:, :1])
        before = [one] * len(self.opening)
        # Each is [batch, opening + L + 1]: the text between its special tokens.
        attended = torch.cat([*before, one, real], dim=1)
        closing = attended - torch.cat([*before, real, zero], dim=1)
        marked = torch.cat([*(one * token for token in self.opening), ids, zero], dim=1) + closing * self.closing
        marked = marked + (1 - attended) * self.padding
        weights = attended.to(embedded.dtype)
        # A ready-made bias gives the simplest graph, but MPNet takes one only in recent versions of transformers.
        is_mpnet = self.model.config.model_type == "mpnet"
        padding = attended if is_mpnet else ((1 - weights) * MASKED_LOGIT)[:, None, None, :]
        states = self.model(input_ids=marked, attention_mask=padding).last_hidden_state * weights.unsqueeze(-1)
        mask = real.to(embedded.dtype)
        sentence = self._pool(states[:, self.first_pooled :], weights[:, self.first_pooled :].unsqueeze(-1))
        return Tokens(
            embedded * mask.unsqueeze(-1), states[:, len(self.opening) : -1] * mask.unsqueeze(-1), mask, sentence
        )

    def vectors(self, ids: Tensor) -> Tensor:
        """Each message's unit vector. They are compared by cosine, whether or not the model normalises them."""
        return unit(self(ids).sentence)

    def _pool(self, states: Tensor, weights: Tensor) -> Tensor:
        if self.pooling == "cls":
            return states[:, 0]
        if self.pooling == "max":
            return (states + (1 - weights) * MASKED_LOGIT).amax(dim=1)
        return states.sum(dim=1) / weights.sum(dim=1)
