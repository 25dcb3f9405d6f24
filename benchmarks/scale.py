"""How time and memory grow with candidates, with a pool's size and with a training file. Each runs in a new process."""

import multiprocessing
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import typer

from matcher import Matcher, Pool
from matcher.data.sources import Source
from matcher.evaluation.speed import measure, timed
from matcher.evaluation.workloads import corpus_samples, generated_samples
from matcher.runtime.matcher import engine_of

app = typer.Typer()


def in_new_process(function: Callable[..., None], *arguments: object) -> None:
    with multiprocessing.get_context("spawn").Pool(1) as workers:
        workers.apply(function, arguments)


def peak() -> str:
    return f"peak {int(re.search(r'VmHWM:.(.*)kB', Path('/proc/self/status').read_text())[1]) // 1024} MB"


def rank_many_candidates(model: Path | None) -> None:
    matcher = Matcher.load(model, device="cpu")
    few, many = (
        median(timed(sample.prepare(matcher, "cold")) for sample in generated_samples(candidates=count)[:5])
        for count in (1000, 10_000)
    )
    print(f"1,000 candidates {1000 * few:.0f} ms; 10,000 take {many / few:.1f}× that; {peak()}")


@app.command()
def ranking(model: Path | None = None) -> None:
    """Import, load and first ranking; then 10,000 candidates against 1,000."""
    code = f"import matcher; matcher.Matcher.load({model and str(model)!r}).rank('hi', ['hello'])"
    seconds = median(timed(partial(subprocess.run, [sys.executable, "-c", code], check=True)) for _ in range(3))
    print(f"Python's start, import, load and first ranking: {seconds:.2f} s")
    in_new_process(rank_many_candidates, model)


def build_pool(location: Path, corpus: Path, size: int) -> None:
    examples = {reply: turns[-1].text for chat in Source(corpus) for turns, reply in chat.examples(1)}
    chats = [[question, reply] for reply, question in islice(examples.items(), size)]
    with Pool.open(location, Matcher.load(device="cpu")) as pool:
        seconds = timed(partial(pool.add_chats, chats))
        print(f"{len(pool):,} replies: built in {seconds:.1f} s; {peak()}; file {location.stat().st_size >> 20} MB")


def use_pool(location: Path, corpus: Path) -> None:
    matcher, samples, opened = Matcher.load(device="cpu"), corpus_samples(Source(corpus)), []
    opening = timed(lambda: opened.append(Pool.open(location, matcher)))
    times = []
    for sample in samples * 3:
        engine_of(matcher).cache.clear()
        times.append(1000 * timed(partial(opened[0].reply, sample.messages)))
    ratio = median(times) / measure(matcher, samples, "cold").p50_ms
    print(f"  opened in {opening:.2f} s; reply {median(times):.1f} ms, {ratio:.2f}× a cold ranking of 100; {peak()}")


@app.command()
def pool(corpus: Path) -> None:
    """Pools of 10,000 and 100,000 replies, mined from chats that hold that many different ones."""
    with tempfile.TemporaryDirectory() as folder:
        for size in (10_000, 100_000):
            in_new_process(build_pool, Path(folder, f"{size}.db"), corpus, size)
            in_new_process(use_pool, Path(folder, f"{size}.db"), corpus)


def train_on(file: Path) -> None:
    from matcher.training import train

    seconds = timed(partial(train, file, file.with_name("model"), arch="smn-dynamic", negatives="given", minutes=0.2))
    print(f"read, trained for 12 s and exported in {seconds:.0f} s; {peak()}")


@app.command()
def training(lines: int = 1_000_000) -> None:
    """A tab-separated file of pairs, with eight turns to a context and no text repeated between contexts."""
    texts = [text for sample in generated_samples(candidates=500) for text in sample.candidates]
    with tempfile.TemporaryDirectory() as folder:
        with (file := Path(folder, "train.txt")).open("w") as out:
            for pair in range(lines // 2):
                *turns, right, wrong = (f"{texts[(10 * pair + step) % len(texts)]} {pair}" for step in range(10))
                out.writelines(
                    "\t".join([label, *turns, reply]) + "\n" for label, reply in (("1", right), ("0", wrong))
                )
        in_new_process(train_on, file)


if __name__ == "__main__":
    app()
