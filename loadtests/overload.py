"""Offers the server five times what it can do, and checks that it goes on working.

    python -m loadtests.overload DATA [--workers N]

Requests leave on a schedule, whether or not earlier ones were answered. Exits with 1 if a target is missed.
"""

import argparse
import asyncio
import collections
import gc
import itertools
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import uvloop

from loadtests.bench import servers
from tokmap.server.config.container import available_cpus

FACTOR = 5
SECONDS = 10
MAX_CONNECTIONS = 900
CROWDS = FACTOR * servers.CONNECTIONS, MAX_CONNECTIONS
PROBES_PER_SECOND = 30
# Name, corpus, bytes of text, further fields.
WORKLOADS = [
    ("4 KB", "english", 4 << 10, {}),
    ("8 KB, with tokens and offsets", "multilingual", 8 << 10, {"return": ["tokens", "offsets"]}),
    ("64 KB, with tokens and offsets", "multilingual", 64 << 10, {"return": ["tokens", "offsets"]}),
    ("1 MB, ids only", "multilingual", 1 << 20, {}),
]


class _Connection(asyncio.Protocol):
    """Reads only a reply's status and length, so that the client takes little CPU from the server."""

    def ask(self, request: bytes) -> asyncio.Future[int]:
        self._missing = None
        self._answered = asyncio.get_running_loop().create_future()
        self.transport.write(request)
        return self._answered

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        if self._missing is None:
            head = data[: data.index(b"\r\n\r\n") + 4]
            self._status = int(head[9:12])
            self._missing = len(head) + int(head.partition(b"content-length:")[2].split()[0])
        self._missing -= len(data)
        if not self._missing:
            self._answered.set_result(self._status)


class _Client:
    def __init__(self, port: int, requests: Iterator[bytes], *, keep_alive: bool = True) -> None:
        self._keep_alive = keep_alive
        self._port = port
        self._requests = requests
        self._idle: collections.deque[_Connection] = collections.deque()
        # By status: when each reply came, and how long it took.
        self.replies: dict[int, list[tuple[float, float]]] = collections.defaultdict(list)

    async def ask(self) -> None:
        started = time.perf_counter()
        if self._idle and not self._idle[0].transport.get_write_buffer_size():
            connection = self._idle.popleft()
        else:
            self._idle.rotate(-1)
            loop = asyncio.get_running_loop()
            _, connection = await loop.create_connection(_Connection, "127.0.0.1", self._port)
        status = await connection.ask(next(self._requests))
        if self._keep_alive:
            self._idle.append(connection)
        else:
            connection.transport.close()
        now = time.perf_counter()
        self.replies[status].append((now, now - started))

    async def closed_loop(self, callers: int, seconds: float) -> None:
        async def call() -> None:
            while time.perf_counter() < end:
                await self.ask()

        end = time.perf_counter() + seconds
        await asyncio.gather(*(call() for _ in range(callers)))

    async def open_loop(self, per_second: float, seconds: float) -> None:
        start, sent, pending = time.perf_counter(), 0, set()
        while (elapsed := time.perf_counter() - start) < seconds:
            while sent < elapsed * per_second and len(pending) < MAX_CONNECTIONS:
                pending.add(task := asyncio.create_task(self.ask()))
                task.add_done_callback(pending.discard)
                sent += 1
            await asyncio.sleep(0.002)
        await asyncio.gather(*pending)

    def rate(self, start: float, seconds: float) -> float:
        return sum(start <= at < start + seconds for at, _ in self.replies[200]) / seconds

    def p99_ms(self, status: int) -> float:
        return statistics.quantiles([took for _, took in self.replies[status]], n=100)[98] * 1000

    def close(self) -> None:
        for connection in self._idle:
            connection.transport.abort()


def _probe(server: servers.Server) -> _Client:
    """Like Kubernetes, it opens a connection each time."""
    return _Client(server.port, itertools.repeat(b"GET /health HTTP/1.1\r\n\r\n"), keep_alive=False)


async def _measure(server: servers.Server, bodies: list[bytes], workers: int) -> dict[str, float]:
    head = b"POST /encode HTTP/1.1\r\nContent-Length: %d\r\n\r\n"
    requests = itertools.cycle([head % len(body) + body for body in bodies])
    calm, flood = _Client(server.port, requests), _Client(server.port, requests)
    probe = _probe(server)

    await calm.closed_loop(4 * workers, SECONDS / 2)
    start = time.perf_counter()
    await calm.closed_loop(4 * workers, SECONDS)
    peak = calm.rate(start, SECONDS)

    start = time.perf_counter()
    load = asyncio.gather(
        flood.open_loop(FACTOR * peak, SECONDS), probe.open_loop(PROBES_PER_SECOND, SECONDS)
    )
    memory = []
    while not (await asyncio.wait([load], timeout=1))[0]:
        memory.append(await asyncio.to_thread(server.pss_mb))
    for client in calm, flood, probe:
        client.close()
    if unexpected := set(flood.replies) - {200, 429} | set(probe.replies) - {200}:
        raise RuntimeError(f"unexpected statuses: {unexpected}")
    return {
        "peak/s": peak,
        "offered x": sum(map(len, flood.replies.values())) / SECONDS / peak,
        "of peak %": 100 * flood.rate(start, SECONDS) / peak,
        "200 p99 ms": flood.p99_ms(200),
        "429 p99 ms": flood.p99_ms(429),
        "health p99": probe.p99_ms(200),
        "max PSS MB": max(memory),
    }


async def _crowd(server: servers.Server, bodies: list[bytes], callers: int) -> dict[str, float]:
    """A small request costs about as much to send as to answer, so the excess is of callers, not rate."""
    probe = _probe(server)
    calm, crowded = [], []
    # In turns, since a shared machine's speed drifts.
    for _ in range(servers.ROUNDS):
        calm.append(servers.wrk(server, bodies))
        load = asyncio.create_task(asyncio.to_thread(servers.wrk, server, bodies, connections=callers))
        while not load.done():
            await probe.open_loop(PROBES_PER_SECOND, 0.5)
        crowded.append(load.result())
    peak, rate = (statistics.median(run["per_second"] for run in runs) for runs in (calm, crowded))
    return {
        "peak/s": peak,
        "of peak %": 100 * rate / peak,
        "200 p99 ms": statistics.median(run["p99_ms"] for run in crowded),
        "health p99": probe.p99_ms(200),
        "max PSS MB": server.pss_mb(),
    }


def main(data: Path, workers: int) -> bool:
    rows = {}
    with servers.compiled(data / "tokenizers" / "llama3.json") as model:
        for name, corpus, size, fields in WORKLOADS:
            texts = servers.texts_of_size(servers.documents(data, corpus), size, 2000)
            bodies = [servers.json_body(text=text, **fields) for text in texts]
            # A full collection stops this client for 50 ms, which would count as the server's.
            gc.freeze()
            with servers.running(servers.tokmap_serve(model, "--workers", workers)) as server:
                if size > 4 << 10:
                    rows[name] = uvloop.run(_measure(server, bodies, workers))
                    continue
                for callers in CROWDS:
                    rows[f"{name}, {callers} callers"] = uvloop.run(_crowd(server, bodies, callers))
    columns = max(rows.values(), key=len)
    print(f"{f'Llama 3, {workers} worker(s)':<32}", *(f"{column:>11}" for column in columns))
    for name, row in rows.items():
        cells = (f"{row[column]:.1f}" if column in row else "" for column in columns)
        print(f"{name:<32}", *(cell.rjust(11) for cell in cells))
    return all(
        row.get("offered x", FACTOR) > 0.95 * FACTOR and row["of peak %"] > 80 and row["health p99"] < 50
        for row in rows.values()
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    # The client needs a core, or it is the client that slows the workers.
    parser.add_argument("--workers", type=int, default=max(1, available_cpus() - 1))
    sys.exit(0 if main(**vars(parser.parse_args())) else "A target was missed.")
