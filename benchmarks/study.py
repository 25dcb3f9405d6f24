"""The papers' studies on any corpus: architectures, ablations, and the most turns read. A second run resumes."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import typer

from matcher.data.records import Group
from matcher.data.sources import Source
from matcher.evaluation.metrics import confidence_interval
from matcher.evaluation.ranking import by_context_length, means, metric_table, read_groups, scorable
from matcher.models.registry import ARCHITECTURES
from matcher.runtime.outputs import open_output
from matcher.runtime.text.tokens import TextTokenizer
from matcher.training.dataset.corpus import validation_corpus
from matcher.training.dataset.sources import TrainingSource, ValidationSource
from matcher.training.hardware.allocator import keep_freed_memory
from matcher.training.hardware.processes import join_processes
from matcher.training.loop.trainer import Trainer
from matcher.training.loop.validation import part_scores, validate
from matcher.training.options import TrainingOptions
from matcher.training.preparation import prepare

_VALIDATION_GROUPS = 200


def plan(turns: list[int]) -> dict[str, dict[str, dict]]:
    """Each study's runs, by name. Its first run is what the others are compared with."""
    plain = {arch: {"arch": arch} for arch in ("smn-dynamic", "smn-last", "smn-static", "dua", "hybrid")}
    studies = {"Architectures": plain}
    for title, arch in (("SMN ablations", "smn-dynamic"), ("DUA ablations", "dua")):
        studies[title] = {arch: plain[arch]} | {
            f"{arch} {a}": {"arch": arch, "ablation": a} for a in ARCHITECTURES[arch].ablations
        }
    windows = {f"smn-dynamic, {count} turns": {"arch": "smn-dynamic", "max_turns": count} for count in turns}
    return studies | {"Most turns read": {"smn-dynamic": plain["smn-dynamic"]} | windows}


def train_and_score(options: TrainingOptions, data: Path, valid: Path, test: list[Group], checkpoint: Path) -> list:
    """Each test group's scores. They come from PyTorch, since an export would only cost time."""
    source = TrainingSource(data, options.layout)
    groups = ValidationSource(read_groups(Source(valid))[:_VALIDATION_GROUPS], source)
    with join_processes(options.device) as processes:
        prepared = prepare(source, groups, options, checkpoint, processes.device, lambda *progress: None)
        network = Trainer(prepared, processes, checkpoint).run(lambda *progress: None)
        tokenizer = TextTokenizer(prepared.checkpoint.tokenizer, network.config.max_tokens)
        corpus = validation_corpus(test, tokenizer, network.config.max_turns)
        with processes.mixed_precision():
            blend = validate(part_scores(network, prepared.validation), prepared.validation).blend
            return np.split(part_scores(network, corpus) @ blend, corpus.starts[1:-1])


def run(folder: Path, shape: dict, data: Path, valid: Path, test: Path, budget: dict) -> dict:
    settings = {"data": str(data), "test": str(test)} | budget
    if (done := folder / "result.json").exists():
        if (result := json.loads(done.read_text()))["settings"] != settings:
            raise typer.BadParameter(f"{done} has other settings; choose a new output folder")
        return result
    folder.mkdir(parents=True, exist_ok=True)
    # The hybrid ranks against its whole batch. The others get the papers' loss, with one random wrong reply.
    loss = "listwise" if shape["arch"] == "hybrid" else "cross-entropy"
    options = TrainingOptions(**shape, **budget, loss=loss, patience=100, resume=True)
    groups, checkpoint = scorable(read_groups(Source(test))), folder / "model.checkpoint"
    metrics = metric_table(groups, train_and_score(options, data, valid, groups, checkpoint))
    lengths = {name: metrics[rows, 0].mean() for name, rows in by_context_length(groups).items()}
    result = {"settings": settings, "hits": metrics[:, 0].tolist(), "lengths": lengths} | means(metrics)
    with open_output(done) as file:
        file.write(json.dumps(result).encode())
    checkpoint.unlink()
    return result


def table(title: str, results: dict[str, dict]) -> str:
    first = next(iter(results.values()))
    heads = ["Run", "R10@1", "Against the first, at 95%", "MAP", *(f"{name} turns" for name in first["lengths"])]
    lines = [f"## {title}", "", f"| {' | '.join(heads)} |", "|---" * len(heads) + "|"]
    for name, result in results.items():
        change = np.subtract(result["hits"], first["hits"])  # paired, since all runs meet the same groups
        margin = 1.96 * change.std() / len(change) ** 0.5
        verdict = "" if result is first else f"{change.mean():+.3f} ± {margin:.3f}"
        rest = (f"{value:.3f}" for value in (result["map"], *result["lengths"].values()))
        lines.append(f"| {name} | {result['recall@1']:.3f} | {verdict} | {' | '.join(rest)} |")
    return "\n".join(lines) + "\n"


def plot(studies: dict[str, dict[str, dict]], path: Path) -> None:
    figure, panels = plt.subplots(2, 2, figsize=(11, 5.5), layout="constrained", sharex=True)
    for panel, (title, results) in zip(panels.flat, studies.items(), strict=True):
        values = np.array([result["recall@1"] for result in results.values()])
        bounds = np.array([confidence_interval(np.array(result["hits"])) for result in results.values()])
        panel.errorbar(values, list(results), xerr=np.abs(bounds.T - values), fmt="o", color="#1d4ed8", capsize=3)
        panel.set(title=title, xlabel="R10@1, with 95% intervals", ylim=(len(results) - 0.5, -0.5))
        panel.grid(axis="x", alpha=0.3)
    figure.savefig(path, dpi=100)


def main(
    data: Path,
    valid: Path,
    test: Path,
    out: Path,
    steps: int = 1000,
    batch_size: int = 32,
    seed: int = 0,
    turns: str = "1,2,5,15",
) -> None:
    """Train each run for the same steps on the same batches, and write OUT/study.md and OUT/study.png."""
    keep_freed_memory()
    budget = {"steps": steps, "batch_size": batch_size, "seed": seed}
    studies = {
        title: {name: run(out / name, shape, data, valid, test, budget) for name, shape in runs.items()}
        for title, runs in plan([int(count) for count in turns.split(",")]).items()
    }
    (out / "study.md").write_text("\n".join(table(*study) for study in studies.items()), encoding="utf-8")
    plot(studies, out / "study.png")
    print(out / "study.md")


if __name__ == "__main__":
    typer.run(main)
