"""Rendering chats with Qwen's tokenizer and Qwen3's template, against `vllm-rs render`.

    python -m loadtests.bench.chat DATA VLLM_RS [--workers N] [--only WORD...] [--seconds N]

scripts/install_chat_peers.py installs vllm-rs. wrk must be on the PATH.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from loadtests.bench import servers
from loadtests.bench.servers import Server, json_body, running, tokmap_serve
from tokmap.server.config.container import available_cpus

PATH = "/v1/chat/completions/render"
MESSAGES = "/v1/messages/render"
MODEL = "qwen"
SCRIPT = Path(__file__).with_name("chats.lua")
CHECKED = 12
STAMP = "{:09} "
# Where a conversation's number goes. JSON has no raw tab.
_STAMP_HERE, _STAMP_IN_JSON = "@stamp@", "\t"
_PARAMETERS = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "description": "The file to work on"},
        "content": {"type": "string", "description": "What to write, or to look for"},
        "limit": {"type": "integer", "description": "The most lines to read", "minimum": 1},
        "mode": {"type": "string", "enum": ["read", "write", "append"]},
    },
    "required": ["path"],
}


class Shape(NamedTuple):
    # A conversation grows by two messages at a time. After its last turn a new one takes its place.
    first: int
    last: int
    message_bytes: int
    conversations: int
    target: float = 1.5
    # With tools, the two messages are a call and its result. All conversations have the same tools.
    tools: int = 0
    path: str = PATH


SHAPES = {
    "1 x 200 B": Shape(1, 1, 200, 10_000),
    "5 x 400 B": Shape(5, 5, 400, 2500),
    "21 x 2 KB": Shape(21, 21, 2000, 120),
    "51 x 5 KB": Shape(51, 51, 5000, 20),
    "551 x 400 B": Shape(551, 551, 400, 24),
    "100 growing, 21 to 61 x 2 KB": Shape(21, 61, 2000, 100, 3),
    "The same of agents, as chats": Shape(21, 61, 2000, 100, 3, 20),
    "The same of agents, as Messages": Shape(21, 61, 2000, 100, 3, 20, MESSAGES),
    "12 long agents, 101 to 381 x 2 KB": Shape(101, 381, 2000, 12, 3, 20),
}


def _tools(shape: Shape, corpus: list[str]) -> list[dict[str, Any]]:
    texts = servers.texts_of_size(corpus[::-1], 600, shape.tools)
    named = [{"name": f"tool_{at}", "description": text} for at, text in enumerate(texts)]
    if shape.path == MESSAGES:
        return [each | {"input_schema": _PARAMETERS} for each in named]
    return [{"type": "function", "function": each | {"parameters": _PARAMETERS}} for each in named]


def _message(shape: Shape, at: int, text: str) -> dict[str, Any]:
    """Half of an agent's message is what it says, and half the arguments of its call."""
    if not shape.tools or not at:
        return {"role": ("user", "assistant")[at % 2], "content": _STAMP_HERE + text}
    call_id, name, half = f"call_{(at + 1) // 2}", f"tool_{at % shape.tools}", len(text) // 2
    said, arguments = (
        _STAMP_HERE + text[:half],
        {"path": f"src/{at}.py", "content": _STAMP_HERE + text[half:]},
    )
    if shape.path == MESSAGES:
        result = {"type": "tool_result", "tool_use_id": call_id, "content": _STAMP_HERE + text}
        use = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        blocks = [{"type": "text", "text": said}, use] if at % 2 else [result]
        return {"role": ("user", "assistant")[at % 2], "content": blocks}
    if at % 2 == 0:
        return {"role": "tool", "tool_call_id": call_id, "content": _STAMP_HERE + text}
    function = {"name": name, "arguments": _spelled(arguments)}
    calls = [{"id": call_id, "type": "function", "function": function}]
    return {"role": "assistant", "content": said, "tool_calls": calls}


def _spelled(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class Load:
    """An endless series of requests, in which conversations take turns.

    Each text starts with its conversation's number, so no cache of messages can help a new conversation,
    however long the run.
    """

    def __init__(self, shape: Shape, corpus: list[str], file: Path, seconds: int) -> None:
        self._shape, self._file, self._seconds = shape, file, seconds
        size = shape.message_bytes - len(STAMP.format(0))
        texts = itertools.cycle(servers.texts_of_size(corpus, size, shape.conversations * shape.last))
        fields = {"model": MODEL} | (
            {"max_tokens": 1024, "tools": _tools(shape, corpus)} if shape.tools else {}
        )
        self._head = _spelled(fields | {"messages": []}).removesuffix("]}")
        self._conversations = [
            [
                "," * bool(at)
                + _spelled(_message(shape, at, next(texts))).replace(_STAMP_HERE, _STAMP_IN_JSON)
                for at in range(shape.last)
            ]
            for _ in range(shape.conversations)
        ]
        file.write_text("\n".join([self._head, *itertools.chain(*self._conversations)]), encoding="utf-8")

    def body(self, number: int) -> bytes:
        """As chats.lua makes it."""
        first, last, _, count, *_ = self._shape
        index = number % count
        turns = (last - first) // 2 + 1
        generation, turn = divmod(number // count + index * -(-turns // count), turns)
        messages = "".join(self._conversations[index][: first + 2 * turn])
        stamp = STAMP.format(generation * count + index)
        return f"{self._head}{messages.replace(_STAMP_IN_JSON, stamp)}]}}".encode()

    def check(self, ours: Server, peer: Server, start: int) -> float:
        """The mean count of tokens. Each conversation is checked on two turns, for the sake of the caches."""
        count = self._shape.conversations
        numbers = [
            start + index * count // CHECKED + turn * count for turn in (0, 1) for index in range(CHECKED)
        ]
        return statistics.mean(
            _same_ids(ours, peer, self._shape.path, self.body(number)) for number in numbers
        )

    def send(self, server: Server, start: int) -> dict[str, float]:
        options = ["-t1", f"-c{servers.CONNECTIONS}", f"-d{self._seconds}s", "--timeout=10s", f"-s{SCRIPT}"]
        arguments = map(str, [self._file, start, self._shape.first, self._shape.last])
        cpu = server.cpu_seconds()
        output = subprocess.check_output(
            ["wrk", *options, f"http://127.0.0.1:{server.port}{self._shape.path}", "--", *arguments]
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


def run(
    data: Path, vllm_rs: Path, workers: int, only: Sequence[str] = ("",), seconds: int = 2
) -> dict[str, Any]:
    corpus = servers.documents(data, "chat")
    hello = json_body(model=MODEL, messages=[{"role": "user", "content": "Hello"}])
    figures: dict[str, Any] = {"workers": workers, "chats": {}}
    with tempfile.TemporaryDirectory() as scratch:
        folder = _model_folder(data, Path(scratch))
        options = ["render", str(folder), f"--served-model-name={MODEL}", "--tool-call-parser=hermes"]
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
                if any(word in name for word in only):
                    load = Load(shape, corpus, folder / "conversations", seconds)
                    figures["chats"][name] = load.race(ours, peer)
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


def _same_ids(ours: Server, peer: Server, path: str, body: bytes) -> int:
    ids, expected = (json.loads(server.post(path, body))["token_ids"] for server in (ours, peer))
    if ids != expected:
        raise RuntimeError("tokmap and vllm-rs give different ids")
    return len(ids)


def _print(figures: dict[str, Any]) -> None:
    def row(measure: str, ours: str, peer: str, result: str) -> None:
        print(f"{measure:<52}{ours:>24}{peer:>24}{result:>24}")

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
    parser.add_argument("--only", nargs="+", default=[""], help="The shapes with one of these in their name")
    parser.add_argument("--seconds", type=int, default=2, help="Of each round")
    run(**vars(parser.parse_args()))
