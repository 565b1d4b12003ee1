"""Starts servers on loopback for the HTTP benchmarks and load tests, and reads what they use."""

import contextlib
import http.client
import json
import socket
import ssl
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
import trustme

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
    # What a client needs in order to trust the server, if that has TLS.
    trust: ssl.SSLContext | None = None
    seconds_to_first_answer: float = 0

    def connect(self) -> http.client.HTTPConnection:
        if self.trust:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=120, context=self.trust)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)

    def post(self, path: str, body: bytes) -> bytes:
        with contextlib.closing(self.connect()) as connection:
            return post(connection, path, body)

    def family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def named(self, wanted: str) -> list[psutil.Process]:
        return [process for process, name in self._each(psutil.Process.name) if name == wanted]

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
    command: Command,
    first_request: bytes = b'{"text": "Hello"}',
    path: str = "/encode",
    trust: ssl.SSLContext | None = None,
) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    started = time.perf_counter()
    with subprocess.Popen(command(port)) as process:
        server = Server(psutil.Process(process.pid), port, trust)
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


@contextlib.contextmanager
def certificate() -> Iterator[tuple[str, ssl.SSLContext]]:
    """The flag that turns TLS on, in tokmap and in uvicorn, and a context that trusts the certificate."""
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    with authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.tempfile() as path:
        yield f"--ssl-certfile={path}", trust


def race(
    contenders: dict[str, Server], bodies: list[bytes], path: str = "/encode", **options: Any
) -> dict[str, dict[str, float]]:
    """Each server's median figures under wrk, over rounds in which they take turns."""
    rounds = [
        {name: wrk(server, bodies, path, **options) for name, server in contenders.items()}
        for _ in range(ROUNDS)
    ]
    return {
        name: {key: statistics.median(each[name][key] for each in rounds) for key in rounds[0][name]}
        for name in contenders
    }


def wrk(
    server: Server,
    bodies: list[bytes],
    path: str = "/encode",
    connections: int = CONNECTIONS,
    seconds: int = SECONDS,
    reconnects: bool = False,
) -> dict[str, float]:
    url = f"{'https' if server.trust else 'http'}://127.0.0.1:{server.port}{path}"
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(b"\n".join(bodies))
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=10s", f"-s{SCRIPT}"]
        options += ["-HConnection: close"] * reconnects
        cpu = server.cpu_seconds()
        output = subprocess.check_output(["wrk", *options, url, "--", file.name])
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
