"""The server under load from wrk, on loopback. Each run has a fixed length."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count, cycle
from pathlib import Path
from statistics import median

import typer

from benchmarks.questions import read_lines
from benchmarks.versus import ROOT, lay_out, unpack
from matcher import Matcher, Pool
from matcher.cli.output import print_table
from matcher.data.sources import Source
from matcher.evaluation.speed import timed
from matcher.evaluation.workloads import corpus_samples, generated_samples
from tests.limits import KEY, at_the_limits, hogging, small_request
from tests.servers import Server, serving

app = typer.Typer()
SAMPLE = generated_samples()[0]
MESSAGES = [f"{text} #" for text in SAMPLE.messages]
_serials = count(0, 1_000_000)


def wrk(server: Server, clients: int, seconds: int, candidates: list[str] | str, **fields: object) -> dict:
    """`candidates` may be the name of a list."""
    body = {"messages": MESSAGES, "list" if isinstance(candidates, str) else "candidates": candidates} | fields
    return flood(server, clients, seconds, "/v1/rank", [body])


def flood(server: Server, clients: int, seconds: int, route: str, bodies: list[dict]) -> dict:
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(json.dumps(body) + "\n" for body in bodies)
        file.flush()
        script = Path(__file__).with_suffix(".lua")
        command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "--timeout", "30s", "-s", script, server.url]
        output = subprocess.check_output([*command, "--", file.name, str(next(_serials)), route])
    result = json.loads(output.splitlines()[-1])
    return result | {"per_second": result["statuses"].get("200", 0) / result["seconds"]}


def memory(server: Server, kind: str = "VmRSS") -> int:
    """In MiB. VmHWM is the peak."""
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) // 1024


def print_ratios(pairs: list[list[dict]], *sides: str) -> None:
    rows = [
        (side, result["per_second"], result["p50"], str(result["statuses"]), result["broken"])
        for pair in pairs
        for side, result in zip(sides, pair, strict=True)
    ]
    print_table(("", "served per second", "p50 ms", "statuses", "broken"), rows)
    ratio = median(first["per_second"] / second["per_second"] for first, second in pairs)
    print(f"{sides[0]} over {sides[1]}: {ratio:.2f}")


def over_library(server: Server, rounds: int = 9) -> float:
    """The two take turns, since a machine's speed drifts by more than their difference."""
    matcher, ratios = Matcher.load(), []
    for _ in range(rounds):
        first = next(_serials)
        conversations = ([text.replace("#", str(first + n)) for text in MESSAGES] for n in range(100))
        library = 1000 * median(timed(partial(matcher.rank, turns, SAMPLE.candidates)) for turns in conversations)
        ratios.append(wrk(server, 1, 1, SAMPLE.candidates)["p50"] / library)
    return median(ratios)


@app.command()
def latency(seconds: int = 4) -> None:
    """1, 8 and 64 clients; batching off; and the library itself."""
    rows = []
    with serving() as server, serving("--max-batch", "1") as unbatched:
        runs = [(server, clients, size) for size in (100, 10) for clients in (1, 8, 64)] + [(unbatched, 64, 10)]
        for side, clients, size in runs:
            result = wrk(side, clients, seconds, SAMPLE.candidates[:size])
            batching = "on" if side is server else "off"
            rows.append((size, clients, batching, round(result["per_second"]), result["p50"], result["p99"]))
        overhead = over_library(server)
    print_table(("candidates", "clients", "batching", "per second", "p50 ms", "p99 ms"), rows)
    print(f"One client waits {overhead:.2f}× as long as a caller of the library.")
    print(f"Batching gives {rows[-2][3] / rows[-1][3]:.2f}× the requests a second.")


@app.command()
def versus(commit: str, faq: Path | None = None, seconds: int = 4, rounds: int = 5) -> None:
    """Requests a second at 64 clients, over another commit's: of `/v1/rank`, or of `/v1/reply` on a set's questions."""
    route, bodies = "/v1/rank", [{"messages": MESSAGES, "candidates": SAMPLE.candidates}]
    if faq:
        asked = [line["messages"] for line in read_lines(faq / "valid.jsonl.gz")]
        route, bodies = "/v1/reply", [{"messages": [f"{messages[-1]} #"]} for messages in asked]
    with ExitStack() as stack:
        scratch, sides = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for name, tree in (("ours", ROOT), ("theirs", unpack(commit, scratch / "tree"))):
            variables = {"PYTHONPATH": str(lay_out(tree, scratch / name)), "PYTHONSAFEPATH": "1"}
            pool = ["--pool", scratch / name / "faq.db"] if faq else []
            if faq:
                add = [sys.executable, "-m", "matcher", "pool", "add", pool[1], faq / "replies.jsonl"]
                subprocess.run(add, env=os.environ | variables, check=True, capture_output=True)
            sides.append(stack.enter_context(serving(*pool, **variables)))
        pairs = [[flood(side, 64, seconds, route, bodies) for side in sides] for _ in range(rounds)]
    print_ratios(pairs, "this checkout", commit)


@app.command()
def overload(seconds: int = 10, rounds: int = 3, known: bool = False) -> None:
    """Ten times the clients that the queue holds, against as many as it holds. Candidates are new, unless --known."""
    candidates = SAMPLE.candidates if known else [f"{text} #" for text in SAMPLE.candidates]
    with serving("--max-queue", "64") as server:
        pairs = [[wrk(server, clients, seconds, candidates) for clients in (640, 64)] for _ in range(rounds)]
        print(f"{memory(server)} MB")
    print_ratios(pairs, "640 clients", "64 clients")


@app.command()
def lists(
    size: int = 5000, clients: int = 16, seconds: int = 4, rounds: int = 3, top_k: int = 3, corpus: Path | None = None
) -> None:
    """A list by its name, against the same texts in each request. --top-k 0 asks for all results."""
    texts = [f"{text} {number}" for number, text in zip(range(size), cycle(SAMPLE.background.replies))]
    if corpus:
        replies = corpus_samples(Source(corpus, once=True), candidates=size)[0].candidates
        texts = [text.replace("#", "") for text in replies]  # or the list would be new in each request
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        file.writelines(json.dumps({"text": text}) + "\n" for text in texts)
        file.flush()
        with serving("--list", f"all={file.name}", "--max-candidates", size) as server:
            run = partial(wrk, server, clients, seconds, top_k=top_k or None)
            run(texts)
            pairs = [[run("all"), run(texts)] for _ in range(rounds)]
    print_ratios(pairs, "named", "sent")


@app.command()
def peak(seconds: int = 30, reloads: int = 3) -> None:
    """The most memory at the default limits: small requests fill the caches and the queue, then large ones come too."""
    small = [f"{text} #" for text in SAMPLE.candidates]
    large = [f"# {number} {' '.join(SAMPLE.background.replies)[:1880]}" for number in range(1000)]
    rows = []
    with serving() as server, ThreadPoolExecutor(2) as threads:
        for name, bodies, signals in (
            ("small", [small], 0),
            ("both", [small, large], 0),
            ("reloads", [small, large], reloads),
        ):
            running = [threads.submit(wrk, server, 640, seconds, candidates) for candidates in bodies]
            for _ in range(signals):
                time.sleep(seconds / (signals + 1))
                server.process.send_signal(signal.SIGHUP)
            statuses = [one.result()["statuses"] for one in running]
            reloaded = server.log.read_text().count('"reloaded"')
            rows.append((name, str(statuses), reloaded, memory(server), memory(server, "VmHWM")))
    print_table(("requests", "statuses", "reloads", "MiB", "peak MiB"), rows)


@app.command()
def limits(seconds: int = 5, connections: int = 8) -> None:
    """One client sends a request at each limit without pause, while another sends small ones."""
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        with Pool.open(pool := Path(folder, "pool.db"), Matcher.load()) as opened:
            opened.add(SAMPLE.candidates)
        for name, (route, body) in at_the_limits().items():
            with serving("--pool", pool, MATCHER_API_KEY=KEY) as server:
                with hogging(server, route, body, connections) as statuses:
                    small, end = [], time.monotonic() + seconds
                    while time.monotonic() < end:
                        small.append(small_request(server, route))
                waits = [1000 * response.elapsed.total_seconds() for response in small]
                failed = sum(response.status_code != 200 for response in small)
                rows.append((name, str(set(statuses)), len(small), failed, median(waits), max(waits), memory(server)))
    print_table(("limit", "its statuses", "small requests", "failed", "p50 ms", "slowest ms", "MB"), rows)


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
