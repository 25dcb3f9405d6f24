"""The papers' studies on any corpus: architectures, ablations, and the most turns read. A second run resumes."""

import json
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import typer

from matcher import Matcher
from matcher.data.sources import Source
from matcher.evaluation.metrics import confidence_interval
from matcher.evaluation.ranking import by_context_length, means, measure, read_groups
from matcher.models.registry import ARCHITECTURES
from matcher.runtime.matcher import engine_of
from matcher.training import train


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


def run(folder: Path, options: dict, data: Path, valid: Path | None, test: Path, minutes: float) -> dict:
    settings = {"data": data.name, "test": test.name, "minutes": minutes}
    if (done := folder / "result.json").exists():
        if (result := json.loads(done.read_text()))["settings"] != settings:
            raise typer.BadParameter(f"{done} has other settings; choose a new output folder")
        return result
    steps = train(data, folder / "model", valid=valid, minutes=minutes, resume=True, **options).steps
    with Matcher.load(folder / "model") as matcher:
        outcomes = measure(engine_of(matcher), read_groups(Source(test)))
    hits = outcomes.model[:, 0]
    lengths = {name: hits[rows].mean() for name, rows in by_context_length(outcomes.groups).items()}
    result = {"settings": settings, "steps": steps, "hits": hits.tolist(), "lengths": lengths} | means(outcomes.model)
    done.with_suffix(".partial").write_text(json.dumps(result))
    done.with_suffix(".partial").replace(done)
    shutil.rmtree(folder / "model")
    (folder / "model.checkpoint").unlink()
    return result


def table(title: str, results: dict[str, dict]) -> str:
    first = next(iter(results.values()))
    heads = ["Run", "Steps", "R10@1", "Against the first", "MAP", *(f"{name} turns" for name in first["lengths"])]
    lines = [f"## {title}", "", f"| {' | '.join(heads)} |", "|---" * len(heads) + "|"]
    for name, result in results.items():
        change = np.subtract(result["hits"], first["hits"])  # paired, since all runs meet the same groups
        noise = abs(change.mean()) <= 1.96 * change.std() / len(change) ** 0.5
        verdict = "" if result is first else f"{change.mean():+.3f}{' (within noise)' * bool(noise)}"
        rest = (f"{value:.3f}" for value in (result["map"], *result["lengths"].values()))
        lines.append(f"| {name} | {result['steps']} | {result['recall@1']:.3f} | {verdict} | {' | '.join(rest)} |")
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
    data: Path, test: Path, out: Path, valid: Path | None = None, minutes: float = 2, turns: str = "1,2,5,15"
) -> None:
    """Train each run for the same time, and write OUT/study.md and OUT/study.png."""
    studies = {
        title: {name: run(out / name, options, data, valid, test, minutes) for name, options in runs.items()}
        for title, runs in plan([int(count) for count in turns.split(",")]).items()
    }
    (out / "study.md").write_text("\n".join(table(*study) for study in studies.items()), encoding="utf-8")
    plot(studies, out / "study.png")
    print(out / "study.md")


if __name__ == "__main__":
    typer.run(main)
