"""What fp16 arithmetic does to a model's scores and accuracy, in PyTorch on a CPU."""

from pathlib import Path

import numpy as np
import typer

from matcher import Matcher
from matcher.data.sources import Source
from matcher.evaluation.ranking import metric_table, read_groups
from matcher.export.parity import torch_scores
from matcher.export.precision import measure_fp16
from matcher.export.weights import load_network
from matcher.runtime.plan import Job


def main(test: Path, model: Path | None = None) -> None:
    engine, groups = Matcher.load(model, device="cpu")._engine, read_groups(Source(test))
    jobs = [Job(tuple(group.turns[-engine.manifest.max_turns :]), tuple(group.candidates)) for group in groups]
    error, headroom = measure_fp16(load_network(engine.folder), engine.tokenizer, jobs)
    print(f"A logit moves by {error:.3f} at most, and values stay {headroom:.0f}× below overflow.")
    for name, network in (("fp32", load_network(engine.folder)), ("fp16", load_network(engine.folder).half())):
        scores = [np.float32(torch_scores(network, engine.tokenizer, job)) for job in jobs]
        print(f"{name}: R10@1 {metric_table(groups, scores)[:, 0].mean():.4f}")


if __name__ == "__main__":
    typer.run(main)
