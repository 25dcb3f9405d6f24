"""Accuracy and latency beside the fastest alternatives. It needs the `peers` extra.

Each command keeps its models and figures in the folder OUT, and adds to what is there.
"""

import json
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import typer

from benchmarks import peer_models
from benchmarks.peer_models import TURN_COUNTS, BiEncoder, CrossEncoder, load_peer
from matcher import Matcher
from matcher.data.records import Group
from matcher.data.sources import Source
from matcher.evaluation import ranking
from matcher.evaluation.workloads import Sample, corpus_samples
from matcher.training.hardware.allocator import keep_freed_memory

app = typer.Typer()
Peer = BiEncoder | CrossEncoder


def read(out: Path) -> dict[str, dict[str, Any]]:
    return json.loads(file.read_text()) if (file := out / "figures.json").exists() else {}


def record(out: Path, name: str, **figures: object) -> None:
    out.mkdir(parents=True, exist_ok=True)
    results = read(out)
    (out / "figures.json").write_text(json.dumps(results | {name: results.get(name, {}) | figures}, indent=1))
    print(name, figures, flush=True)


def recall(groups: Sequence[Group], scores: Sequence[np.ndarray]) -> float:
    return round(float(ranking.metric_table(groups, scores)[:, 0].mean()), 3)


def peer_recall(peer: Peer, groups: Sequence[Group], turns: int) -> float:
    contexts = (" ".join(turn.text for turn in group.turns[-turns:]) for group in groups)
    return recall(groups, [peer.score(text, group.candidates) for text, group in zip(contexts, groups, strict=True)])


@app.command()
def peers(train: Path, valid: Path, test: Path, out: Path, minutes: float = 2, only: str | None = None) -> None:
    """Each peer's R10@1. The tuned ones train for MINUTES, and VALID chooses how many turns each peer reads."""
    keep_freed_memory()
    out.mkdir(parents=True, exist_ok=True)
    examples = [example for chat in Source(train) for example in chat.examples()]
    tuning = {"examples": examples, "minutes": minutes}
    makers: dict[str, tuple[str, Callable[[Path], None]]] = {
        "model2vec": ("static", peer_models.save_static),
        "model2vec, tuned": ("static-tuned", partial(peer_models.save_tuned_static, start=out / "static", **tuning)),
        "MiniLM int8": ("minilm.onnx", peer_models.save_minilm),
        "MiniLM int8, tuned": ("minilm-tuned.onnx", partial(peer_models.save_minilm, **tuning)),
        "cross-encoder int8": ("ms-marco.cross.onnx", peer_models.save_cross_encoder),
    }
    valid_groups, test_groups = ranking.read_groups(Source(valid)), ranking.read_groups(Source(test))
    for name, (file, save) in makers.items():
        if name in read(out) or only not in (None, name):
            continue
        save(out / file)
        peer = load_peer(out / file)
        is_slow = isinstance(peer, CrossEncoder)  # it gets only the first groups of each file
        turns = max(TURN_COUNTS, key=partial(peer_recall, peer, valid_groups[: 100 if is_slow else 500]))
        tested = test_groups[:500] if is_slow else test_groups
        record(out, name, file=file, turns=turns, recall=peer_recall(peer, tested, turns))


@app.command()
def ours(test: Path, out: Path, name: str, model: str = "starter") -> None:
    """The R10@1 of a model of this package."""
    groups = ranking.read_groups(Source(test))
    with Matcher.load(model) as matcher:
        scores = [matcher.score(group.messages, group.candidates) for group in groups]
    record(out, name, model=model, recall=recall(groups, scores))


def prepare_peer(peer: Peer, turns: int, sample: Sample, case: str) -> Callable[[], object]:
    peer.forget()
    if case == "warm" and isinstance(peer, BiEncoder):
        peer.score("hello", sample.candidates)
    return lambda: peer.score(" ".join(sample.messages[-turns:]), sample.candidates)


def prepare_ours(matcher: Matcher, sample: Sample, case: str) -> Callable[[], object]:
    return sample.prepare(matcher, case)


@app.command()
def latency(data: Path, out: Path, requests: int = 10, cpu_time: bool = False) -> None:
    """10 turns × 100 candidates, cold and warm, for all that OUT holds. They take turns.

    On a busy machine, give it one core with `taskset`, and --cpu-time.
    """
    clock = time.process_time if cpu_time else time.perf_counter

    def timed(call: Callable[[], object]) -> float:
        start = clock()
        call()
        return clock() - start

    sides = {
        name: partial(prepare_ours, Matcher.load(entry["model"], device="cpu"))
        if "model" in entry
        else partial(prepare_peer, load_peer(out / entry["file"]), entry["turns"])
        for name, entry in read(out).items()
    }
    samples = corpus_samples(Source(data))[:requests]
    for case in ("warm", "cold"):  # in this order, the tokenizers have met the words before the cold requests
        rounds = [{name: timed(prepare(sample, case)) for name, prepare in sides.items()} for sample in samples]
        for name in sides:
            record(out, name, **{case: round(1000 * median(seconds[name] for seconds in rounds), 2)})


@app.command()
def plot(out: Path, picture: Path) -> None:
    """Draw accuracy against latency, titled with OUT's name."""
    figure, panel = plt.subplots(figsize=(9, 4.5), layout="constrained")
    for name, entry in read(out).items():
        colour, height = "#1d4ed8" if "model" in entry else "#b45309", entry["recall"]
        panel.plot([entry["warm"], entry["cold"]], [height] * 2, "-o", color=colour, markerfacecolor="white")
        panel.plot(entry["cold"], height, "o", color=colour)
        left_end, offset = (min(entry["cold"], entry["warm"]), height), (0, -14 if "model" in entry else 7)
        panel.annotate(f"{name} {height:.2f}", left_end, offset, textcoords="offset points", c=colour)
    panel.set(xscale="log", ylabel="R10@1", title=out.name, xlim=(0.005, 3000))
    panel.margins(y=0.08)
    panel.set_xlabel("Milliseconds for 10 turns × 100 candidates (open: the candidates are known; filled: all is new)")
    panel.xaxis.set_major_formatter("{x:g}")
    panel.grid(alpha=0.25)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    app()
