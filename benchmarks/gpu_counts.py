"""The gate on a GPU's work, for 10 turns and 1,000 candidates. The counts are the same on every provider."""

import math
from dataclasses import replace
from pathlib import Path
from statistics import mean

import typer

from matcher import Matcher
from matcher.cli.output import print_table
from matcher.data.sources import Source
from matcher.evaluation.workloads import Sample, corpus_samples, generated_samples
from matcher.runtime.engine import Engine
from matcher.runtime.folder import ModelFolder
from matcher.runtime.graphs.cache import Counts
from matcher.runtime.graphs.devices import Device

TURNS, CANDIDATES = 10, 1000
LIMITS = {
    "graph runs, cold": 4,
    "graph runs, warm": 2,
    "cells, over those of the CPU's buckets": 4,
    "texts encoded again for a reordered list": 0,
}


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
    """One request's figures, in the order of LIMITS."""
    engine.cache.clear()
    cold = work(engine, sample.messages, sample.candidates)
    reordered = work(engine, sample.messages, sample.candidates[::-1])
    warm = work(engine, [f"{message} " for message in sample.messages], sample.candidates)  # the same tokens, unseen
    return [cold.graph_runs, warm.graph_runs, cold.cells / bucketed_cells(engine, sample), reordered.encoded]


def main(model: Path = Path("starter"), corpus: Path | None = None, requests: int = 4) -> None:
    """Fails if a mean is over its limit. A folder of format 1 is first exported again, in memory."""
    folder = ModelFolder.named(model)
    if not folder.manifest.gpu_bytes:
        from matcher.export.formats import rebuild

        folder = rebuild(folder, folder.manifest.precision)
    samples = corpus_samples(Source(corpus), TURNS, CANDIDATES) if corpus else generated_samples(TURNS, CANDIDATES)
    engine = Engine(folder, Device(), tiled=True)
    by_name = dict(
        zip(LIMITS, zip(*(count(engine, sample) for sample in samples[:requests]), strict=True), strict=True)
    )
    over = [name for name, limit in LIMITS.items() if mean(by_name[name]) > limit]
    rows = [
        (name, f"{mean(figures):.2f}", f"{max(figures):.2f}", f"{LIMITS[name]}{'  EXCEEDED' * (name in over)}")
        for name, figures in by_name.items()
    ]
    print_table((f"the GPU's plan, {TURNS}x{CANDIDATES}", "mean", "most", "limit"), rows)
    raise typer.Exit(bool(over))


if __name__ == "__main__":
    typer.run(main)
