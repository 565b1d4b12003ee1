"""Sends ever-new text while children are killed, checks every answer, and watches the server's memory.

    python -m loadtests.soak DATA [--minutes 10] [--seconds-between-kills 5] [--tls]

For the first half of the run, workers, deputies and the zygote are killed in turn. In the second they live
on, so that a leak in them shows. Meanwhile wrk keeps the deputies busy, over connections that are kept and
over new ones, and no request of wrk's may fail either.
Exits with 1 on a wrong answer, a failed request, or memory that grows.
"""

import argparse
import contextlib
import itertools
import json
import random
import statistics
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import tokenizers

from loadtests.bench import servers

CALLERS = 4
BYTES_PER_SECOND = 200_000
KINDS = ["worker", "deputy", "worker", "deputy", "zygote"]
GROWTH_ALLOWED = 1.05
ALPHABETS = [
    "etaoinshrdlucmfw",
    "ABCxyz0123456789",
    "оеаинтсрвлкмдп",
    "的一是不了人我在有他这中大来",
    "🙂🎉é\n.,",
]


class Soak:
    def __init__(self, server: servers.Server, reference: tokenizers.Tokenizer, words: list[str]) -> None:
        self._server = server
        self._reference = reference
        self._words = words
        self._caller = threading.local()
        self.stop = threading.Event()
        self.checked: list[int] = []
        self.unchecked = 0
        self.kills: Counter[str] = Counter()
        self.busy_kills = 0

    def call(self, seed: int) -> None:
        rng = random.Random(seed)
        self._caller.connection = self._server.connect()
        while not self.stop.is_set():
            size = self._round_trip(rng)
            self.checked.append(size)
            self.stop.wait(size * CALLERS / BYTES_PER_SECOND)

    def kill_children(self, pause: float, seconds: float) -> None:
        ends = time.monotonic() + seconds
        for kind in itertools.cycle(KINDS):
            if self.stop.wait(pause if time.monotonic() < ends else None):
                return
            # An idle child may be replaced at any moment.
            with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                victims, busy = self._server.named(f"tokmap-{kind}"), []
                patience = time.monotonic() + pause / 5
                while not busy and time.monotonic() < patience and not self.stop.wait(0.001):
                    busy = [victim for victim in victims if victim.status() == psutil.STATUS_RUNNING]
                (busy or victims)[0].kill()
                self.kills[kind] += 1
                self.busy_kills += bool(busy)

    def crowd(self) -> None:
        bodies = [servers.json_body(text=self._text(random.Random(seed), 100)) for seed in range(5000)]
        reconnects = False
        while not self.stop.is_set():
            rate = servers.wrk(self._server, bodies, connections=8, reconnects=reconnects)["per_second"]
            self.unchecked += round(rate * servers.SECONDS)
            reconnects = not reconnects

    def _round_trip(self, rng: random.Random) -> int:
        """Encodes and decodes a text or a batch, and returns its size."""
        count, words = rng.choices([(1, 30), (1, 600), (1, 6000), (100, 200)], [70, 20, 7, 3])[0]
        texts = [self._text(rng, words) for _ in range(count)]
        ids = [encoding.ids for encoding in self._reference.encode_batch_fast(texts)]
        if count == 1:
            encoded, decoded = [self._ask("/encode", text=texts[0])], [self._ask("/decode", ids=ids[0])]
        else:
            encoded = self._ask("/encode/batch", texts=texts)["results"]
            decoded = self._ask("/decode/batch", ids=ids)["results"]
        if [each["ids"] for each in encoded] != ids:
            raise AssertionError(f"wrong ids for {texts!r}")
        if [each["text"] for each in decoded] != self._reference.decode_batch(ids):
            raise AssertionError(f"wrong text for {ids}")
        return sum(len(text.encode()) for text in texts)

    def _text(self, rng: random.Random, count: int) -> str:
        """Half of the words are real, and half are made up, so that the caches never stop filling."""
        words = rng.choices(self._words, k=count)
        for index in range(0, count, 2):
            words[index] = "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randint(2, 10)))
        return " ".join(words)

    def _ask(self, path: str, **fields: object) -> dict:
        return json.loads(servers.post(self._caller.connection, path, servers.json_body(**fields)))


def main(data: Path, minutes: float, seconds_between_kills: float, tls: bool) -> bool:
    source = data / "tokenizers" / "llama3.json"
    words = " ".join(servers.documents(data, "english")[:500]).split()
    with contextlib.ExitStack() as stack:
        model = stack.enter_context(servers.compiled(source))
        flag, trust = stack.enter_context(servers.certificate()) if tls else ("--host=127.0.0.1", None)
        command = servers.tokmap_serve(model, "--workers", 2, flag)
        server = stack.enter_context(servers.running(command, trust=trust))
        soak = Soak(server, tokenizers.Tokenizer.from_file(str(source)), words)
        threads = stack.enter_context(ThreadPoolExecutor(CALLERS + 2))
        stack.callback(soak.stop.set)
        tasks = [
            threads.submit(soak.kill_children, seconds_between_kills, minutes * 30),
            threads.submit(soak.crowd),
            *(threads.submit(soak.call, seed) for seed in range(CALLERS)),
        ]
        memory = []
        for _ in range(10):
            samples, end = [], time.monotonic() + minutes * 6
            while time.monotonic() < end and not any(task.done() for task in tasks):
                time.sleep(1)
                samples.append(server.pss_mb())
            memory.append(statistics.median(samples or [0]))
    for task in tasks:
        task.result()
    print(f"{2 * len(soak.checked):,} requests on {sum(soak.checked) / 1e6:.0f} MB of text, all right")
    print(f"About {soak.unchecked:,} more from wrk, all answered")
    print(
        "Killed:",
        *(f"{kind} {count}," for kind, count in soak.kills.items()),
        f"{soak.busy_kills} seen running",
    )
    if set(soak.kills) != set(KINDS):
        sys.exit("Not every kind of child was there to be killed.")
    print("PSS in MB, by tenth of the run:", *(f"{each:.1f}" for each in memory))
    return max(memory[8:]) < GROWTH_ALLOWED * max(memory[:8])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seconds-between-kills", type=float, default=5)
    parser.add_argument("--tls", action="store_true")
    sys.exit(0 if main(**vars(parser.parse_args())) else "Memory grew.")
