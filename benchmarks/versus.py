"""This checkout against any commit, each with its own starter. They run in two processes, and take turns."""

import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import typer

from benchmarks.questions import read_lines
from matcher.cli.output import print_table
from matcher.data.sources import Source
from matcher.evaluation.workloads import ALL_CASES, POOL, TOP_THREE, Sample, corpus_samples, generated_samples

ROOT = Path(__file__).parents[1]
_NEW_CHATS, _MOST_ASKED = 100, 1000

Call = tuple[str, list[Any], dict[str, Any]]  # a name that `versus_side.py` knows, its arguments and its options


class Side:
    """One version's process. It is paused between its turns, since threads that spin would slow the other."""

    def __init__(self, process: subprocess.Popen[str], clock: str) -> None:
        self._process, self._clock = process, clock

    def milliseconds(self, calls: Sequence[Call]) -> float:
        """Make the calls, and give the time of the last."""
        self._process.send_signal(signal.SIGCONT)
        print(json.dumps(calls), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise SystemExit("a side stopped with the error above")
        self._process.send_signal(signal.SIGSTOP)
        return 1000 * json.loads(answer)[self._clock]


@contextmanager
def running(
    tree: Path, scratch: Path, options: dict[str, Any], clock: str, script: str = "versus_side.py"
) -> Iterator[Side]:
    """A side that runs the package of a source tree, with this environment's libraries."""
    lay_out(tree, scratch)
    command = [sys.executable, "-P", ROOT / "benchmarks" / script, json.dumps(options)]
    environment = os.environ | {"PYTHONPATH": str(scratch)}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=scratch, env=environment, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield Side(process, clock)
        finally:
            process.send_signal(signal.SIGCONT)


def lay_out(tree: Path, site: Path) -> Path:
    """Link a source tree's package into a folder, as an install would put it there."""
    (site / "matcher").mkdir(parents=True)
    parts = {path.name: path for path in (*(tree / "matcher").iterdir(), tree / "runtime", tree / "export")}
    for name, path in parts.items():
        (site / "matcher" / name).symlink_to(path)
    return site


def unpack(commit: str, folder: Path) -> Path:
    archive = folder.with_suffix(".tar")
    if subprocess.run(["git", "archive", "--output", archive, "--end-of-options", commit], cwd=ROOT).returncode:
        raise SystemExit(f"git cannot read the commit {commit}")
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    return folder


def ranking_trials(samples: Sequence[Sample], case: str, rounds: int) -> list[list[Call]]:
    trials = []
    for sample in samples[:5] if case == TOP_THREE else samples:
        calls: list[Call] = [("clear", [], {})]
        for messages, candidates, top_k in sample.requests(case):
            calls.append(("rank", [messages, candidates], {"top_k": top_k}))
        trials.append(calls)
    return trials * rounds


def pool_trials(chats: Sequence[list[dict[str, str]]]) -> list[list[Call]]:
    """A request before each of the assistant's turns. None is repeated, since the caches would know it."""
    return [
        [("reply", [chat[:place]], {})]
        for chat in chats
        for place, message in enumerate(chat)
        if place and message["role"] == "assistant"
    ]


def compare(sides: Sequence[Side], trials: Sequence[list[Call]]) -> tuple[float, float, str]:
    """Each side's median, and the median of the trials' ratios. The side that goes first alternates."""
    times = []
    for number, calls in enumerate(trials):
        by_side = {side: side.milliseconds(calls) for side in (sides[::-1] if number % 2 else sides)}
        times.append([by_side[side] for side in sides])
    ours, theirs = zip(*times, strict=True)
    return median(ours), median(theirs), f"{median(before / now for now, before in times):.2f}×"


def faq_row(sides: Sequence[Side], folder: Path) -> tuple[Any, ...]:
    """A set's validation lines in their order, so that a conversation's previous request has been made."""
    for side in sides:
        side.milliseconds([("clear", [], {}), ("new_faq", [read_lines(folder / "replies.jsonl")], {})])
    lines = read_lines(folder / "valid.jsonl.gz")
    asked = lines[:: -(-len(lines) // _MOST_ASKED)] if all(len(line["messages"]) == 1 for line in lines) else lines
    return f"FAQ, {folder.name}", *compare(sides, [[("reply", [line["messages"]], {})] for line in asked])


def pool_rows(sides: Sequence[Side], file: Path, mining: bool) -> list[tuple[Any, ...]]:
    chats, rows = [[turn.as_dict() for turn in record.turns] for record in Source(file)], []
    for name, options in (("each side's defaults", {}), ("min_count=1", {"min_count": 1})):
        mined = compare(
            sides, [[("clear", [], {}), ("new_pool", [chats[:-_NEW_CHATS]], options)]] * (3 if mining else 1)
        )
        rows += [(f"mining, {name}", *mined)] if mining else []
        rows.append((f"{POOL}, {name}", *compare(sides, pool_trials(chats[-_NEW_CHATS:]))))
    return rows


def main(
    commit: str,
    corpus: Annotated[Path | None, typer.Option(help="Chats to take texts from  [default: generated text]")] = None,
    pool: Annotated[Path | None, typer.Option(help="Chats to fill a pool with; the last 100 ask of it")] = None,
    mining: Annotated[bool, typer.Option(help="Time filling that pool too")] = False,
    faq: Annotated[list[Path] | None, typer.Option(help="A set of questions, as for benchmarks.questions")] = None,
    model: Annotated[Path | None, typer.Option(help="For this checkout  [default: its starter]")] = None,
    their_model: Annotated[Path | None, typer.Option(help="For the commit  [default: its starter]")] = None,
    threads: Annotated[int | None, typer.Option(help="[default: the usable CPUs]")] = None,
    rounds: int = 5,
    cpu_time: Annotated[bool, typer.Option(help="Steadier on a busy machine; use it with one thread")] = False,
) -> None:
    """Times `rank`, text in and results out, at 10 turns × 100 candidates; and `Pool.reply`."""
    samples, rows = corpus_samples(Source(corpus)) if corpus else generated_samples(), []
    options, clock = {"device": "cpu", "threads": threads}, "cpu" if cpu_time else "wall"
    with ExitStack() as stack:
        scratch, sides = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for name, tree, path in (("ours", ROOT, model), ("theirs", unpack(commit, scratch / "tree"), their_model)):
            own = options | {"path": path and str(path.resolve())}
            sides.append(stack.enter_context(running(tree, scratch / name, own, clock)))
        compare(sides, ranking_trials(samples, "cold", 1))  # the tokenizers meet the words
        rows += [(case, *compare(sides, ranking_trials(samples, case, rounds))) for case in ALL_CASES if case != POOL]
        rows += pool_rows(sides, pool, mining) if pool else []
        rows += [faq_row(sides, folder) for folder in faq or ()]
    print_table(("case", "this checkout, ms", f"{commit}, ms", "times as fast"), rows)


if __name__ == "__main__":
    typer.run(main)
