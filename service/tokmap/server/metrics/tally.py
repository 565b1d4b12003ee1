"""The counts of one process, in plain numbers: cheap to add to, and to send to the front process."""

import operator
from bisect import bisect_left
from collections.abc import Container, Iterable

import msgspec

from tokmap.server.api.call import Reply
from tokmap.server.models.catalog import Model

SECONDS = (1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)
TOKENS = tuple(4**power for power in range(2, 12))


class Series(msgspec.Struct, array_like=True, gc=False):
    """The requests of one route, model and status."""

    received: int = 0
    sent: int = 0
    tokens: int = 0
    seconds: float = 0.0
    by_seconds: list[int] = msgspec.field(default_factory=lambda: [0] * (len(SECONDS) + 1))
    by_tokens: list[int] = msgspec.field(default_factory=lambda: [0] * (len(TOKENS) + 1))

    def add(self, other: "Series") -> None:
        self.received += other.received
        self.sent += other.sent
        self.tokens += other.tokens
        self.seconds += other.seconds
        self.by_seconds = [*map(operator.add, self.by_seconds, other.by_seconds)]
        self.by_tokens = [*map(operator.add, self.by_tokens, other.by_tokens)]


class Tally(msgspec.Struct, array_like=True):
    requests: dict[tuple[str, str, int], Series] = {}
    # By a counter's name and its labels' values.
    events: dict[tuple[str, ...], int] = {}
    # The time that jobs waited for a worker.
    waits: Series = msgspec.field(default_factory=Series)

    def count_request(self, route: str, reply: Reply, received: int, sent: int, seconds: float) -> None:
        key = route, reply.model, reply.status
        series = self.requests.get(key) or self.requests.setdefault(key, Series())
        series.received += received
        series.sent += sent
        series.tokens += reply.tokens
        series.seconds += seconds
        series.by_seconds[bisect_left(SECONDS, seconds)] += 1
        series.by_tokens[bisect_left(TOKENS, reply.tokens)] += 1
        if reply.status != 200:
            self.count("failures", reply.model, reason_of(reply))

    def count(self, *name_and_labels: str, amount: int = 1) -> None:
        self.events[name_and_labels] = self.events.get(name_and_labels, 0) + amount

    def count_wait(self, seconds: float) -> None:
        self.waits.seconds += seconds
        self.waits.by_seconds[bisect_left(SECONDS, seconds)] += 1

    def count_words(self, model: str, hits: int, misses: int) -> None:
        if hits or misses:
            self.count("cache_hits", model, amount=hits)
            self.count("cache_misses", model, amount=misses)

    def count_own_words(self, models: Iterable[Model]) -> None:
        for model in models:
            self.count_words(model.name, *model.take_cache_counts())

    def take(self) -> "Tally":
        """The counts of requests and events since the last call."""
        taken = Tally(self.requests, self.events)
        self.requests, self.events = {}, {}
        return taken

    def add(self, other: "Tally") -> None:
        for key, series in other.requests.items():
            self.requests.setdefault(key, Series()).add(series)
        for event, amount in other.events.items():
            self.count(*event, amount=amount)

    def forget(self, models: Container[str]) -> None:
        """Drops the series of models that are no longer served."""
        self.requests = {key: series for key, series in self.requests.items() if key[1] not in models}
        self.events = {
            key: amount
            for key, amount in self.events.items()
            if key[0] not in _BY_MODEL or key[1] not in models
        }


_BY_MODEL = {"failures", "load_failures", "cache_hits", "cache_misses", "engine_checks", "engine_forwarded"}
# Why a request failed, where the failure names no reason of its own.
REASONS = {
    401: "unauthorized",
    405: "no_route",
    408: "timeout",
    413: "too_large",
    429: "overloaded",
    500: "internal",
    502: "internal",
    503: "overloaded",
    504: "timeout",
}


def reason_of(reply: Reply) -> str:
    return reply.reason or REASONS.get(reply.status, "bad_request")
