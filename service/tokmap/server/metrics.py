"""The Prometheus metrics, all kept in the front process. No label takes a value from a request."""

import functools

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from tokmap.server.api.call import Reply
from tokmap.server.catalog import Catalog

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"

_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)
_REJECTIONS = ("queue_requests", "queue_bytes", "queue_wait", "queue_timeout", "shutting_down")


class Metrics:
    def __init__(self, models: Catalog) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._models = models
        self._registry = registry = CollectorRegistry()
        ProcessCollector(namespace="tokmap", registry=registry)
        counter = functools.partial(Counter, namespace="tokmap", registry=registry)
        gauge = functools.partial(Gauge, namespace="tokmap", registry=registry)
        histogram = functools.partial(Histogram, namespace="tokmap", registry=registry, buckets=_SECONDS)

        load = gauge("load_seconds", "Time to load a model", ["model", "path"])
        self.startup = gauge("startup_seconds", "Time from the start of the process to listening")

        labels = ["route", "model"]
        self._requests = counter("requests", "Requests answered", [*labels, "status"])
        self._duration = histogram("request_seconds", "Time from a request's headers to its reply", labels)
        self._request_bytes = counter("request_bytes", "Bytes of request bodies", labels)
        self._reply_bytes = counter("response_bytes", "Bytes of reply bodies", labels)
        self._tokens = counter("tokens", "Tokens encoded or decoded", labels)
        hits = counter("cache_hits", "Words found without running the model", ["model"])
        misses = counter("cache_misses", "Words that ran the model", ["model"])

        self.queue_depth = gauge("queue_depth", "Jobs waiting to run")
        self.queue_bytes = gauge("queue_bytes", "Bytes of requests and replies being held")
        self.queue_wait = histogram("queue_wait_seconds", "Time that a job waited for a worker")
        self.rejections = counter("rejections", "Requests refused with Retry-After", ["reason"])
        self.abandoned = counter("abandoned", "Requests dropped because their client left")
        self.workers = gauge("workers", "Workers alive")
        self.busy_workers = gauge("workers_busy", "Workers running a job")
        self.worker_restarts = counter("worker_restarts", "Workers replaced", ["reason"])

        # A series that starts at zero shows its first event in rate().
        for reason in _REJECTIONS:
            self.rejections.labels(reason)
        for reason in "died", "deadline":
            self.worker_restarts.labels(reason)
        for model in models:
            load.labels(model.name, model.load_path).set(model.load_seconds)
        self._cache = {model.name: (hits.labels(model.name), misses.labels(model.name)) for model in models}
        self._series = functools.cache(self._find_series)

    def count_request(self, route: str, reply: Reply, received: int, sent: int, seconds: float) -> None:
        requests, duration, request_bytes, reply_bytes, tokens = self._series(
            route, reply.model, reply.status
        )
        requests.inc()
        duration.observe(seconds)
        request_bytes.inc(received)
        reply_bytes.inc(sent)
        tokens.inc(reply.tokens)

    def count_cache(self, model: str, hits: int, misses: int) -> None:
        if hits or misses:
            hit_counter, miss_counter = self._cache[model]
            hit_counter.inc(hits)
            miss_counter.inc(misses)

    def render(self) -> bytes:
        for model in self._models:
            self.count_cache(model.name, *model.take_cache_counts())
        return generate_latest(self._registry)

    def _find_series(
        self, route: str, model: str, status: int
    ) -> tuple[Counter, Histogram, Counter, Counter, Counter]:
        return (
            self._requests.labels(route, model, status),
            self._duration.labels(route, model),
            self._request_bytes.labels(route, model),
            self._reply_bytes.labels(route, model),
            self._tokens.labels(route, model),
        )
