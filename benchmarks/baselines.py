"""What the runtime is timed against. Weights do not change the time, so the PyTorch ones are random."""

from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from matcher import Matcher
from matcher.evaluation.workloads import Sample
from matcher.export.folders import build_folder
from matcher.export.weights import round_to_stored
from matcher.models import build_network
from matcher.models.config import NetworkConfig
from matcher.models.network import Network
from matcher.runtime.engine import Engine
from matcher.runtime.folder import STARTER, TOKENIZER, ModelFolder
from matcher.runtime.graphs.devices import Device
from matcher.runtime.text.tokens import TextTokenizer, pad_ids
from matcher.runtime.threads.workers import usable_cpus

PAPER_MODELS = ("smn-dynamic", "dua")
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@cache
def tokenizer() -> TextTokenizer:
    return TextTokenizer((STARTER / TOKENIZER).read_text(encoding="utf-8"), 50)


def paper_network(arch: str) -> Network:
    return round_to_stored(build_network(NetworkConfig(arch, vocabulary_size=tokenizer().vocabulary_size)))


@cache
def model_folder(model: str) -> ModelFolder:
    """A folder, a starter, or one of the papers' architectures with random weights at the papers' sizes."""
    if model in PAPER_MODELS:
        return build_folder(paper_network(model), tokenizer().definition, b"", [1, 0])
    return ModelFolder.named(Path(model))


def load(arch: str, device: str = "cpu", threads: int | None = None) -> Matcher:
    """The starter, or a paper's architecture at the paper's sizes."""
    folder = model_folder("starter" if arch == "hybrid" else arch)
    return Matcher(Engine(folder, Device.parse(device), threads or usable_cpus()))


def pairs(sample: Sample) -> tuple[Tensor, Tensor]:
    """Context [pairs, turns, 50] and reply [pairs, 50]: the context is repeated for each candidate."""
    context, replies = (
        torch.from_numpy(pad_ids([tokenizer().ids(text)[0] for text in texts], 50))
        for texts in (sample.messages, sample.candidates)
    )
    return context.repeat(len(replies), 1, 1), replies


class EagerSmn(nn.Module):
    """SMN-dynamic as research code runs it: all pairs in a batch, padded to 50 tokens, in a loop over the turns."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(tokenizer().vocabulary_size, 200)
        self.gru, self.A = nn.GRU(200, 200, batch_first=True), nn.Linear(200, 200, bias=False)
        self.distil = nn.Sequential(nn.Conv2d(2, 8, 3), nn.ReLU(), nn.MaxPool2d(3), nn.Flatten(), nn.Linear(2048, 50))
        self.turn_gru = nn.GRU(50, 50, batch_first=True)
        self.attention, self.output = nn.Sequential(nn.Linear(250, 50), nn.Tanh(), nn.Linear(50, 1)), nn.Linear(50, 1)

    @torch.inference_mode()
    def forward(self, sample: Sample) -> Tensor:
        context, reply = pairs(sample)
        reply_words = self.embedding(reply)
        reply_states, vectors, finals = self.gru(reply_words)[0], [], []
        for turn in context.unbind(1):
            states = self.gru(words := self.embedding(turn))[0]
            matrices = torch.stack([words @ reply_words.mT, self.A(states) @ reply_states.mT], dim=1)
            vectors.append(torch.tanh(self.distil(matrices)))
            finals.append(states[:, -1])
        states = self.turn_gru(torch.stack(vectors, dim=1))[0]
        weights = self.attention(torch.cat([torch.stack(finals, dim=1), states], dim=2)).softmax(dim=1)
        return self.output((weights * states).sum(dim=1))


class EagerDua:
    """DUA pair by pair, ten pairs at a time, since its attention takes 44 MB a pair."""

    def __init__(self) -> None:
        self.network = paper_network("dua")

    @torch.inference_mode()
    def __call__(self, sample: Sample) -> Tensor:
        batches = zip(*(side.split(10) for side in pairs(sample)), strict=True)
        return torch.cat([self.network(turns, torch.ones_like(turns[..., 0]), reply) for turns, reply in batches])


class OnnxMiniLm:
    """all-MiniLM-L6-v2 on ONNX Runtime as a bi-encoder, in batches of like length."""

    def __init__(self) -> None:
        from huggingface_hub import hf_hub_download

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_cpus()
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow what is timed next
        graph, words = (
            hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in ("onnx/model.onnx", "tokenizer.json")
        )
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.tokenizer = Tokenizer.from_file(words)
        self.tokenizer.enable_padding()
        self.tokenizer.enable_truncation(256, direction="left")

    def embed(self, texts: list[str]) -> np.ndarray:
        order, vectors = np.argsort([len(text) for text in texts]), np.empty((len(texts), 384), np.float32)
        for start in range(0, len(texts), 32):
            rows = order[start : start + 32]
            ids = np.array([encoding.ids for encoding in self.tokenizer.encode_batch([texts[row] for row in rows])])
            mask = (ids > 0).astype(np.int64)
            states = self.session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
            vectors[rows] = (states * mask[..., None]).sum(axis=1)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def score(self, sample: Sample, known: np.ndarray | None = None) -> np.ndarray:
        candidates = self.embed(sample.candidates) if known is None else known
        return candidates @ self.embed([" ".join(sample.messages)])[0]
