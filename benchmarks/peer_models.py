"""The alternatives, each in its quickest form: static vectors in model2vec, and int8 transformers on ONNX Runtime."""

import random
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from model2vec import StaticModel
from model2vec.distill import distill_from_model
from onnxruntime.quantization import quantize_dynamic
from torch import Tensor, nn
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.baselines import MINILM
from matcher.runtime.text.chats import Example
from matcher.runtime.threads.workers import usable_cpus

CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TURN_COUNTS = (1, 2, 4, 10)  # a peer reads this many of the last messages, joined
_MOST_TOKENS = 128
_TEXTS_PER_RUN = 16


class BiEncoder:
    """A cosine of two vectors. It keeps each candidate's, and each list's as one matrix."""

    def __init__(self, embed: Callable[[list[str]], np.ndarray]) -> None:
        self.embed, self._vectors, self._lists = embed, {}, {}

    def forget(self) -> None:
        self._vectors.clear()
        self._lists.clear()

    def score(self, context: str, candidates: Sequence[str]) -> np.ndarray:
        if (key := tuple(candidates)) not in self._lists:
            if new := [text for text in candidates if text not in self._vectors]:
                self._vectors |= zip(new, self.embed(new), strict=True)
            self._lists[key] = np.array([self._vectors[text] for text in candidates])
        return self._lists[key] @ self.embed([context])[0]


class CrossEncoder:
    def __init__(self, file: Path) -> None:
        self._run = _Int8Transformer(file, CROSS_ENCODER)

    def forget(self) -> None:
        """It reads each pair anew, so it has nothing to keep."""

    def score(self, context: str, candidates: Sequence[str]) -> np.ndarray:
        return self._run([(context, text) for text in candidates])[:, 0]


def load_peer(path: Path) -> BiEncoder | CrossEncoder:
    """What one of the `save_` functions wrote."""
    if path.is_dir():
        return BiEncoder(StaticModel.from_pretrained(path).encode)
    return (
        CrossEncoder(path) if path.suffixes[-2:] == [".cross", ".onnx"] else BiEncoder(_Int8Transformer(path, MINILM))
    )


def save_static(path: Path) -> None:
    """model2vec's own distillation of MiniLM."""
    model = distill_from_model(AutoModel.from_pretrained(MINILM), AutoTokenizer.from_pretrained(MINILM), device="cpu")
    model.save_pretrained(path)


def save_tuned_static(path: Path, start: Path, examples: Sequence[Example], minutes: float) -> None:
    model = StaticModel.from_pretrained(start)
    vectors = model.embedding if model.weights is None else model.embedding * model.weights[:, None]
    vectors = torch.tensor(vectors / vectors.std(), dtype=torch.float32)
    table = nn.EmbeddingBag.from_pretrained(vectors, freeze=False, sparse=True)

    def embed(texts: list[str]) -> Tensor:
        ids = model.tokenize(texts)
        starts = torch.tensor([0, *map(len, ids[:-1])]).cumsum(0)
        return nn.functional.normalize(table(torch.tensor([token for row in ids for token in row]), starts))

    _tune(embed, torch.optim.SparseAdam(table.parameters(), lr=0.05), examples, 256, minutes)
    StaticModel(table.weight.detach().numpy(), model.tokenizer, normalize=True).save_pretrained(path)


def save_minilm(path: Path, examples: Sequence[Example] = (), minutes: float = 0) -> None:
    network, tokenizer = _MeanOfStates(), _tokenizer(MINILM)

    def embed(texts: list[str]) -> Tensor:
        order = np.argsort([len(text) for text in texts])
        parts = [
            network(**tokenizer([texts[row] for row in rows], padding=True, truncation=True, return_tensors="pt"))
            for rows in np.array_split(order, 3)
        ]
        return torch.cat(parts)[np.argsort(order)]

    if minutes:
        _tune(embed, torch.optim.AdamW(network.parameters(), lr=1e-4, fused=True), examples, 32, minutes)
    _save_int8(network, path)


def save_cross_encoder(path: Path) -> None:
    _save_int8(_PairLogit(), path)


def _tune(
    embed: Callable[[list[str]], Tensor],
    optimizer: torch.optim.Optimizer,
    examples: Sequence[Example],
    batch_size: int,
    minutes: float,
) -> None:
    """In-batch negatives, with a rate that falls to zero at the end of the minutes, which are those of the CPU."""
    rng, rate, start = random.Random(0), optimizer.param_groups[0]["lr"], time.process_time()
    while (spent := (time.process_time() - start) / (60 * minutes)) < 1:
        optimizer.param_groups[0]["lr"] = rate * min(20 * spent, 1 - spent)
        batch = {reply: turns for turns, reply in rng.sample(examples, batch_size)}
        count = rng.choice(TURN_COUNTS[:-1])
        contexts = [" ".join(turn.text for turn in turns[-count:]) for turns in batch.values()]
        logits = 20 * embed(contexts) @ embed(list(batch)).T
        optimizer.zero_grad()
        nn.functional.cross_entropy(logits, torch.arange(len(batch))).backward()
        optimizer.step()


class _MeanOfStates(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModel.from_pretrained(MINILM, attn_implementation="eager")

    def forward(self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor) -> Tensor:
        states = self.model(input_ids, _as_bias(attention_mask), token_type_ids).last_hidden_state
        return nn.functional.normalize((states * attention_mask[..., None]).sum(dim=1))


class _PairLogit(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.model = AutoModelForSequenceClassification.from_pretrained(CROSS_ENCODER, attn_implementation="eager")

    def forward(self, input_ids: Tensor, token_type_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.model(input_ids, _as_bias(attention_mask), token_type_ids).logits


def _as_bias(mask: Tensor) -> Tensor:
    """The form of a mask that transformers passes on unchanged, and so can be traced."""
    return (1.0 - mask[:, None, None, :]) * -1e4


def _tokenizer(name: str) -> AutoTokenizer:
    return AutoTokenizer.from_pretrained(name, truncation_side="left", model_max_length=_MOST_TOKENS)


def _save_int8(network: nn.Module, path: Path) -> None:
    names = ["input_ids", "token_type_ids", "attention_mask"]
    examples, axes = tuple(torch.ones(2, 8, dtype=torch.long) for _ in names), {0: "texts", 1: "length"}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        full = Path(folder, "full.onnx")
        options = {"input_names": names, "dynamic_axes": dict.fromkeys(names, axes), "dynamo": False}
        torch.onnx.export(network.eval(), examples, full, opset_version=17, **options)
        quantize_dynamic(full, path, op_types_to_quantize=["MatMul"], per_channel=True)


class _Int8Transformer:
    """Runs texts, or pairs of them, in batches of like length."""

    def __init__(self, file: Path, name: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = usable_cpus(), 3
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow what is timed next
        self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        self._tokenizer = _tokenizer(name).backend_tokenizer
        self._tokenizer.enable_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS, direction="left")

    def __call__(self, texts: Sequence[str | tuple[str, str]]) -> np.ndarray:
        order, outputs = np.argsort([len("".join(text)) for text in texts]), []
        for start in range(0, len(texts), _TEXTS_PER_RUN):
            encodings = self._tokenizer.encode_batch([texts[row] for row in order[start : start + _TEXTS_PER_RUN]])
            inputs = {
                "input_ids": np.array([encoding.ids for encoding in encodings]),
                "token_type_ids": np.array([encoding.type_ids for encoding in encodings]),
                "attention_mask": np.array([encoding.attention_mask for encoding in encodings]),
            }
            outputs += self._session.run(None, inputs)
        return np.concatenate(outputs)[np.argsort(order)]
