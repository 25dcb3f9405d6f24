"""What one run of the recipe was asked for."""

import random
from dataclasses import dataclass
from pathlib import Path

from matcher.data.records import Group
from matcher.data.sources import Source
from matcher.evaluation.ranking import read_groups
from matcher.training.recipe.corpora import PublicData, write_live_chats, written_chats

_VALIDATION_GROUPS = 500  # of each file


@dataclass(frozen=True)
class Encoder:
    """A sentence encoder that users will download. `files` pins the SHA-256 of its weights and its tokenizer."""

    repository: str
    revision: str
    files: dict[str, str]


MINILM = Encoder(
    "sentence-transformers/all-MiniLM-L6-v2",
    "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    {
        "model.safetensors": "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
        "tokenizer.json": "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
    },
)
MULTILINGUAL_MINILM = Encoder(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    {
        "model.safetensors": "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
        "tokenizer.json": "2c3387be76557bd40970cec13153b3bbf80407865484b209e655e5e4729076b8",
    },
)


@dataclass(frozen=True)
class Plan:
    data: PublicData
    written: Path  # the repository's `recipes` folder
    work: Path
    out: Path  # laid out as the package's `runtime`
    seed: int = 0
    scale: float = 1.0  # multiplies the data and the steps of every model
    device: str = "auto"
    without: str | None = None  # a subject that the tagger leaves out, to be measured on
    english: Encoder = MINILM  # it teaches the starter, and is part of `starter-large`
    multilingual: Encoder = MULTILINGUAL_MINILM
    word_teacher: str = "sentence-transformers/all-mpnet-base-v2"  # gives the reader's word vectors

    def scaled(self, count: int, least: int = 2) -> int:
        return max(least, round(count * self.scale))

    def model(self, name: str) -> Path:
        """The starter that this run has made, or else the package's."""
        return self.work / name if (self.work / f"{name}.done").exists() else Path(name)

    def write_chats(self, model: str, most: int = 20_000) -> list[Path]:
        """The files that a model trains on, with at most so many chats in each."""
        corpora = {name: Source(path).chats() for name, path in self.data.chats.items()}
        files = []
        for name, chats in (corpora | {"written": written_chats(self.written)}).items():
            files.append(self.work / f"{model}-chats/{name}.jsonl")
            write_live_chats(chats, files[-1], self.seed, self.scaled(most, least=12))
        return files

    def validation(self) -> list[Group]:
        rng, count = random.Random(self.seed), self.scaled(_VALIDATION_GROUPS, least=10)
        by_file = (read_groups(Source(path), self.seed) for path in (*self.data.groups, self.data.new_subject))
        return [group for groups in by_file for group in rng.sample(groups, min(count, len(groups)))]
