"""Prints the sizing tables of docs/performance.md, from the Locust scenarios.

    python -m loadtests.sizing [--model MODEL]

The server has one worker and one core, and Locust another core. Latency is that of a lone caller.
Requests are counted under several callers, per second of the server's CPU time, as one Locust process cannot
keep the server busy.
"""

import argparse
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from loadtests import workloads
from loadtests.bench import servers

SIZES = (1024, 4096, 16_384, 65_536)
CALLERS = 8


def measure(server: servers.Server, cases: dict[str, list[workloads.Case]], seconds: int) -> list[str]:
    def run(users: int) -> dict[str, float]:
        flags = [f"--users={users}", f"--spawn-rate={users}", f"--run-time={seconds}s", "--only-summary"]
        return workloads.run_locust(f"http://127.0.0.1:{server.port}", cases, *flags, quiet=True)

    before = server.cpu_seconds()
    per_core = run(CALLERS)["requests"] / (server.cpu_seconds() - before)
    alone = run(1)
    return [f"{alone['p50_ms']:.2f}", f"{alone['p99_ms']:.2f}", f"{float(f'{per_core:.2g}'):,.0f}"]


def peak_memory(model: Path, workers: int, bodies: list[bytes]) -> str:
    """The bodies are sent at once, and again while they are told to wait."""

    def send(body: bytes) -> None:
        while True:
            try:
                server.post("/encode", body)
            except (RuntimeError, ConnectionError) as error:
                if isinstance(error, RuntimeError) and "answered 429" not in str(error):
                    raise
                time.sleep(0.2)
            else:
                return

    command = servers.tokmap_serve(model, f"--workers={workers}")
    with servers.running(command) as server, ThreadPoolExecutor(32) as callers:
        sent, peak = [callers.submit(send, body) for body in bodies], server.pss_mb()
        while not all(each.done() for each in sent):
            time.sleep(0.03)
            peak = max(peak, server.pss_mb())
        for each in sent:
            each.result()
    return f"{peak:.0f} MB"


def print_memory(model: Path, prompt: str) -> None:
    """`prompt` has 65,536 tokens."""
    largest = servers.json_body(text=prompt * (30_000_000 // len(servers.json_body(text=prompt))))
    loads = {
        "None": [],
        "32 prompts of a million tokens, sent at once": [servers.json_body(text=prompt * 16)] * 32,
        "6 prompts of 30 MB, near the largest allowed, sent at once": [largest] * 6,
        "A million tokens, returning `tokens` and `offsets`": [
            servers.json_body(text=prompt * 16, **{"return": ["tokens", "offsets"]})
        ],
    }
    print("\n| Load | One worker | Two workers |\n|---|--:|--:|")
    for name, bodies in loads.items():
        print(
            "|", " | ".join([name, *(peak_memory(model, count, bodies) for count in (1, 2))]), "|", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    workloads.add_options(parser)
    parser.add_argument("--seconds", type=int, default=3, help="the length of each of the 24 runs")
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        sys.exit("This needs two cores")

    made = workloads.Workloads(options.model, options.text)
    scenarios = [
        ("Text, `/encode`", "Prompts", made.prompts),
        ("Chat, `/tokenize`", "Chats", made.chats),
        ("Ids, `/decode`", "Decodes", made.decodes),
    ]
    with (
        servers.compiled(options.model) as model,
        servers.running(servers.tokmap_serve(model, "--workers=1")) as server,
    ):
        for process in server.family():
            process.cpu_affinity(cores[:1])
        os.sched_setaffinity(0, cores[-1:])
        print("| Request | Tokens | Median ms | p99 ms | Requests a second per core |")
        print("|---|--:|--:|--:|--:|")
        for title, scenario, make in scenarios:
            for size in SIZES:
                figures = measure(server, {scenario: make(size)}, options.seconds)
                print("|", " | ".join([title, f"{size // 1024}K", *figures]), "|", flush=True)
        print(f"\nThe server then held {server.pss_mb():.0f} MB (PSS).")
        os.sched_setaffinity(0, cores)
        print_memory(model, json.loads(made.prompts(SIZES[-1])[0][0])["text"])


if __name__ == "__main__":
    main()
