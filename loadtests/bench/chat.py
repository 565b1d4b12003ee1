"""Rendering 50,000-token chats with Qwen's tokenizer and Qwen3's template, against `vllm-rs render`.

    python -m loadtests.bench.chat DATA VLLM_RS [--workers N]

scripts/install_chat_peers.py installs vllm-rs. wrk must be on the PATH.
"""

import argparse
import itertools
import json
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loadtests.bench import servers
from loadtests.bench.servers import Server, json_body, running, tokmap_serve
from tokmap.server.cpus import available_cpus

PATH = "/v1/chat/completions/render"
MODEL = "qwen"
CHATS = 26
CONVERSATIONS = 4
# About 50,000 tokens of the corpus.
CHAT_CHARACTERS = 220_000
# A message's length in characters. Jinja's cost goes by the message, and the tokenizer's by the byte.
SHAPES = {"long messages": 2000, "short messages": 400}


def run(data: Path, vllm_rs: Path, workers: int) -> dict[str, Any]:
    corpus = "\n\n".join(servers.documents(data, "chat"))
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
            for (length, characters), make in itertools.product(SHAPES.items(), (_distinct, _continued)):
                shape = f"{length}, {make.__name__[1:]}"
                bodies = [json_body(model=MODEL, messages=chat) for chat in make(corpus, characters)]
                tokens = statistics.mean(_same_ids(ours, peer, body) for body in bodies)
                rates = servers.race({"tokmap": ours, "vllm-rs": peer}, bodies, PATH)
                ratio = rates["tokmap"]["per_second"] / rates["vllm-rs"]["per_second"]
                messages = CHAT_CHARACTERS // characters
                figures["chats"][shape] = {"messages": messages, "tokens": tokens, **rates, "ratio": ratio}
            figures["pss_mb"] = {"tokmap": ours.pss_mb(), "vllm-rs": peer.pss_mb()}
    _print(figures)
    return figures


def _model_folder(data: Path, folder: Path) -> Path:
    (folder / "tokenizer.json").symlink_to(data.resolve() / "tokenizers" / "qwen.json")
    (folder / "chat_template.jinja").symlink_to(data.resolve() / "templates" / "Qwen-Qwen3-0.6B.jinja")
    (folder / "tokenizer_config.json").write_text('{"eos_token": "<|im_end|>"}')
    (folder / "config.json").write_text('{"model_type": "qwen3", "vocab_size": 151936}')
    return folder


def _distinct(corpus: str, message_characters: int) -> Iterator[list[dict[str, str]]]:
    """No two share any text."""
    for start in range(0, CHATS * CHAT_CHARACTERS, CHAT_CHARACTERS):
        roles = itertools.chain(["system"], itertools.cycle(["user", "assistant"]))
        cuts = range(start, start + CHAT_CHARACTERS, message_characters)
        yield [{"role": next(roles), "content": corpus[cut : cut + message_characters]} for cut in cuts]


def _continued(corpus: str, message_characters: int) -> Iterator[list[dict[str, str]]]:
    """A few conversations, each sent again and again with another last two messages."""
    chats = list(_distinct(corpus, message_characters))
    for index, other in enumerate(chats[CONVERSATIONS:]):
        for at in (1, 3, 5):
            history = chats[(index + at) % CONVERSATIONS]
            yield history[:-3] + other[at : at + 2]


def _same_ids(ours: Server, peer: Server, body: bytes) -> int:
    ids, expected = (json.loads(server.post(PATH, body))["token_ids"] for server in (ours, peer))
    if ids != expected:
        raise RuntimeError("tokmap and vllm-rs give different ids")
    return len(ids)


def _print(figures: dict[str, Any]) -> None:
    def row(measure: str, ours: str, peer: str, result: str) -> None:
        print(f"{measure:<42}{ours:>22}{peer:>22}{result:>9}")

    row(f"Chats a second, {figures['workers']} workers", "tokmap", "vllm-rs render", "result")
    for shape, each in figures["chats"].items():
        ours, peer = (
            f"{each[name]['per_second']:,.0f} ({each[name]['cpu_us'] / 1000:.2f} ms CPU)"
            for name in ("tokmap", "vllm-rs")
        )
        row(f"{shape}, {each['tokens']:,.0f} tokens", ours, peer, f"{each['ratio']:.2f}x")
    ours, peer = (f"{megabytes:.0f} MB" for megabytes in figures["pss_mb"].values())
    row("Memory (PSS)", ours, peer, "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("vllm_rs", type=Path)
    parser.add_argument("--workers", type=int, default=available_cpus())
    run(**vars(parser.parse_args()))
