"""In front of a language model: the bound on wrong answers, the gaps, and what each costs.

A SET is a folder as `benchmarks.questions` reads it.
"""

import asyncio
import random
import time
import tracemalloc
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import typer

from benchmarks.questions import first_replies, read_lines, temporary_pool
from matcher import Matcher, Pool
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.pool.request import Request
from matcher.runtime.pool.risk import lowest_threshold
from matcher.runtime.pool.store.recordings import all_recordings
from matcher.runtime.pool.traffic import gaps as grouping
from matcher.runtime.pool.traffic.recording import Decision, Names, Retention, record
from matcher.runtime.text.messages import read_conversation
from matcher.serve.access import Keys
from matcher.serve.app import app_for
from matcher.serve.served import Served
from matcher.serve.service import Service, Settings

app = typer.Typer(add_completion=False, help=__doc__)
_BLOCK = 100  # requests, before the next way has its turn


@app.command()
def bound(sets: list[Path], model: str | None = None, split: str = "test", halves: int = 200) -> None:
    """Set a threshold on each of many random halves, and judge it on the whole set."""
    matcher, rng = Matcher.load(model, threads=1), np.random.default_rng(0)
    for folder in sets:
        lines = read_lines(folder / f"{split}.jsonl.gz")
        with temporary_pool(matcher, read_lines(folder / "replies.jsonl")) as pool:
            ids, given = first_replies(pool, lines)
        probabilities, is_wrong = (
            np.array(given),
            np.array([id != line["reply"] for id, line in zip(ids, lines, strict=True)]),
        )
        for max_wrong in (0.05, 0.1, 0.2):
            drawn = (rng.permutation(len(lines))[: len(lines) // 2] for _ in range(halves))
            found = [lowest_threshold(probabilities[half], is_wrong[half], max_wrong, 0) for half in drawn]
            answered = [probabilities >= threshold for threshold in found if threshold is not None]
            broken = sum(is_wrong[chosen].mean() > max_wrong for chosen in answered)
            share = f"{np.mean(answered):.3f}" if answered else "none"
            print(f"{folder}, {max_wrong}: stored {len(answered)} of {halves}, broken {broken}, answered {share}")


@app.command()
def gaps(folder: Path, model: str | None = None, split: str = "test", draws: int = 5, left_out: int = 10) -> None:
    """Leave replies out. One is found if it is right for most examples of one of the 15 largest gaps."""
    matcher, lines = Matcher.load(model, threads=1), read_lines(folder / f"{split}.jsonl.gz")
    replies = read_lines(folder / "replies.jsonl")
    for seed in range(draws):
        missing = {reply["id"] for reply in random.Random(seed).sample(replies, left_out)}
        with temporary_pool(matcher, [reply for reply in replies if reply["id"] not in missing]) as pool:
            decisions = [_decided(pool, str(place), line["messages"]) for place, line in enumerate(lines)]
            record(backend_of(pool).store, decisions, Retention())
            found = grouping.find_gaps(backend_of(pool), {})
            silent = Counter(
                lines[int(one.id)]["reply"] for one in all_recordings(backend_of(pool).store, {}) if not one.reply
            )
        subjects = set()
        for gap in found.results:
            ((id, count),) = Counter(lines[int(example.id)]["reply"] for example in gap.examples).most_common(1)
            subjects.add(id if 2 * count > len(gap.examples) else None)
        print(
            f"found {len(subjects & missing)} of {left_out}, among {found.unanswered} unanswered; "
            f"each had {sorted(silent[id] for id in missing)} of those"
        )


def _decided(pool: Pool, id: str, messages: Any) -> Decision:
    return Decision.of(Names(id), Request(read_conversation(messages)), pool.reply(messages, top_k=1), 0.5, 1)


@app.command()
def scale(folder: Path, model: str | None = None) -> None:
    """The gaps of 100,000 unanswered requests against 10,000, made by joining halves of the set's questions."""
    matcher, rng = Matcher.load(model, threads=1, cache_mb=0), random.Random(0)
    texts, costs = [line["messages"][-1].split() for line in read_lines(folder / "test.jsonl.gz")], []
    for size in (10_000, 100_000):
        pairs = (rng.sample(texts, 2) for _ in range(size))
        asked = (" ".join(first[: len(first) // 2 + 1] + second[len(second) // 2 :]) for first, second in pairs)
        decisions = [
            Decision.of(Names(str(n)), Request(read_conversation(text)), [], 0.5, 1) for n, text in enumerate(asked)
        ]
        with temporary_pool(matcher, read_lines(folder / "replies.jsonl")) as pool:
            record(backend_of(pool).store, decisions, Retention())
            pool.reply("Hello")
            start = time.process_time()
            grouping.find_gaps(backend_of(pool), {})
            seconds = time.process_time() - start
            tracemalloc.start()
            grouping.find_gaps(backend_of(pool), {})
            costs.append((seconds, tracemalloc.get_traced_memory()[1] / 2**20))
            tracemalloc.stop()
        print(f"{size:,}: {costs[-1][0]:.1f} s, {costs[-1][1]:.0f} MiB")
    print("times as much: {:.1f} in time, {:.1f} in memory".format(*np.divide(costs[1], costs[0])))


@app.command()
def cost(folder: Path, model: str | None = None, requests: int = 1000) -> None:
    """An approved answer by each route, taking turns in one process. CPU time includes the recorder's work."""
    matcher, lines = Matcher.load(model, threads=1, cache_mb=0), read_lines(folder / "test.jsonl.gz")
    replies = read_lines(folder / "replies.jsonl")
    with temporary_pool(matcher, replies) as pool:
        chosen = [
            line["messages"]
            for line in random.Random(0).sample(lines, min(requests, len(lines)))
            if pool.reply(line["messages"])
        ]
    bodies = [{"messages": [turn.as_dict() for turn in read_conversation(messages)]} for messages in chosen]
    ways = {
        "reply": ("/v1/reply", None),
        "completion": ("/v1/chat/completions", None),
        "recorded": ("/v1/reply", Retention()),
    }
    with ExitStack() as stack:
        services = {}
        for name, (route, retention) in ways.items():
            served = Served(matcher, stack.enter_context(temporary_pool(matcher, replies)), {})
            services[name] = route, Service(served, Settings(Keys(), 1000, 2**21, 30, None, retention))
        times = asyncio.run(_time(services, bodies))
    for name, (median, cpu) in times.items():
        ratios = np.divide((median, cpu), times["reply"])
        print(f"{name}: median {median:.2f} ms, {ratios[0]:.2f}×; CPU time {cpu:.2f} ms, {ratios[1]:.2f}×")


async def _time(services: dict[str, tuple[str, Service]], bodies: list[dict[str, Any]]) -> dict[str, tuple]:
    """For each, the median wait and the mean CPU time, in milliseconds."""
    apps = {name: httpx.ASGITransport(app_for(service)) for name, (_, service) in services.items()}
    waits, cpu, rng = defaultdict(list), defaultdict(list), random.Random(0)
    for block in (bodies[:1], *(bodies[start : start + _BLOCK] for start in range(1, len(bodies), _BLOCK))):
        for name, (route, service) in rng.sample(list(services.items()), len(services)):
            async with httpx.AsyncClient(transport=apps[name], base_url="http://localhost") as client:
                started = time.process_time()
                for body in block:
                    start = time.perf_counter()
                    (await client.post(route, json=body)).raise_for_status()
                    waits[name].append(1000 * (time.perf_counter() - start))
                service.recorder.flush()
                cpu[name].append(1000 * (time.process_time() - started))
    # The first block only warms up.
    return {name: (np.median(waits[name][1:]), sum(cpu[name][1:]) / (len(bodies) - 1)) for name in services}


if __name__ == "__main__":
    app()
