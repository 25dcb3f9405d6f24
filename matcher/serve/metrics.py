"""Prometheus metrics. Each app has its own registry, so that it can live inside a backend that has its own too."""

from collections.abc import Iterator
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from matcher.runtime.matcher import Matcher, engine_of

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_REFUSALS = {401: "unauthorized", 408: "slow_client", 413: "too_large", 429: "overloaded", 504: "deadline"}


class Metrics(Collector):
    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._registry = matcher, CollectorRegistry()
        self._latency = Histogram(
            "matcher_request_seconds", "Time to answer", ["route", "status"], buckets=_SECONDS, registry=self._registry
        )
        self._refusals = Counter("matcher_refusals", "Requests refused", ["reason"], registry=self._registry)
        for reason in _REFUSALS.values():
            self._refusals.labels(reason)
        self.batch_sizes = Histogram(
            "matcher_batch_size", "Requests in a batch", buckets=(1, 2, 4, 8, 16, 32, 64), registry=self._registry
        )
        self._latency_of = cache(self._latency.labels)  # `labels` takes a lock and checks its arguments each time
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def observe(self, route: str, status: int, seconds: float) -> None:
        self._latency_of(route, status).observe(seconds)
        if status in _REFUSALS:
            self._refusals.labels(_REFUSALS[status]).inc()

    def collect(self) -> Iterator[Metric]:
        matcher, engine = self._matcher, engine_of(self._matcher)
        yield GaugeMetricFamily("matcher_queue_depth", "Requests waiting to be ranked", engine.batcher.depth)
        yield GaugeMetricFamily("matcher_cache_bytes", "Bytes that the caches hold", engine.cache.size)
        yield CounterMetricFamily("matcher_cache_hits", "Cache lookups that hit", engine.counts.cache_hits)
        yield CounterMetricFamily("matcher_cache_misses", "Cache lookups that missed", engine.counts.cache_misses)
        model = GaugeMetricFamily(
            "matcher_model_info", "The model, and where it runs", labels=["device", "fingerprint"]
        )
        model.add_metric([matcher.device, matcher.fingerprint], 1)
        yield model

    def render(self) -> bytes:
        return generate_latest(self._registry)
