"""One page on this machine's GPU: the tests, `doctor` and latency, for each provider that loads.

Each step has a process of its own, so a provider that crashes is reported and the others still run.
"""

import json
import multiprocessing
import os
import platform
import subprocess
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import date
from pathlib import Path
from typing import NamedTuple

import torch
import typer

from benchmarks.baselines import PAPER_MODELS
from benchmarks.gpu_timing import Timing, eager_device, time_provider
from matcher.runtime.graphs.devices import Device
from matcher.runtime.threads.workers import usable_cpus
from tests.gpus import GPUS, why_missing

ROOT = Path(__file__).parents[1]
_LOG_LINES = 40


class Section(NamedTuple):
    title: str
    passed: bool
    text: str


def table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        return f"| {' | '.join(' '.join(str(cell).replace('|', '/').split()) for cell in cells)} |"

    return "\n".join([line(titles), "|---" * len(titles) + "|", *map(line, rows)])


def last_lines(run: subprocess.CompletedProcess[str]) -> str:
    lines = [*run.stderr.splitlines(), *run.stdout.splitlines()][-_LOG_LINES:]
    return "\n".join(["```text", *lines, f"exit status {run.returncode}", "```"])


def run_module(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, errors="replace")


def tests_section(keyword: str) -> Section:
    options = "-q", "-m", "gpu", "-k", keyword, "--tb=line", "-rfEs", "-p", "no:benchmark"
    run = run_module("pytest", str(ROOT / "tests" / "test_gpu.py"), *options, MATCHER_REQUIRE_GPUS=keyword)
    return Section("Tests", run.returncode == 0, last_lines(run))


def doctor_section(device: str) -> Section:
    run = run_module("matcher", "doctor", "--device", device, "--json")
    try:
        found = json.loads(run.stdout)
    except ValueError:
        return Section("Doctor", False, last_lines(run))
    rows = [*found["versions"].items()]
    if found["adapter"]:
        rows.append(("adapter", found["adapter"]))
    if found["parity"] is not None:
        rows.append(("largest difference from the CPU's scores", f"{found['parity']:.1e}"))
    for provider, counts in found["operators"].items():
        rows.append((provider, ", ".join(f"{count} {name}" for name, count in counts.items())))
    rows += [("note", note) for note in found["notes"]] + [("**problem**", text) for text in found["problems"]]
    return Section("Doctor", run.returncode == 0, table(("Check, with the starter", "Result"), rows))


def latency_section(device: str, models: Sequence[str], corpus: Path | None, requests: int) -> Section:
    if Device(device).is_emulated():
        return Section(
            "Latency", True, "Not measured: this adapter runs on the CPU, and says nothing of a GPU's speed."
        )
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            timings = process.submit(time_provider, device, models, corpus, requests).result()
    except Exception as error:  # whatever went wrong belongs in the report
        return Section("Latency", False, f"The benchmark failed: {error!r}")
    method = f"Medians of {requests} requests of 10 turns, from {corpus.name if corpus else 'generated text'}."
    return Section("Latency", True, f"{method}\n\n{latency_table(device, timings)}")


def latency_table(device: str, timings: Sequence[Timing]) -> str:
    eager = f"eager PyTorch on {eager_device().type}"
    titles = "Model", "Candidates", "Case", f"{device}, ms", "CPU, ms", f"{eager}, ms", "Over the CPU", "Over eager"
    rows = (
        (
            *(timing.model, timing.candidates, timing.case),
            *(f"{ms:.2f}" for ms in (timing.gpu, timing.cpu, timing.eager)),
            *(f"{ms / timing.gpu:.2f}×" for ms in (timing.cpu, timing.eager)),
        )
        for timing in timings
    )
    return table(titles, rows)


def output_of(*command: str) -> str:
    try:
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return "none found"


def machine_table() -> str:
    cards = output_of("nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader")
    rows = [
        ("date", date.today()),
        ("commit", output_of("git", "describe", "--always", "--dirty")),
        ("system", f"{platform.platform()}, {usable_cpus()} usable CPUs"),
        ("NVIDIA card, memory and driver", cards),
        ("PyTorch", f"{torch.__version__}, on {eager_device().type}"),
    ]
    return table(("Machine", ""), rows)


def page(sections: dict[str, list[Section]], missing: dict[str, str]) -> str:
    verdicts = [(name, f"not run: {reason}") for name, reason in missing.items()]
    details = []
    for name, own in sections.items():
        failed = [section.title.lower() for section in own if not section.passed]
        verdicts.append((name, f"**failed**: {', '.join(failed)}" if failed else "passed"))
        details += [f"## {name}", *(f"### {section.title}\n\n{section.text}" for section in own)]
    return "\n\n".join(["# GPU report", machine_table(), table(("Part", "Result"), verdicts), *details]) + "\n"


def main(
    out: Path = Path("build/gpu-report.md"),
    model: list[str] | None = None,
    corpus: Path | None = None,
    requests: int = typer.Option(10, min=1, max=20),
) -> None:
    """--model adds a model to time. Fails if a step fails, or if no provider loads."""
    out.parent.mkdir(parents=True, exist_ok=True)
    missing = {device: reason for device in GPUS if (reason := why_missing(device))}
    models, sections = ["starter", *PAPER_MODELS, *(model or ())], {}
    for device in (device for device in GPUS if device not in missing):
        print(f"Trying {device}, which takes some minutes.", file=sys.stderr)
        sections[device] = [
            tests_section(device),
            doctor_section(device),
            latency_section(device, models, corpus, requests),
        ]
    if torch.cuda.is_available():
        sections["training"] = [tests_section("training")]
    else:
        missing["training"] = "PyTorch has no CUDA device"
    out.write_text(page(sections, missing), encoding="utf-8")
    print(out)
    raise typer.Exit(not sections or not all(section.passed for own in sections.values() for section in own))


if __name__ == "__main__":
    typer.run(main)
