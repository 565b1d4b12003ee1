"""The service against its peers, with Llama 3: requests a second, start-up, batch scaling and memory.

    python -m loadtests.bench.service DATA PEERS_PYTHON [--workers N] [--seconds N]

PEERS_PYTHON has gigatoken, fastapi, uvicorn, uvloop, httptools, orjson and numpy. wrk must be on the PATH.
"""

import argparse
import contextlib
import json
import socket
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tokenizers

from loadtests.bench import servers
from loadtests.bench.servers import Command, Server, json_body, running, tokmap_serve
from tokmap.server.config.container import available_cpus

HERE = Path(__file__).parent
SIZES = {"256 B": 256, "4 KB": 4096, "64 KB": 65536}
TARGETS = {"256 B": 4, "4 KB": 3, "64 KB": 1.5}
OTHER_CONNECTIONS_TARGET = 1.5
START_UPS = 9
BATCH_ROUNDS = 15
BATCH_BYTES = 16_000_000


def run(data: Path, peers_python: Path, workers: int, seconds: int = servers.SECONDS) -> dict[str, Any]:
    source = data / "tokenizers" / "llama3.json"
    reference = tokenizers.Tokenizer.from_file(str(source))
    english = servers.documents(data, "english")
    with servers.compiled(source) as model:
        ours = tokmap_serve(model, "--workers", workers)
        peer = _uvicorn(
            peers_python, "gigatoken_app", f"TOKENIZER_JSON={source}", f"WEB_CONCURRENCY={workers}"
        )
        figures = {
            "workers": workers,
            "start_seconds": _start_up({"tokmap": ours, "empty": _uvicorn(peers_python, "empty_app")}),
            **_requests(ours, peer, english, reference, seconds),
            "pss_mb_with_one_more_worker": _loaded_memory(model, workers + 1, english, seconds),
            "batch": _batch_scaling(model, workers, english, reference),
        }
    _print(figures)
    return figures


def _uvicorn(python: Path, module: str, *variables: str) -> Command:
    options = [f"--app-dir={HERE}", "--log-level=error", "--no-access-log", "--no-proxy-headers"]
    return lambda port: [
        "env",
        *variables,
        str(python),
        "-m",
        "uvicorn",
        f"{module}:app",
        f"--port={port}",
        *options,
    ]


def _start_up(commands: dict[str, Command]) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    with tempfile.TemporaryDirectory() as folder:
        # Both sides run from bytecode, as an installed service does. The first round writes it.
        env = ["env", "-u", "PYTHONDONTWRITEBYTECODE", f"PYTHONPYCACHEPREFIX={folder}"]
        for _ in range(1 + START_UPS):
            for name, command in commands.items():
                with running(lambda port, command=command: env + command(port)) as server:
                    seconds[name].append(server.seconds_to_first_answer)
    return {name: statistics.median(runs[1:]) for name, runs in seconds.items()}


def _requests(
    ours: Command, peer: Command, corpus: list[str], reference: tokenizers.Tokenizer, seconds: int
) -> dict[str, Any]:
    rates = {}
    texts = {label: servers.texts_of_size(corpus, size, 100_000) for label, size in SIZES.items()}
    for kind, contenders, reconnects in _kinds_of_connection({"tokmap": ours, "peer": peer}):
        for label in SIZES:
            # The peer adds no special tokens.
            bodies = [json_body(text=text, add_special_tokens=False) for text in texts[label]]
            for name, server in contenders.items():
                for text, body in zip(texts[label][:20], bodies, strict=False):
                    ids = json.loads(server.post("/encode", body))["ids"]
                    if ids != reference.encode(text, add_special_tokens=False).ids:
                        raise RuntimeError(f"{name} gives wrong ids at {label}{kind}")
            rates[label + kind] = servers.race(contenders, bodies, seconds=seconds, reconnects=reconnects)
    memory = {name: max(each[name]["pss_mb"] for each in rates.values()) for name in ("tokmap", "peer")}
    return {"requests": rates, "pss_mb": memory}


def _kinds_of_connection(commands: dict[str, Command]) -> Iterator[tuple[str, dict[str, Server], bool]]:
    """What each kind adds to a row's label, its running servers, and whether each request reconnects."""
    with contextlib.ExitStack() as stack:
        plain = {name: stack.enter_context(running(command)) for name, command in commands.items()}
        yield "", plain, False
        yield ", new connections", plain, True
    with servers.certificate() as (flag, trust), contextlib.ExitStack() as stack:
        secure = {
            name: stack.enter_context(running(lambda port, each=each: [*each(port), flag], trust=trust))
            for name, each in commands.items()
        }
        yield ", TLS", secure, False


def _loaded_memory(model: Path, workers: int, corpus: list[str], seconds: int) -> float:
    with running(tokmap_serve(model, "--workers", workers)) as server:
        for size in SIZES.values():
            bodies = [json_body(text=text) for text in servers.texts_of_size(corpus, size, 100_000)]
            servers.wrk(server, bodies, seconds=seconds)
        return server.pss_mb()


def _batch_scaling(
    model: Path, workers: int, corpus: list[str], reference: tokenizers.Tokenizer
) -> dict[str, Any]:
    texts = servers.texts_of_size(corpus, 4096, BATCH_BYTES // 4096)
    with contextlib.ExitStack() as stack:
        pools = [
            stack.enter_context(running(tokmap_serve(model, "--workers", count))) for count in (1, workers)
        ]
        encode = json_body(texts=texts)
        ids = [result["ids"] for result in json.loads(pools[1].post("/encode/batch", encode))["results"]]
        if ids != [encoding.ids for encoding in reference.encode_batch_fast(texts)]:
            raise RuntimeError("the batch gives wrong ids")
        if json.loads(pools[1].post("/count/batch", encode))["counts"] != [*map(len, ids)]:
            raise RuntimeError("the batch is counted wrongly")
        decode = json_body(ids=ids)
        decoded = [result["text"] for result in json.loads(pools[1].post("/decode/batch", decode))["results"]]
        if decoded != reference.decode_batch(ids):
            raise RuntimeError("the batch decodes wrongly")

        figures = {}
        for name, body in {"encode": encode, "count": encode, "decode": decode}.items():
            rounds = [
                [_time(server, f"/{name}/batch", body) for server in pools] for _ in range(BATCH_ROUNDS)
            ]
            one, many = map(statistics.median, zip(*rounds, strict=True))
            figures[name] = {"one_worker_seconds": one, "seconds": many, "of_linear": one / many / workers}
        return figures


def _time(server: Server, path: str, body: bytes) -> float:
    """From the request's first byte to the reply's last, with a client that does as little as it can."""
    head = f"POST {path} HTTP/1.1\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode()
    buffer = bytearray(1 << 18)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        started = time.perf_counter()
        connection.sendall(head)
        connection.sendall(body)
        if (status := connection.recv(12)) != b"HTTP/1.1 200":
            raise RuntimeError(f"{path} answered {status!r}")
        while connection.recv_into(buffer):
            pass
        return time.perf_counter() - started


def _print(figures: dict[str, Any]) -> None:
    def row(measure: str, ours: str, other: str, result: str, target: str) -> None:
        print(f"{measure:<34}{ours:>22}{other:>22}{result:>9}  {target}")

    row(f"Llama 3, {figures['workers']} workers", "tokmap", "against", "result", "target")
    for label, rates in figures["requests"].items():
        ours, peer = (f"{each['per_second']:,.0f} ({each['cpu_us']:.0f} us CPU)" for each in rates.values())
        ratio = rates["tokmap"]["per_second"] / rates["peer"]["per_second"]
        row(
            f"A second, {label}",
            ours,
            peer,
            f"{ratio:.2f}x",
            f"{TARGETS.get(label, OTHER_CONNECTIONS_TARGET)}x FastAPI + gigatoken",
        )
    ours, empty = figures["start_seconds"].values()
    row(
        "Start to first answer",
        f"{ours:.3f} s",
        f"{empty:.3f} s",
        f"{ours / empty:.2f}x",
        "0.75x empty FastAPI, at most",
    )
    for name, batch in figures["batch"].items():
        many, one = f"{batch['seconds'] * 1000:.0f} ms", f"{batch['one_worker_seconds'] * 1000:.0f} ms on one"
        row(
            f"{BATCH_BYTES // 10**6} MB batch, {name}",
            many,
            one,
            f"{batch['of_linear']:.0%}",
            "85% of linear",
        )
    ours, peer = figures["pss_mb"].values()
    row("Memory (PSS)", f"{ours:.0f} MB", f"{peer:.0f} MB", "", "150 MB with two workers, at most")
    row(
        "One more worker",
        f"{figures['pss_mb_with_one_more_worker'] - ours:+.0f} MB",
        "",
        "",
        "25 MB, at most",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("peers_python", type=Path)
    parser.add_argument("--workers", type=int, default=available_cpus())
    parser.add_argument("--seconds", type=int, default=servers.SECONDS, help="of each run of wrk")
    run(**vars(parser.parse_args()))
