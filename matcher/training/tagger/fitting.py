"""The training loop, and the export of its result."""

import gzip
import io
import logging
import random
import warnings
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from matcher.export.tracing import OPSET
from matcher.models.tagger import WORD_SIZE, Tagger
from matcher.runtime.masking.tagger import GRAPH, TAGS, WORDS, Inputs
from matcher.runtime.masking.tokens import FIRST_TRIGRAM
from matcher.runtime.text.tfidf import words
from matcher.training.hardware.bfloat16 import AvoidBfloat16, has_native_bfloat16
from matcher.training.tagger.examples import IGNORED, Example, Material, draw_epoch
from matcher.training.tagger.lexicon import Lexicon

logger = logging.getLogger(__name__)

_LEARNING_RATE, _WEIGHT_DECAY = 0.005, 0.05
_TRIGRAM_DROPOUT, _OWN_PART_DROPOUT = 0.25, 0.2
_FREQUENT = 8  # uses in the written chats, outside their details
_WARM_UP = 0.02  # of the steps


class WordVectors(nn.Module):
    """The lexicon's vectors stay as they are, so that words which training never met are read like those it did.

    A frequent word also learns a part of its own, since the teacher hardly tells "promo code" from "passcode".
    """

    def __init__(self, lexicon: Lexicon, frequent: list[int]) -> None:
        super().__init__()
        table = nn.Embedding.from_pretrained(torch.from_numpy(lexicon.vectors).float())
        self.projected = nn.Sequential(table, nn.Dropout(0.1), nn.Linear(table.embedding_dim, WORD_SIZE))
        self.own = nn.Embedding(len(frequent) + 1, WORD_SIZE, padding_idx=0)
        nn.init.zeros_(self.own.weight)
        self.places = nn.Buffer(torch.zeros(len(lexicon.vectors), dtype=torch.long))
        self.places[frequent] = torch.arange(1, len(frequent) + 1)

    def forward(self, rows: Tensor) -> Tensor:
        is_shown = torch.rand(rows.shape) >= _OWN_PART_DROPOUT * self.training
        return self.projected(rows) + self.own(self.places[rows] * is_shown)


class Rounded(nn.Module):
    """The words' vectors as they ship: already projected, and rounded to 255 levels."""

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.scale = nn.Buffer(vectors.abs().amax(dim=0) / 127)
        self.table = nn.Buffer((vectors / self.scale).round().half())  # TensorRT looks up no int8

    def forward(self, rows: Tensor) -> Tensor:
        return functional.embedding(rows, self.table).float() * self.scale


def fit(material: Material, lexicon: Lexicon, epochs: int, seed: int) -> Tagger:
    torch.manual_seed(seed)
    rng, network = random.Random(seed), Tagger(WordVectors(lexicon, _frequent_rows(material)))
    optimizers = _optimizers(network)
    muon_precision = nullcontext if has_native_bfloat16(torch.device("cpu")) else AvoidBfloat16
    for epoch in range(epochs):
        batches, total = draw_epoch(material, rng), 0.0
        for step, batch in enumerate(batches):
            done = (epoch + (step + 1) / len(batches)) / epochs
            loss = _loss(network, batch)
            network.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            for optimizer in optimizers:
                optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(done / _WARM_UP, 1 - done)
                with muon_precision():
                    optimizer.step()
            total += loss.item()
        logger.info("epoch %d of %d: loss %.4f", epoch + 1, epochs, total / len(batches))
    with torch.no_grad():
        network.word_vectors = Rounded(network.eval().word_vectors(torch.arange(len(lexicon.vectors))))
    return network.eval()


def _frequent_rows(material: Material) -> list[int]:
    parts = (part for chat in material.written for message in chat for part in message.parts if not part.kind)
    uses, rows = Counter(word for part in parts for word in words(part.text)), material.vocabulary.rows
    return [rows[word] for word, count in uses.items() if count >= _FREQUENT and word in rows]


def _loss(network: Tagger, batch: Example) -> Tensor:
    """To miss a detail is worse than to take it for one of another kind, so whether it is one is scored apart too."""
    tags = torch.from_numpy(batch.tags)
    known = tags != IGNORED
    rows, features, *others = map(torch.from_numpy, batch.inputs)
    # A word's letters say little that holds for the next word, so they are often hidden.
    is_hidden = torch.rand(features.shape) < _TRIGRAM_DROPOUT
    features = features.masked_fill((features >= FIRST_TRIGRAM) & is_hidden, 0)
    logits, tags = network.logits(rows, features, *others)[known], tags[known]
    is_detail = logits[:, 1:].logsumexp(dim=1) - logits[:, 0]
    of_detail = functional.binary_cross_entropy_with_logits(is_detail, (tags > 0).float())
    return of_detail + functional.cross_entropy(logits, tags, ignore_index=len(TAGS))  # which is any detail


def _optimizers(network: Tagger) -> list[torch.optim.Optimizer]:
    linears = (module for module in network.modules() if isinstance(module, nn.Linear) and module is not network.out)
    matrices = [linear.weight for linear in linears if min(linear.weight.shape) > 1]
    others = [one for one in network.parameters() if one.requires_grad and not any(one is other for other in matrices)]
    return [
        torch.optim.Muon(matrices, _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, _LEARNING_RATE, weight_decay=_WEIGHT_DECAY),
    ]


def save(network: Tagger, lexicon: Lexicon, example: Inputs, out: Path) -> None:
    """The graph is for one chat, with any number of tokens and messages."""
    axes = {name: {1: "messages" if name == "neighbours" else "tokens"} for name in (*Inputs._fields, "probabilities")}
    graph = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network,
            tuple(torch.from_numpy(part[:1]) for part in example),
            graph,  # type: ignore[arg-type]
            input_names=list(Inputs._fields),
            output_names=["probabilities"],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    out.mkdir(parents=True, exist_ok=True)
    (out / GRAPH).write_bytes(graph.getvalue())
    (out / WORDS).write_bytes(gzip.compress("\n".join(lexicon.as_written()).encode(), mtime=0))
