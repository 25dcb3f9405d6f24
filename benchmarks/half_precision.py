"""What fp16 arithmetic does to a model's scores and accuracy, in PyTorch on a CPU."""

from pathlib import Path

import typer

from matcher import Matcher
from matcher.data.sources import Source
from matcher.evaluation.ranking import metric_table, read_groups
from matcher.export.precision import try_fp16
from matcher.export.weights import load_network
from matcher.runtime.graphs.jobs import Job
from matcher.runtime.matcher import engine_of


def main(test: Path, model: Path | None = None, groups: int = 1000) -> None:
    engine, sample = engine_of(Matcher.load(model, device="cpu")), read_groups(Source(test))[:groups]
    jobs = [Job(group.turns[-engine.manifest.max_turns :], group.candidates) for group in sample]
    trial = try_fp16(load_network(engine.folder), engine.tokenizer, jobs)
    print(f"A logit moves by {trial.error:.3f} at most, and values stay {trial.headroom:.0f}× below overflow.")
    for name, scores in (("fp32", trial.exact), ("fp16", trial.half)):
        print(f"{name}: R10@1 {metric_table(sample, scores)[:, 0].mean():.4f}")


if __name__ == "__main__":
    typer.run(main)
