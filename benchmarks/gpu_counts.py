"""The gate on a GPU's work, for 10 turns and 1,000 candidates. The counts are the same on every provider."""

import math
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Annotated

import typer

from benchmarks.baselines import model_folder
from matcher import Matcher
from matcher.cli.output import print_table
from matcher.data.sources import Source
from matcher.evaluation.workloads import Sample, corpus_samples, generated_samples
from matcher.runtime.engine import Engine
from matcher.runtime.graphs.cache import Counts
from matcher.runtime.graphs.devices import Device

TURNS, CANDIDATES = 10, 1000
WAITS = "next turn: waits"
LIMITS = {
    WAITS: 1,
    "next turn: KB sent": 16,
    "reordered: waits": 3,
    "reordered: texts encoded": 0,
    "cold: graph runs": 4,
    "cold: cells, over those of the CPU's buckets": 4,
}
# At the papers' sizes. DUA's attention takes so much memory that a list needs several runs, and each run waits once.
PAPER_WAITS = {"smn-dynamic": 1, "dua": 8}


def work(engine: Engine, messages: list[str], candidates: list[str]) -> Counts:
    before = replace(engine.counts)
    Matcher(engine).score(messages, candidates)
    return Counts(**{name: count - getattr(before, name) for name, count in vars(engine.counts).items()})


def bucketed_cells(engine: Engine, sample: Sample) -> int:
    """The pairs of tokens that are matched when each text is padded only to its own bucket, or to whole pieces."""
    manifest = engine.manifest

    def padded(text: str, piece: int = 0) -> int:
        tokens = len(engine.tokenizer.ids(text)[0])
        if piece:
            return piece * math.ceil(tokens / piece)
        return next((length for length in manifest.lengths if tokens + manifest.margin <= length), manifest.lengths[-1])

    replies = sum(padded(text, manifest.reply_piece) for text in set(sample.candidates))
    return sum(map(padded, set(sample.messages))) * replies


def count(engine: Engine, sample: Sample) -> list[float]:
    """One conversation's figures, in the order of LIMITS."""
    engine.cache.clear()
    before = replace(sample, history=["", "", *sample.history[:-2]])
    cold = work(engine, before.messages, sample.candidates)
    next_turn = work(engine, sample.messages, sample.candidates)
    reordered = work(engine, sample.messages, sample.candidates[::-1])
    padding = cold.cells / bucketed_cells(engine, before)
    return [next_turn.waits, next_turn.bytes_sent / 1000, reordered.waits, reordered.encoded, cold.graph_runs, padding]


def main(
    model: Annotated[str, typer.Option(help="A folder, a starter, or one of the papers' architectures")] = "starter",
    corpus: Path | None = None,
    requests: int = 4,
) -> None:
    """Fails if a mean is over its limit. The papers' architectures have one only on the waits of a next turn."""
    samples = corpus_samples(Source(corpus), TURNS, CANDIDATES) if corpus else generated_samples(TURNS, CANDIDATES)
    engine = Engine(model_folder(model), Device(), tiled=True)
    limits = {WAITS: PAPER_WAITS[model]} if model in PAPER_WAITS else LIMITS
    columns = zip(*(count(engine, sample) for sample in samples[:requests]), strict=True)
    by_name = dict(zip(LIMITS, columns, strict=True))
    over = [name for name, limit in limits.items() if mean(by_name[name]) > limit]
    rows = [
        (name, f"{mean(figures):.2f}", f"{max(figures):.2f}", f"{limits.get(name, '')}{'  EXCEEDED' * (name in over)}")
        for name, figures in by_name.items()
    ]
    print_table((f"the GPU's plan for {model}, {TURNS}x{CANDIDATES}", "mean", "most", "limit"), rows)
    raise typer.Exit(bool(over))


if __name__ == "__main__":
    typer.run(main)
