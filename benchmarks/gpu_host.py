"""The host's share of a request on the GPU's plan, for this checkout against any commit. It needs no GPU.

The CPU provider stands in for the device, and the time inside its runs is left out.
"""

import random
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.versus import ROOT, Call, compare, running, unpack
from matcher.cli.output import print_table
from matcher.data.sources import Source
from matcher.evaluation.workloads import Sample, corpus_samples, generated_samples


def trials(samples: Sequence[Sample], reordered: bool) -> list[list[Call]]:
    """A turn, and the next. Every call gets new strings, as a server's would."""
    rng, made = random.Random(0), []
    for number, sample in enumerate(samples):
        history, candidates = [f"{text}{' ' * number}" for text in sample.history], samples[0].candidates
        second = rng.sample(candidates, len(candidates)) if reordered else candidates
        made.append([("score", [history[:-2], candidates], {}), ("score", [history[2:], second], {})])
    return made


def main(
    commit: str,
    corpus: Annotated[Path | None, typer.Option(help="Chats to take texts from  [default: generated text]")] = None,
    rounds: int = 3,
) -> None:
    """Times the starter's next turn, at 10 turns × 1,000 known candidates."""
    samples = (corpus_samples(Source(corpus), 10, 1000) if corpus else generated_samples(10, 1000)) * rounds
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        trees = {"ours": ROOT, "theirs": unpack(commit, scratch / "tree")}
        sides = [
            stack.enter_context(running(tree, scratch / name, {}, "host", "gpu_host_side.py"))
            for name, tree in trees.items()
        ]
        rows = [(case, *compare(sides, trials(samples, case == "reordered"))) for case in ("same list", "reordered")]
    print_table(("case", "this checkout, ms", f"{commit}, ms", "times as fast"), rows)


if __name__ == "__main__":
    typer.run(main)
