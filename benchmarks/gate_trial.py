"""How often `matcher bench --compare` is right: with and without a planted slowdown, and a busy process."""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import typer

from matcher.cli import main as matcher
from matcher.runtime.engine import Engine
from tests.servers import running

app = typer.Typer()
PLANTS = "none,30% on each call,100 ms on every 13th"


@app.command(hidden=True, context_settings={"ignore_unknown_options": True})
def planted(plant: str, arguments: list[str]) -> None:
    score, calls = Engine.score, count(1)

    def slower(engine: Engine, jobs: list) -> list:
        start = time.perf_counter()
        results = score(engine, jobs)
        if plant.startswith("30"):
            end = start + 1.3 * (time.perf_counter() - start)
            while time.perf_counter() < end:
                pass
        elif plant.startswith("100") and next(calls) % 13 == 0:
            time.sleep(0.1)
        return results

    Engine.score = slower
    matcher(["bench", *arguments])


@app.command(context_settings={"ignore_unknown_options": True})
def run(arguments: list[str], plants: str = PLANTS, quiet: int = 10, busy: int = 10) -> None:
    """ARGUMENTS go to `matcher bench`. It counts the exit codes."""

    def bench(plant: str, *options: object) -> int:
        command = [sys.executable, "-m", "benchmarks.gate_trial", "planted", plant, *arguments, *map(str, options)]
        return subprocess.run(command, capture_output=True).returncode

    with tempfile.TemporaryDirectory() as folder:
        if code := bench("none", "--save", baseline := Path(folder, "baseline.json")):
            raise typer.Exit(code)
        for plant in plants.split(","):
            for machine, runs in (("quiet", quiet), ("busy", busy)):
                with running([sys.executable, "-c", "while True: pass"]) if machine == "busy" else nullcontext():
                    codes = Counter(bench(plant, "--compare", baseline) for _ in range(runs))
                print(f"{plant}, {machine}: {dict(codes)}", flush=True)


if __name__ == "__main__":
    app()
