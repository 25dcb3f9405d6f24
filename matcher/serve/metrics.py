"""Prometheus metrics. Each app has its own registry, so that it can live inside a backend that has its own too."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from matcher.runtime.matcher import Matcher
from matcher.serve.metric_values import MetricValues

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, math.inf)
_BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, math.inf)
_REFUSALS = {401: "unauthorized", 408: "slow_client", 413: "too_large", 429: "overloaded", 504: "deadline"}
_LABELLED = {
    "answers": ("Requests to the pool, by who answered", ["route", "source", "reason"]),
    "upstream_failures": ("Calls to the upstream that failed", ["code"]),
    "recordings": ("Requests given to the recorder", ["result"]),
}
# Of `Matcher.stats`.
_COUNTERS = {"cache_hits": "Cache lookups that hit", "cache_misses": "Cache lookups that missed"}
_GAUGES = {"queue_depth": "Requests waiting to be ranked", "cache_bytes": "Bytes that the caches hold"}


class Metrics(Collector):
    """Each value is stored under its metric's name and its labels, joined by tabs."""

    def __init__(self) -> None:
        self._values = MetricValues()
        self._matcher: Matcher | None = None
        self._model = ""
        self._counted: dict[str, int] = {}

    def observe(self, route: str, status: int, seconds: float) -> None:
        counters = _observation(f"request\t{route}\t{status}", _SECONDS, seconds)
        if status in _REFUSALS:
            counters[f"refusals\t{_REFUSALS[status]}"] = 1
        self._values.update(counters)

    def observe_batch(self, size: int) -> None:
        self._values.update(_observation("batch", _BATCH_SIZES, size))

    def count_reload(self, result: str) -> None:
        self._values.update({f"reloads\t{result}": 1})

    def count_answer(self, route: str, source: str, reason: str | None = None) -> None:
        self._values.update({f"answers\t{route}\t{source}\t{reason or ''}": 1})

    def count_upstream_failure(self, code: str) -> None:
        self._values.update({f"upstream_failures\t{code}": 1})

    def count_recordings(self, result: str, count: int) -> None:
        self._values.update({f"recordings\t{result}": count})

    def follow(self, matcher: Matcher) -> None:
        """Record the served model's counts. Counters keep rising when the model is replaced."""
        if matcher is not self._matcher:
            previous, self._model = self._model, f"model\t{matcher.device}\t{matcher.fingerprint}"
            self._values.update({}, {previous: 0} | {self._model: 1})
            self._matcher, self._counted = matcher, {}
        stats = matcher.stats()
        increases = {name: max(0, stats[name] - self._counted.get(name, 0)) for name in _COUNTERS}
        self._values.update(increases, {name: stats[name] for name in _GAUGES})
        self._counted = stats

    def collect(self) -> Iterator[Metric]:
        sums = self._values.sums()
        names = [name.split("\t") for name in sorted(sums) if sums[name]]
        latency = HistogramMetricFamily("matcher_request_seconds", "Time to answer", labels=["route", "status"])
        for labels in dict.fromkeys(tuple(name[1:3]) for name in names if name[0] == "request"):
            latency.add_metric(labels, *_histogram(sums, "\t".join(("request", *labels)), _SECONDS))
        batches = HistogramMetricFamily("matcher_batch_size", "Requests in a batch")
        batches.add_metric([], *_histogram(sums, "batch", _BATCH_SIZES))
        refusals = CounterMetricFamily("matcher_refusals", "Requests refused", labels=["reason"])
        for reason in _REFUSALS.values():
            refusals.add_metric([reason], sums[f"refusals\t{reason}"])
        reloads = CounterMetricFamily("matcher_reloads", "Reloads on SIGHUP", labels=["result"])
        for result in ("ok", "failed"):
            reloads.add_metric([result], sums[f"reloads\t{result}"])
        model = GaugeMetricFamily(
            "matcher_model_info", "The model, and where it runs", labels=["device", "fingerprint"]
        )
        for name in (name for name in names if name[0] == "model"):
            model.add_metric(name[1:], 1)
        yield from (latency, batches, refusals, reloads, model)
        for kind, (text, label_names) in _LABELLED.items():
            counter = CounterMetricFamily(f"matcher_{kind}", text, labels=label_names)
            for name in (name for name in names if name[0] == kind):
                counter.add_metric(name[1:], sums["\t".join(name)])
            yield counter
        yield from (CounterMetricFamily(f"matcher_{name}", text, sums[name]) for name, text in _COUNTERS.items())
        yield from (GaugeMetricFamily(f"matcher_{name}", text, sums[name]) for name, text in _GAUGES.items())

    def render(self) -> bytes:
        registry = CollectorRegistry()
        registry.register(self)
        if not self._values.is_shared:  # they would be those of whichever worker answers
            ProcessCollector(registry=registry)
        return generate_latest(registry)


def _observation(name: str, bounds: Sequence[float], value: float) -> dict[str, float]:
    return {f"{name}\t{bisect_left(bounds, value)}": 1, f"{name}\tsum": value}


def _histogram(sums: Counter[str], name: str, bounds: Sequence[float]) -> tuple[list[tuple[str, float]], float]:
    counts = accumulate(sums[f"{name}\t{bucket}"] for bucket in range(len(bounds)))
    return list(zip(map(floatToGoString, bounds), counts, strict=True)), sums[f"{name}\tsum"]
