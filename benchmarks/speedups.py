"""Latency over the baselines', all in one run: 10 turns × 100 candidates, text in and scores out."""

from functools import partial
from pathlib import Path
from statistics import median

import typer

from benchmarks.baselines import EagerDua, EagerSmn, OnnxMiniLm, load
from matcher import Matcher
from matcher.cli.output import print_table
from matcher.data.sources import Source
from matcher.evaluation.speed import measure, timed
from matcher.evaluation.workloads import CASES, corpus_samples, generated_samples
from matcher.training.allocator import keep_freed_memory


def main(corpus: Path | None = None, model: list[Path] | None = None, device: str = "cpu", minilm: bool = True) -> None:
    """--model adds a model folder. --no-minilm spares a download."""
    samples = corpus_samples(Source(corpus)) if corpus else generated_samples()
    matchers = {arch: load(arch, device) for arch in ("hybrid", "smn-dynamic", "dua")}
    matchers |= {path.name: Matcher.load(path, device=device) for path in model or ()}
    ours = {
        (name, case): measure(matcher, samples, case, rounds=5 if name in ("hybrid", "smn-dynamic") else 1).p50_ms
        for name, matcher in matchers.items()
        for case in CASES
    }
    keep_freed_memory()  # page faults would otherwise slow PyTorch, and flatter us
    eager_smn, eager_dua = EagerSmn().eval(), EagerDua()
    smn_ms = 1000 * median(timed(partial(eager_smn, sample)) for sample in samples[:7])
    dua_ms = 1000 * min(timed(partial(eager_dua, sample)) for sample in samples[:2])
    peer = dict.fromkeys(CASES, float("nan"))
    if minilm:
        other = OnnxMiniLm()
        peer["cold"] = 1000 * median(timed(partial(other.score, sample)) for sample in samples)
        known = other.embed(samples[0].candidates)
        peer["warm"] = peer["next turn"] = 1000 * median(timed(partial(other.score, s, known)) for s in samples * 3)
    rows = [
        (name, case, ms, f"{(dua_ms if name == 'dua' else smn_ms) / ms:.1f}×", f"{peer[case] / ms:.2f}×")
        for (name, case), ms in ours.items()
    ]
    print_table(("model", "case", "p50 ms", "over eager", "over MiniLM"), rows)
    print(f"In ms: eager SMN {smn_ms:.0f}, DUA {dua_ms:.0f}; MiniLM {peer['cold']:.0f} cold, {peer['warm']:.1f} warm")


if __name__ == "__main__":
    typer.run(main)
