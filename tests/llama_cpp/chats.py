"""A model that llama-server can load, and the requests for which its answers are recorded."""

import hashlib
import json
import random
import re
import time
from pathlib import Path

import numpy as np

import support
from llama_cpp import samples

RECORDED = Path(__file__).with_name("recorded_server.json")
_WIDTH = 32
_LAYER = {
    **dict.fromkeys(["attn_norm", "ffn_norm"], (_WIDTH,)),
    **dict.fromkeys(
        ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_down", "ffn_up"], (_WIDTH,) * 2
    ),
}
_SIZES = {"context_length": 256, "embedding_length": _WIDTH, "feed_forward_length": _WIDTH, "block_count": 1}


def templates():
    return {
        path.stem: path for path in sorted((support.data_folder() / "llama.cpp/templates").glob("*.jinja"))
    }


def write_model(path, template=None):
    """One layer, all zeros."""
    keys = samples.sentencepiece(3)
    shapes = {"token_embd": (len(keys["tokens"]), _WIDTH), "output_norm": (_WIDTH,)}

    def add_weights(writer):
        writer.add_head_count(1)
        writer.add_layer_norm_rms_eps(1e-5)
        for name, shape in (shapes | {f"blk.0.{name}": shape for name, shape in _LAYER.items()}).items():
            writer.add_tensor(f"{name}.weight", np.zeros(shape, np.float32))

    general = {f"llama.{name}": size for name, size in _SIZES.items()} | {"tokenizer.chat_template": template}
    return samples.write(path, **keys, general=general, finish=add_weights)


def _says(role, content, **more):
    return {"role": role, "content": content, **more}


def _parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


_ASK, _SYSTEM = _says("user", "Météo à Paris? <s>"), _says("system", "Be brief.")
_TURNS = [
    _SYSTEM,
    _ASK,
    _says("assistant", "Sunny.", reasoning_content="It is July."),
    _says("user", " And Rome?\n"),
]
_SCHEMA = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Its name, as in 北京"},
        "days": {"type": "integer", "description": "How far ahead"},
    },
    "required": ["city"],
}
_TOOLS = [
    {
        "function": {"parameters": _SCHEMA, "name": "weather", "description": "A forecast", "strict": True},
        "type": "function",
    }
]
_CALL = {
    "id": "call00007",
    "type": "function",
    "function": {"arguments": '{"city": "Zürich", "days":2}', "name": "weather"},
}
_CALLED = [
    _ASK,
    _says("assistant", None, tool_calls=[_CALL]),
    _says("tool", "18 °C", tool_call_id="call00007"),
]
_PLAIN = {"chat_template_kwargs": {"enable_thinking": False}}
CHATS = {
    "one turn": {"messages": [_ASK]},
    "turns": {"messages": _TURNS},
    "closed": {"messages": _TURNS, "add_generation_prompt": False},
    "no thinking": {"messages": [_SYSTEM, _ASK], **_PLAIN},
    "parts": {"messages": [_says("developer", "Be brief."), _says("user", _parts("", "One", "Two"))]},
    "prefill": {"messages": [_ASK, _says("assistant", "It is ")], **_PLAIN},
    "tools": {"messages": [_SYSTEM, _ASK], "tools": _TOOLS},
    "call": {"messages": _CALLED, "tools": _TOOLS},
}


def text_requests():
    """Pairs of a path and a body."""
    texts = samples.texts(["<s>", "</s>", "<unk>"], count=40)
    flags = [{}, {"add_special": True, "with_pieces": True}, {"parse_special": False, "add_special": "yes"}]
    contents = [*texts, [], ["a", 5, 6, " b", "c"], [7, "a"], ["", ""]]
    encodes = [{"content": content, **flags[at % 3]} for at, content in enumerate(contents)]
    encodes += [{"content": content, "add_special": True} for content in contents[-4:]]
    size = len(samples.sentencepiece(3)["tokens"])
    rng = random.Random(0)
    runs = [[rng.randrange(rng.choice([0, size - 300]), size) for _ in range(count)] for count in range(40)]
    return [*(("/tokenize", body) for body in encodes), *(("/detokenize", {"tokens": ids}) for ids in runs)]


def digest(value):
    """Of a reply's field. Templates write today's date, in many ways."""
    text = json.dumps(value)
    for style in ("%d %b %Y", "%b %d %Y", "%Y-%m-%d", "%B %d, %Y", "%d %B %Y", "%A, %B %d, %Y"):
        text = text.replace(time.strftime(style), "DATE")
    return hashlib.sha256(re.sub(r"DATE[ \d:]*", "DATE", text).encode()).hexdigest()[:6]
