"""The server under load from wrk, on loopback. Each run has a fixed length."""

import json
import re
import subprocess
import tempfile
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import typer

from matcher import Matcher
from matcher.cli.output import print_table
from matcher.evaluation.speed import timed
from matcher.evaluation.workloads import generated_samples
from tests.servers import Server, serving

app = typer.Typer()
SAMPLE = generated_samples()[0]
MESSAGES = [f"{text} #" for text in SAMPLE.messages]
_serials = count(0, 1_000_000)


def wrk(server: Server, clients: int, seconds: int, candidates: list[str]) -> dict:
    with tempfile.NamedTemporaryFile("w") as body:
        json.dump({"messages": MESSAGES, "candidates": candidates}, body)
        body.flush()
        script = Path(__file__).with_suffix(".lua")
        command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "--timeout", "30s", "-s", script, server.url]
        result = json.loads(subprocess.check_output([*command, "--", body.name, str(next(_serials))]).splitlines()[-1])
    return result | {"per_second": result["statuses"].get("200", 0) / result["seconds"]}


def memory(server: Server) -> int:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) // 1024


def over_library(server: Server, rounds: int = 9) -> float:
    """The two take turns, since a machine's speed drifts by more than their difference."""
    matcher, ratios = Matcher.load(), []
    for _ in range(rounds):
        first = next(_serials)
        conversations = ([text.replace("#", str(first + at)) for text in MESSAGES] for at in range(100))
        library = 1000 * median(timed(partial(matcher.rank, own, SAMPLE.candidates)) for own in conversations)
        ratios.append(wrk(server, 1, 1, SAMPLE.candidates)["p50"] / library)
    return median(ratios)


@app.command()
def latency(seconds: int = 4) -> None:
    """1, 8 and 64 clients; batching off; and the library itself."""
    rows = []
    with serving() as server, serving("--max-batch", "1") as unbatched:
        runs = [(server, clients, size) for size in (100, 10) for clients in (1, 8, 64)] + [(unbatched, 64, 10)]
        for own, clients, size in runs:
            result = wrk(own, clients, seconds, SAMPLE.candidates[:size])
            batching = "on" if own is server else "off"
            rows.append((size, clients, batching, round(result["per_second"]), result["p50"], result["p99"]))
        overhead = over_library(server)
    print_table(("candidates", "clients", "batching", "per second", "p50 ms", "p99 ms"), rows)
    print(f"One client waits {overhead:.2f}× as long as a caller of the library.")
    print(f"Batching gives {rows[-2][3] / rows[-1][3]:.2f}× the requests a second.")


@app.command()
def overload(seconds: int = 30) -> None:
    """Ten times the clients that the queue holds, with requests dear enough that far more come than it can serve."""
    dear = [f"{text} #" for text in SAMPLE.candidates]
    with serving("--max-queue", "64") as server:
        for stage, clients, length in (("before", 1, 2), ("overload", 640, seconds), ("just after", 1, 2)):
            result = wrk(server, clients, length, dear)
            print(
                f"{stage}: p50 {result['p50']:.1f} ms, {result['statuses']}, {result['broken']} broken,",
                memory(server),
                "MB",
            )


@app.command()
def soak(requests: int = 100_000) -> None:
    """Ever new texts, to see memory level off."""
    with serving() as server:
        served = 0
        for _ in range(60):
            result = wrk(server, 32, 20, [f"{text} #" for text in SAMPLE.candidates[:3]])
            served += result["statuses"].pop("200")
            print(
                f"{served:,} served, {result['broken'] + sum(result['statuses'].values())} failed, {memory(server)} MB"
            )
            if served >= requests:
                break


if __name__ == "__main__":
    app()
