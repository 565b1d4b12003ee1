"""Rendering chats with Qwen's tokenizer and Qwen3's template, against `vllm-rs render`.

    python -m loadtests.bench.chat DATA VLLM_RS [--workers N]

scripts/install_chat_peers.py installs vllm-rs. wrk must be on the PATH.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from loadtests.bench import servers
from loadtests.bench.servers import Server, json_body, running, tokmap_serve
from tokmap.server.config.container import available_cpus

PATH = "/v1/chat/completions/render"
MODEL = "qwen"
SCRIPT = Path(__file__).with_name("chats.lua")
SECONDS = 3
CHECKED = 12
STAMP = "{:07} "
OPENERS = ['{"role":"user","content":"', '{"role":"assistant","content":"']


class Shape(NamedTuple):
    # A conversation grows by a reply and a question at a time. After its last turn a new one takes its place.
    first: int
    last: int
    message_bytes: int
    conversations: int
    target: float = 1.1


SHAPES = {
    "1 x 200 B": Shape(1, 1, 200, 10_000),
    "5 x 400 B": Shape(5, 5, 400, 2500),
    "21 x 2 KB": Shape(21, 21, 2000, 120),
    "51 x 5 KB": Shape(51, 51, 5000, 20),
    "551 x 400 B": Shape(551, 551, 400, 24),
    "100 growing, 21 to 61 x 2 KB": Shape(21, 61, 2000, 100, target=2),
}


class Load:
    """An endless series of requests, in which conversations take turns.

    Each message starts with its conversation's number, so no cache of messages can help a new conversation,
    however long the run.
    """

    def __init__(self, shape: Shape, corpus: list[str], file: Path) -> None:
        self._shape, self._file = shape, file
        size = shape.message_bytes - len(STAMP.format(0))
        texts = itertools.cycle(servers.texts_of_size(corpus, size, shape.conversations * shape.last))
        # Each is a body, cut where the stamps go. Every part ends by opening the next message.
        self._conversations = [
            [f'{{"model":"{MODEL}","messages":[{OPENERS[0]}']
            + [
                f"{json.dumps(next(texts), ensure_ascii=False)[1:]}}},{OPENERS[count % 2]}"
                for count in range(1, shape.last + 1)
            ]
            for _ in range(shape.conversations)
        ]
        file.write_text("\n".join(map("\t".join, self._conversations)), encoding="utf-8")

    def body(self, number: int) -> bytes:
        """As chats.lua makes it."""
        first, last, _, count, _ = self._shape
        index = number % count
        generation, turn = divmod(number // count + index, (last - first) // 2 + 1)
        body = STAMP.format(generation * count + index).join(
            self._conversations[index][: first + 2 * turn + 1]
        )
        return (body.removesuffix("," + OPENERS[1]) + "]}").encode()

    def check(self, ours: Server, peer: Server, start: int) -> float:
        """The mean count of tokens. Each conversation is checked on two turns, for the sake of the caches."""
        count = self._shape.conversations
        numbers = [
            start + index * count // CHECKED + turn * count for turn in (0, 1) for index in range(CHECKED)
        ]
        return statistics.mean(_same_ids(ours, peer, self.body(number)) for number in numbers)

    def send(self, server: Server, start: int) -> dict[str, float]:
        options = ["-t1", f"-c{servers.CONNECTIONS}", f"-d{SECONDS}s", "--timeout=10s", f"-s{SCRIPT}"]
        arguments = map(str, [self._file, start, self._shape.first, self._shape.last])
        cpu = server.cpu_seconds()
        output = subprocess.check_output(
            ["wrk", *options, f"http://127.0.0.1:{server.port}{PATH}", "--", *arguments]
        )
        cpu = server.cpu_seconds() - cpu
        totals = json.loads(output.splitlines()[-1])
        if totals["errors"] or not totals["requests"]:
            raise RuntimeError(f"wrk saw errors:\n{output.decode()}")
        return {
            "requests": totals["requests"],
            "per_second": totals["requests"] / totals["seconds"],
            "cpu_us": cpu / totals["requests"] * 1e6,
            "pss_mb": server.pss_mb(),
        }

    def race(self, ours: Server, peer: Server) -> dict[str, Any]:
        """Each server's medians, over rounds in which they take turns. Each goes on where it left off."""
        tokens = self.check(ours, peer, 0)
        contenders = {"tokmap": ours, "vllm-rs": peer}
        sent = dict.fromkeys(contenders, 2 * self._shape.conversations)
        rounds: dict[str, list[dict[str, float]]] = {name: [] for name in contenders}
        for _, (name, server) in itertools.product(range(servers.ROUNDS), contenders.items()):
            rounds[name].append(self.send(server, sent[name]))
            # Requests still under way were sent too.
            sent[name] += int(rounds[name][-1]["requests"]) + servers.CONNECTIONS + 1
        self.check(ours, peer, sent["tokmap"])
        rates = {
            name: {key: statistics.median(each[key] for each in results) for key in results[0]}
            for name, results in rounds.items()
        }
        ratio = rates["tokmap"]["per_second"] / rates["vllm-rs"]["per_second"]
        return {"tokens": tokens, **rates, "ratio": ratio, "target": self._shape.target}


def run(data: Path, vllm_rs: Path, workers: int) -> dict[str, Any]:
    corpus = servers.documents(data, "chat")
    hello = json_body(model=MODEL, messages=[{"role": "user", "content": "Hello"}])
    figures: dict[str, Any] = {"workers": workers, "chats": {}}
    with tempfile.TemporaryDirectory() as scratch:
        folder = _model_folder(data, Path(scratch))
        options = ["render", str(folder), f"--served-model-name={MODEL}"]
        with (
            servers.compiled(folder) as model,
            running(tokmap_serve(f"{MODEL}={model}", "--workers", workers), hello, PATH) as ours,
            running(
                lambda port: ["env", "VLLM_LOGGING_LEVEL=ERROR", str(vllm_rs), *options, f"--port={port}"],
                hello,
                PATH,
            ) as peer,
        ):
            for name, shape in SHAPES.items():
                figures["chats"][name] = Load(shape, corpus, folder / "conversations").race(ours, peer)
            figures["pss_mb"] = {
                name: max(each[name]["pss_mb"] for each in figures["chats"].values())
                for name in ("tokmap", "vllm-rs")
            }
    _print(figures)
    return figures


def _model_folder(data: Path, folder: Path) -> Path:
    (folder / "tokenizer.json").symlink_to(data.resolve() / "tokenizers" / "qwen.json")
    (folder / "chat_template.jinja").symlink_to(data.resolve() / "templates" / "Qwen-Qwen3-0.6B.jinja")
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|im_end|>"}')
    (folder / "config.json").write_text('{"model_type": "qwen3", "vocab_size": 151936}')
    return folder


def _same_ids(ours: Server, peer: Server, body: bytes) -> int:
    ids, expected = (json.loads(server.post(PATH, body))["token_ids"] for server in (ours, peer))
    if ids != expected:
        raise RuntimeError("tokmap and vllm-rs give different ids")
    return len(ids)


def _print(figures: dict[str, Any]) -> None:
    def row(measure: str, ours: str, peer: str, result: str) -> None:
        print(f"{measure:<46}{ours:>24}{peer:>24}{result:>24}")

    row(f"Chats a second, {figures['workers']} workers", "tokmap", "vllm-rs render", "result")
    for shape, each in figures["chats"].items():
        ours, peer = (
            f"{each[name]['per_second']:,.0f} ({each[name]['cpu_us'] / 1000:.2f} ms CPU)"
            for name in ("tokmap", "vllm-rs")
        )
        verdict = "meets" if each["ratio"] >= each["target"] else "MISSES"
        result = f"{each['ratio']:.2f}x, {verdict} {each['target']}x"
        row(f"{shape}, {each['tokens']:,.0f} tokens", ours, peer, result)
    ours, peer = (f"{megabytes:.0f} MB" for megabytes in figures["pss_mb"].values())
    row("Memory (PSS)", ours, peer, "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("vllm_rs", type=Path)
    parser.add_argument("--workers", type=int, default=available_cpus())
    run(**vars(parser.parse_args()))
