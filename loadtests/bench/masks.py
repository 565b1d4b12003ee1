"""What message indices and the assistant's mask cost, beside `encode_chat` and beside transformers.

python -m loadtests.bench.masks DATA
"""

import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tokmap

from . import servers
from .library import Figures, print_table

Chat = list[dict[str, Any]]

MOST_BESIDE_IDS, LEAST_BESIDE_TRANSFORMERS = 2, 10
# A tokenizer, and a template or the name of a format in code. Only a template with tags suits transformers.
FORMATS = {
    "Qwen3": ("qwen", "trl/qwen3.jinja"),
    "Qwen3 with tags": ("qwen", "trl/qwen3_training.jinja"),
    "Llama 3.1": ("llama3", "trl/llama3_1.jinja"),
    "Llama 3 with tags": ("llama3", "trl/llama3_training.jinja"),
    "DeepSeek V4 in code": ("deepseek_v4", "deepseek_v4"),
}
SYSTEM = {"role": "system", "content": "You are a careful assistant. Answer in a few words."}
# The messages of a chat after that one, and the bytes of each.
SHAPES = [(2, 200), (10, 200), (20, 2000), (1000, 200)]
ROUNDS, MESSAGES_A_ROUND = 5, 1000


def run(data: Path) -> Figures:
    import transformers

    corpus, stamps = servers.documents(data, "english")[:1000], itertools.count()
    figures: Figures = {}
    for name, (model, format) in FORMATS.items():
        source = data / "tokenizers" / f"{model}.json"
        tokenizer = tokmap.load(source)
        template = (data / format).read_text(encoding="utf-8") if format.endswith(".jinja") else None
        options: dict[str, Any] = {"chat_template": template} if template else {"tokenizer_mode": format}
        options["add_generation_prompt"] = False
        ways: dict[str, Callable[..., Any]] = {
            "ids": tokenizer.encode_chat,
            "full": tokenizer.encode_chat_full,
        }
        if template and "endgeneration" in template:
            tokens = {f"{role}_token": token for role, token in tokenizer.role_to_token.items()}
            reference = transformers.PreTrainedTokenizerFast(tokenizer_file=str(source), **tokens)
            ways["transformers"] = lambda chat, reference=reference, **options: reference.apply_chat_template(
                chat, return_assistant_tokens_mask=True, **options
            )
        for count, size in SHAPES:
            texts = servers.texts_of_size(corpus, size, MESSAGES_A_ROUND)

            def chats(count: int = count, texts: list[str] = texts) -> list[Chat]:
                """Every message has a number of its own, so that no cache of messages has it."""
                roles = itertools.cycle(["user", "assistant"])
                said = [{"role": next(roles), "content": f"{next(stamps)} {text}"} for text in texts]
                return [[SYSTEM, *said[at : at + count]] for at in range(0, len(said), count)]

            _check(ways, chats()[0], options)
            again = chats()
            for kind, make in ("new", chats), ("repeated", lambda again=again: again):
                # transformers takes long and varies little, so it runs once.
                laps = [
                    {way: _seconds(ways[way], make(), options) for way in ("ids", "full")}
                    for _ in range(ROUNDS)
                ]
                seconds = {way: min(lap[way] for lap in laps) for way in laps[0]}
                if "transformers" in ways:
                    seconds["transformers"] = _seconds(ways["transformers"], make(), options)
                figures[f"{name}, {count} x {size} B, {kind}"] = seconds
    print_table(
        [
            "Microseconds a chat",
            "encode_chat",
            f"encode_chat_full, at most {MOST_BESIDE_IDS}x",
            f"transformers, at least {LEAST_BESIDE_TRANSFORMERS}x that",
        ],
        [
            [
                name,
                f"{each['ids'] * 1e6:,.0f}",
                _cell(each, "full", "ids"),
                _cell(each, "transformers", "full"),
            ]
            for name, each in figures.items()
        ],
    )
    return figures


def _check(ways: dict[str, Callable[..., Any]], chat: Chat, options: dict[str, Any]) -> None:
    ids, _, mask = ways["full"](chat, **options)
    assert ids.tolist() == ways["ids"](chat, **options).tolist()
    if "transformers" in ways:
        theirs = ways["transformers"](chat, **options)
        assert (ids.tolist(), mask.tolist()) == (theirs["input_ids"], theirs["assistant_masks"])


def _seconds(encode: Callable[..., Any], chats: list[Chat], options: dict[str, Any]) -> float:
    started = time.process_time()
    for chat in chats:
        encode(chat, **options)
    return (time.process_time() - started) / len(chats)


def _cell(seconds: dict[str, float], way: str, beside: str) -> str:
    return f"{seconds[way] * 1e6:,.0f} ({seconds[way] / seconds[beside]:.2f}x)" if way in seconds else ""


if __name__ == "__main__":
    run(Path(sys.argv[1]))
