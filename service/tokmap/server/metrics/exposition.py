"""The page at /metrics. It is imported for the first scrape."""

import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from tokmap.server.api.native.about import build
from tokmap.server.api.native.following import State
from tokmap.server.metrics import processes
from tokmap.server.metrics.tally import REASONS, SECONDS, TOKENS, Series, Tally
from tokmap.server.models.catalog import Catalog

_COUNTERS = {
    "failures": ("Requests that got an error", ["model", "reason"]),
    "cache_hits": ("Words found without running the model", ["model"]),
    "cache_misses": ("Words that ran the model", ["model"]),
    "passage_cache_hits": ("Passages of chats found in the shared cache", []),
    "passage_cache_misses": ("Passages of chats that had to be encoded", []),
    "engine_checks": ("Probes and samples that were put to the live engine", ["model", "outcome"]),
    "engine_forwarded": ("Requests that the live engine answered", ["model", "reason"]),
    "rejections": ("Requests refused with Retry-After", ["reason"]),
    "abandoned": ("Requests dropped because their client left", []),
    "connections_shed": ("Connections closed to stay within the limit on open files", ["state"]),
    "log_lines_dropped": ("Lines dropped because the log was not being read", []),
    "worker_restarts": ("Workers replaced", ["reason"]),
    "reloads": ("Reloads of the config and the sources", ["result"]),
    "load_failures": ("Times that a model failed to load in a reload", ["model"]),
}
_REJECTIONS = ("queue_requests", "queue_bytes", "queue_wait", "queue_timeout", "shutting_down")
_MODEL_FAILURES = ("template", "too_long", "unsupported_part", "bad_request")
_STARTED = time.time() - processes.age()


class _Page(Collector):
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families


def render(
    tally: Tally,
    gauges: Iterable[tuple[str, str, float]],
    models: Catalog,
    usage: processes.Usage,
    states: Mapping[str, str],
) -> bytes:
    """`states` says, by a model's name, how it stands with its live engine."""
    plain = [GaugeMetricFamily(f"tokmap_{name}", text, value) for name, text, value in gauges]
    families = [
        *_identity(models, states),
        *_requests(tally),
        *_events(tally, models),
        *plain,
        *_processes(usage),
    ]
    return generate_latest(_Page(families))


def _identity(models: Catalog, states: Mapping[str, str]) -> Iterator[Metric]:
    about = build()
    info = GaugeMetricFamily("tokmap_build_info", "The build", labels=about.__struct_fields__)
    info.add_metric([str(getattr(about, name)) for name in about.__struct_fields__], 1)
    digests = GaugeMetricFamily(
        "tokmap_model_info", "A digest of each model's tokenizer and template", labels=["model", "digest"]
    )
    load = GaugeMetricFamily("tokmap_load_seconds", "Time to load a model", labels=["model", "path"])
    for model in models:
        digests.add_metric([model.name, model.digest], 1)
        load.add_metric([model.name, model.load_path], model.load_seconds)
    agreement = GaugeMetricFamily(
        "tokmap_engine_agreement", "1 for how a model stands with its live engine", labels=["model", "state"]
    )
    for name, state in itertools.product(models.attention, get_args(State)):
        agreement.add_metric([name, state], state == states.get(name, "unchecked"))
    yield from (info, digests, load, agreement)


def _requests(tally: Tally) -> Iterator[Metric]:
    labels = ["route", "model"]
    answered = CounterMetricFamily("tokmap_requests", "Requests answered", labels=[*labels, "status"])
    sizes = HistogramMetricFamily("tokmap_request_tokens", "Tokens in a successful request", labels=labels)
    sums: defaultdict[tuple[str, str], Series] = defaultdict(Series)
    for (route, model, status), series in tally.requests.items():
        answered.add_metric([route, model, str(status)], sum(series.by_seconds))
        sums[route, model].add(series)
        if status == 200 and model:
            sizes.add_metric([route, model], _buckets(TOKENS, series.by_tokens), series.tokens)
    duration = HistogramMetricFamily(
        "tokmap_request_seconds", "Time from a request's headers to its reply", labels=labels
    )
    received = CounterMetricFamily("tokmap_request_bytes", "Bytes of request bodies", labels=labels)
    sent = CounterMetricFamily("tokmap_response_bytes", "Bytes of reply bodies", labels=labels)
    tokens = CounterMetricFamily("tokmap_tokens", "Tokens encoded or decoded", labels=labels)
    for key, series in sums.items():
        duration.add_metric(key, _buckets(SECONDS, series.by_seconds), series.seconds)
        received.add_metric(key, series.received)
        sent.add_metric(key, series.sent)
        tokens.add_metric(key, series.tokens)
    waits = HistogramMetricFamily(
        "tokmap_queue_wait_seconds", "Time that a job waited for a worker", labels=[]
    )
    waits.add_metric([], _buckets(SECONDS, tally.waits.by_seconds), tally.waits.seconds)
    yield from (answered, duration, sizes, received, sent, tokens, waits)


def _buckets(bounds: Sequence[float], counts: list[int]) -> list[tuple[str, int]]:
    return [
        *zip([*(str(float(bound)) for bound in bounds), "+Inf"], itertools.accumulate(counts), strict=True)
    ]


def _events(tally: Tally, models: Catalog) -> Iterator[Metric]:
    # A series that starts at zero shows its first event in rate().
    names = [model.name for model in models]
    expected: list[tuple[str, ...]] = [
        ("abandoned",),
        *itertools.product(["rejections"], _REJECTIONS),
        *itertools.product(["worker_restarts"], ["died", "deadline"]),
        *itertools.product(["connections_shed"], ["idle", "new"]),
        *itertools.product(["reloads"], ["ok", "failed"]),
        *itertools.product(["failures"], [""], ["unknown_model", "bad_request", *REASONS.values()]),
        *itertools.product(["failures"], names, _MODEL_FAILURES),
        *itertools.product(["load_failures", "cache_hits", "cache_misses"], names),
        *itertools.product(["failures"], models.attention, ["engine_differs"]),
        *itertools.product(
            ["engine_checks"], models.attention, ["equal", "different", "skipped", "unreachable"]
        ),
        *itertools.product(["engine_forwarded"], models.attention, ["differs", "unsupported"]),
    ]
    families = {
        name: CounterMetricFamily(f"tokmap_{name}", text, labels=labels)
        for name, (text, labels) in _COUNTERS.items()
    }
    for (name, *labels), amount in (dict.fromkeys(expected, 0) | tally.events).items():
        families[name].add_metric(labels, amount)
    yield from families.values()


def _processes(usage: processes.Usage) -> Iterator[Metric]:
    yield CounterMetricFamily("tokmap_process_cpu_seconds", "CPU time of all processes", usage.cpu_seconds)
    for name, text, value in [
        ("resident_memory_bytes", "Memory of all processes, shared pages once", usage.resident_memory_bytes),
        ("virtual_memory_bytes", "Address space of all processes", usage.virtual_memory_bytes),
        ("open_fds", "Open files of all processes", usage.open_fds),
        ("max_fds", "Most open files of one process", processes.most_descriptors()),
        ("start_time_seconds", "When the front process started, in Unix time", _STARTED),
    ]:
        yield GaugeMetricFamily(f"tokmap_process_{name}", text, value)
