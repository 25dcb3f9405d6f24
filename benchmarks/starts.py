"""Which start to choose: each is trained for the same time on a corpus's first chats and on all, and then tested.

The networks are scored in PyTorch, which spares each run its export.
"""

from pathlib import Path

import numpy as np
import typer

from matcher.data.sources import Source
from matcher.evaluation.ranking import metric_table, read_groups
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.corpus import validation_corpus
from matcher.training.dataset.sources import TrainingSource
from matcher.training.encoders.frozen import encode_messages
from matcher.training.hardware.allocator import keep_freed_memory
from matcher.training.hardware.processes import join_processes
from matcher.training.loop.trainer import Trainer
from matcher.training.loop.validation import part_scores, validate
from matcher.training.options import TrainingOptions
from matcher.training.preparation import prepare

_FEW_CHATS = 200


def start_options(start: str, encoder: str, minutes: float) -> TrainingOptions:
    if start in ("frozen", "tuned"):
        return TrainingOptions(encoder=encoder, tune_encoder=start == "tuned", minutes=minutes)
    return TrainingOptions(init=start, minutes=minutes)


def trial(data: TrainingSource, test: Path, options: TrainingOptions, checkpoint: Path) -> tuple[int, float]:
    """The steps made, and R10@1. Validation is on chats that `train` holds out, as for a team with no other file."""

    def quiet(*progress: object) -> None:
        pass

    with join_processes("auto") as processes:
        run = prepare(data, None, options, checkpoint, processes.device, quiet)
        network = Trainer(run, processes, checkpoint).run(quiet)
    blend = validate(part_scores(network, run.validation), run.validation).blend
    groups, config = read_groups(Source(test)), network.config
    corpus = validation_corpus(groups, TextTokenizer(run.checkpoint.tokenizer, config.max_tokens), config.max_turns)
    if config.frozen:
        encode_messages(network, [corpus], False, processes.device, quiet)
    scores = np.split(part_scores(network, corpus) @ blend, corpus.starts[1:-1])
    return run.checkpoint.progress.step, float(metric_table(groups, scores)[:, 0].mean())


def main(
    chats: Path,
    test: Path,
    scratch: Path,
    starts: str = "starter,starter-large,none,frozen,tuned",
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2",
    minutes: tuple[float, float] = (1, 3),
) -> None:
    """A start is `frozen` or `tuned`, with --encoder, or else a value of --init. SCRATCH keeps stored vectors."""
    keep_freed_memory()
    scratch.mkdir(exist_ok=True)
    records = [[turn.as_dict() for turn in chat.turns] for chat in Source(chats).chats()]
    for start in starts.split(","):
        for count, budget in zip((_FEW_CHATS, len(records)), minutes, strict=True):
            data = TrainingSource([{"messages": messages} for messages in records[:count]])
            steps, recall = trial(data, test, start_options(start, encoder, budget), scratch / "run.checkpoint")
            print(f"{start}, {count} chats, {budget:g} minutes: R10@1 {recall:.3f} after {steps} steps", flush=True)


if __name__ == "__main__":
    typer.run(main)
