"""Starts servers on loopback for the HTTP benchmarks and load tests, and reads what they use."""

import contextlib
import http.client
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

import tokmap

SCRIPT = Path(__file__).with_name("bodies.lua")
CONNECTIONS = 32
SECONDS = 4
ROUNDS = 3

Command = Callable[[int], list[str]]


@dataclass
class Server:
    process: psutil.Process
    port: int
    seconds_to_first_answer: float = 0

    def post(self, path: str, body: bytes) -> bytes:
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        ) as connection:
            return post(connection, path, body)

    def family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def workers(self) -> list[psutil.Process]:
        return [process for process, name in self._each(psutil.Process.name) if name == "tokmap-worker"]

    def cpu_seconds(self) -> float:
        """With that of the processes that have ended."""
        return sum(sum(times[:4]) for _, times in self._each(psutil.Process.cpu_times))

    def pss_mb(self) -> float:
        return sum(memory.pss for _, memory in self._each(psutil.Process.memory_full_info)) / 1e6

    def _each(self, read: Callable[[psutil.Process], Any]) -> Iterator[tuple[psutil.Process, Any]]:
        for process in self.family():
            with contextlib.suppress(psutil.NoSuchProcess):
                yield process, read(process)


def post(connection: http.client.HTTPConnection, path: str, body: bytes) -> bytes:
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    reply = response.read()
    if response.status != 200:
        raise RuntimeError(f"{path} answered {response.status}: {reply[:300]!r}")
    return reply


@contextlib.contextmanager
def running(
    command: Command, first_request: bytes = b'{"text": "Hello"}', path: str = "/encode"
) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = time.perf_counter()
    with subprocess.Popen(command(port)) as process:
        server = Server(psutil.Process(process.pid), port)
        try:
            while not server.seconds_to_first_answer:
                try:
                    server.post(path, first_request)
                    server.seconds_to_first_answer = time.perf_counter() - started
                except ConnectionError:
                    if process.poll() is not None:
                        raise RuntimeError(f"{command(port)} exited with {process.returncode}") from None
                    time.sleep(0.003)
            yield server
        finally:
            process.terminate()


def race(
    contenders: dict[str, Server], bodies: list[bytes], path: str = "/encode"
) -> dict[str, dict[str, float]]:
    """Each server's median figures under wrk, over rounds in which they take turns."""
    rounds = [{name: wrk(server, bodies, path) for name, server in contenders.items()} for _ in range(ROUNDS)]
    return {
        name: {key: statistics.median(each[name][key] for each in rounds) for key in rounds[0][name]}
        for name in contenders
    }


def wrk(
    server: Server, bodies: list[bytes], path: str = "/encode", connections: int = CONNECTIONS
) -> dict[str, float]:
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(b"\n".join(bodies))
        options = ["-t1", f"-c{connections}", f"-d{SECONDS}s", "--timeout=10s", f"-s{SCRIPT}"]
        cpu = server.cpu_seconds()
        output = subprocess.check_output(
            ["wrk", *options, f"http://127.0.0.1:{server.port}{path}", "--", file.name]
        )
        cpu = server.cpu_seconds() - cpu
    totals = json.loads(output.splitlines()[-1])
    if totals["errors"]:
        raise RuntimeError(f"wrk saw errors:\n{output.decode()}")
    return {
        "per_second": totals["requests"] / totals["seconds"],
        "p99_ms": totals["p99_ms"],
        "cpu_us": cpu / totals["requests"] * 1e6,
        "pss_mb": server.pss_mb(),
    }


def tokmap_serve(*arguments: object) -> Command:
    quiet = ["--log-level=error", "--drain-delay=0"]
    return lambda port: [
        sys.executable,
        "-m",
        "tokmap",
        "serve",
        f"--port={port}",
        *quiet,
        *map(str, arguments),
    ]


@contextlib.contextmanager
def compiled(source: Path | str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{Path(source).stem}.tok"
        tokmap.compile(source, path)
        yield path


def documents(data: Path, corpus: str) -> list[str]:
    with (data / "corpus" / f"{corpus}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line)["text"] for line in lines]


def texts_of_size(corpus: list[str], size: int, limit: int) -> list[str]:
    """Distinct texts of `size` UTF-8 bytes, or a few fewer."""
    joined = "\n\n".join(corpus).encode()
    starts = range(0, len(joined) - size, size)[:limit]
    return [joined[start : start + size].decode(errors="ignore") for start in starts]


def json_body(**fields: object) -> bytes:
    return json.dumps(fields, ensure_ascii=False).encode()
