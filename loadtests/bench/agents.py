"""Rendering an Anthropic Messages request, against the same conversation as an OpenAI chat.

    python -m loadtests.bench.agents DATA [--workers N]

wrk must be on the PATH.
"""

import argparse
import json
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loadtests.bench import chat, servers
from loadtests.bench.servers import json_body, running, tokmap_serve
from tokmap.server.config.container import available_cpus

MESSAGES = "/v1/messages/render"
CONVERSATIONS = 40
# Rounds of an assistant's turn and its answer, each text's bytes, and how many tools there are.
SHAPES = {
    "1 message of 200 B": (0, 200, 0),
    "21 messages of 2 KB": (10, 2000, 0),
    "20 tool calls of 2 KB, 12 tools": (20, 2000, 12),
}
_SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "description": "The file to work on"},
        "limit": {"type": "integer", "description": "The most lines to read"},
    },
    "required": ["path"],
}

Fields = dict[str, list[Any]]


def run(data: Path, workers: int) -> dict[str, Any]:
    corpus = servers.documents(data, "chat")
    figures: dict[str, Any] = {"workers": workers, "shapes": {}}
    template = f"--chat-template={data / 'templates' / 'Qwen-Qwen3-0.6B.jinja'}"
    with (
        servers.compiled(data / "tokenizers" / "qwen.json") as model,
        running(tokmap_serve(f"{chat.MODEL}={model}", template, "--workers", workers)) as server,
    ):
        for shape, (rounds, size, tools) in SHAPES.items():
            texts = iter(servers.texts_of_size(corpus, size, CONVERSATIONS * (1 + 2 * rounds + tools)))
            pairs = [_conversation(texts, rounds, tools) for _ in range(CONVERSATIONS)]
            bodies = {
                path: [json_body(model=chat.MODEL, max_tokens=1024, **fields) for fields in spellings]
                for path, spellings in zip((chat.PATH, MESSAGES), zip(*pairs, strict=True), strict=True)
            }
            as_chats, as_messages = (
                [json.loads(server.post(path, body))["token_ids"] for body in bodies[path]] for path in bodies
            )
            if as_chats != as_messages:
                raise RuntimeError("the two routes give different ids")
            laps = [
                [servers.wrk(server, bodies[path], path) for path in bodies] for _ in range(servers.ROUNDS)
            ]
            (chats, messages), cpu = (
                [statistics.median(lap[side][key] for lap in laps) for side in (0, 1)]
                for key in ("per_second", "cpu_us")
            )
            figures["shapes"][shape] = {
                "chat": chats,
                "messages": messages,
                "ratio": messages / chats,
                "cpu_us": cpu,
            }
            print(
                f"{shape:<34}chat {chats:>7,.0f}/s ({cpu[0]:,.0f} us CPU)   "
                f"Messages {messages:>7,.0f}/s ({cpu[1]:,.0f} us CPU)   {messages / chats:.2f}x"
            )
    return figures


def _conversation(texts: Iterator[str], rounds: int, tools: int) -> tuple[Fields, Fields]:
    """As a chat, and as Messages."""
    first = {"role": "user", "content": next(texts)}
    as_chat: Fields = {"messages": [first]}
    as_messages: Fields = {"messages": [first]}
    for number in range(tools):
        named = {"name": f"tool_{number}", "description": next(texts)[:600]}
        function = {"type": "function", "function": {**named, "parameters": _SCHEMA}}
        as_chat.setdefault("tools", []).append(function)
        as_messages.setdefault("tools", []).append({**named, "input_schema": _SCHEMA})
    for number in range(rounds):
        turns = _round(next(texts), next(texts), f"call_{number}" if tools else None)
        as_chat["messages"] += turns[0]
        as_messages["messages"] += turns[1]
    return as_chat, as_messages


def _round(said: str, answer: str, call_id: str | None) -> tuple[list[Any], list[Any]]:
    if not call_id:
        turns = {"assistant": said, "user": answer}
        return (
            [{"role": role, "content": text} for role, text in turns.items()],
            [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in turns.items()],
        )
    said, arguments = said[:200], {"path": said[200:260], "limit": 100}
    call = {
        "id": call_id,
        "type": "function",
        "function": {"name": "tool_0", "arguments": json.dumps(arguments)},
    }
    use = {"type": "tool_use", "id": call_id, "name": "tool_0", "input": arguments}
    return (
        [
            {"role": "assistant", "content": said, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": answer},
        ],
        [
            {"role": "assistant", "content": [{"type": "text", "text": said}, use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": answer}]},
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workers", type=int, default=available_cpus())
    run(**vars(parser.parse_args()))
