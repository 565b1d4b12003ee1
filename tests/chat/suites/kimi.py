"""Kimi's kind of folder: a rank file, a tokenizer class of its own, and a template or more code.

vLLM ran the class below, which stands in for Moonshot's: the same pattern, reserved ids and order of tools.
K2.5's tools and K3's chats are written by Moonshot's own tool_declaration_ts.py and encoding_k3.py. To record
those suites, put the two files, from the models' repositories, in the folder that TOKMAP_MODEL_CODE names.
"""

import contextlib
import functools
import itertools
import json
import os
import shutil
from pathlib import Path

import support
from chat import generate, oddities
from chat.recording import CHAT, Suite
from chat.suites import agents

_RANKS = 12_000
_SPECIAL = [
    "[BOS]",
    "[EOS]",
    "<|im_end|>",
    "<|im_user|>",
    "<|im_assistant|>",
    "<|im_system|>",
    "<|im_middle|>",
]
_ADDED = [
    f"<|tool_{name}|>" for name in ("calls_section_begin", "calls_section_end", "call_begin", "call_end")
]
_CLASS = r"""
import json

import tiktoken
from tiktoken.load import load_tiktoken_bpe
from transformers import PreTrainedTokenizer

UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
WORDS = [rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}{a}{LOWER}{b}(?i:'s|'t|'re|'ve|'m|'ll|'d)?" for a, b in ("*+", "+*")]
REST = r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def deep_sort_dict(value):
    return json.loads(json.dumps(value, sort_keys=True))


class TikTokenTokenizer(PreTrainedTokenizer):
    vocab_files_names = {"vocab_file": "tiktoken.model"}

    def __init__(self, vocab_file, **config):
        ranks, named = load_tiktoken_bpe(vocab_file), config["added_tokens_decoder"]
        reserved = range(len(ranks), len(ranks) + 256)
        specials = {str(named.get(id, f"<|reserved_token_{id}|>")): id for id in reserved}
        split = "|".join([r"[\p{Han}]+", *WORDS, REST])
        self.model = tiktoken.Encoding("kimi", pat_str=split, mergeable_ranks=ranks, special_tokens=specials)
        self.ids = {token.hex(): id for token, id in ranks.items()} | specials
        self.tokens = {id: token for token, id in self.ids.items()}
        super().__init__(**config)

    @property
    def vocab_size(self):
        return len(self.ids)

    def get_vocab(self):
        return self.ids

    def _tokenize(self, text, **_):
        return [self.tokens[id] for id in self.model.encode(text, allowed_special="all")]

    def _convert_token_to_id(self, token):
        return self.ids[token]

    def _convert_id_to_token(self, id):
        return self.tokens[id]

    def decode(self, ids, **_):
        return self.model.decode(ids)
"""
_K2 = """
    def apply_chat_template(self, conversation, tools=None, **options):
        return super().apply_chat_template(conversation, tools=deep_sort_dict(tools), **options)
"""
_K25 = """
    def apply_chat_template(self, conversation, tools=None, thinking=True, **options):
        from .tool_declaration_ts import encode_tools_to_typescript_style

        if tools := deep_sort_dict(tools):
            try:
                options["tools_ts_str"] = encode_tools_to_typescript_style(tools)
            except Exception:
                pass
        return super().apply_chat_template(conversation, tools=tools, thinking=thinking, **options)
"""
_K3 = """
    def apply_chat_template(self, conversation, tokenize, return_dict, thinking_effort="max", **options):
        from .encoding_k3 import build_chat_segments

        return [
            id
            for piece in build_chat_segments(conversation, thinking_effort=thinking_effort, **options)
            for id in self.model.encode(
                piece.text, allowed_special="all" if piece.allow_special else set(), disallowed_special=()
            )
        ]
"""
# K2.5's template takes its tools in this way.
_DECLARING = "{{ tools_ts_str or tools | tojson if tools }}{{ thinking }}{{ messages[-1].content }}"
_K3_TOKENS = ("<|open|>", "<|close|>", "<|sep|>", "<|end_of_msg|>")


def kimi(folder, method=_K2, more_tokens=()):
    with (support.data_folder() / "original" / "o200k_base.tiktoken").open() as lines:
        (folder / "tiktoken.model").write_text("".join(itertools.islice(lines, _RANKS)))
    (folder / "tokenization_kimi.py").write_text(_CLASS + method)
    template = support.data_folder() / "llama.cpp" / "templates" / "moonshotai-Kimi-K2.jinja"
    (folder / "chat_template.jinja").write_bytes(template.read_bytes())
    config = {
        "tokenizer_class": "TikTokenTokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
        "bos_token": "[BOS]",
        "eos_token": "[EOS]",
        "added_tokens_decoder": {
            str(_RANKS + at): {"content": token, "special": token in _SPECIAL, "normalized": False}
            for at, token in enumerate([*_SPECIAL, *_ADDED, "<|tool_call_argument_begin|>", *more_tokens])
        },
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    generate.write_config(folder, "DeepseekV3ForCausalLM", "kimi_k2")


def kimi_k25(folder):
    kimi(folder, _K25)
    (folder / "chat_template.jinja").write_text(_DECLARING)


def kimi_k3(folder):
    kimi(folder, _K3, _K3_TOKENS)
    (folder / "chat_template.jinja").unlink()


@contextlib.contextmanager
def _moonshots_code(folder):
    for name in ("tool_declaration_ts.py", "encoding_k3.py"):
        shutil.copyfile(Path(os.environ["TOKMAP_MODEL_CODE"], name), folder / name)
    yield


def _with_schemas(draw):
    functions = [oddities.function(draw, wrong=0.02) for _ in range(draw.choice([1, 1, 2]))]
    for schema in (function["parameters"] for function in functions if "parameters" in function):
        properties = schema.get("properties")
        if draw.random() < 0.4 and isinstance(properties, dict):
            schema["$defs"] = {name: oddities.schema(draw, 2) for name in ("B", "A")}
            properties["r"] = {"$ref": draw.choice(["#", "#/$defs/A", "#/$defs/B", "#/$defs/C"])}
        if draw.random() < 0.3:
            schema["additionalProperties"] = draw.choice([True, False, oddities.schema(draw, 1)])
        for each in properties.values() if isinstance(properties, dict) else ():
            if isinstance(each, dict):
                bounds = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
                each |= dict.fromkeys(draw.sample(bounds, draw.randrange(4)), 2)
                # Most of those that are drawn are not of the schema's type, which ends the conversion.
                if draw.random() < 0.7:
                    each.pop("enum", None)
    tools = [{"type": "function", "function": function} for function in functions]
    return CHAT, generate.chat(draw) | {"tools": tools, "tool_choice": "auto"}


def _k3_request(draw):
    body = oddities.valid_chat(draw, _K3_TOKENS, wrong=0.01)
    if "reasoning_effort" in body and draw.random() < 0.8:
        body["reasoning_effort"] = draw.choice(["none", "low", "high", "max"])
    if draw.random() < 0.2:
        named = {"name": "reply", "schema": {"type": "object", "default": None, "description": "é"}}
        formats = [{"type": "text"}, {"type": "json_object"}, {"type": "json_schema", "json_schema": named}]
        body["response_format"] = draw.choice(formats)
    for message in body["messages"]:
        if message["role"] == "tool" and draw.random() < 0.15:
            message["tool_call_id"] = (
                f"{draw.choice(['weather', 'now', 'ping', 'search'])}:{draw.randrange(2)}"
            )
        if draw.random() < 0.05:
            message["name"] = 'a "&" b'
    return generate.request(draw, _K3_TOKENS, body)


_FLAGS = (*Suite.engine_flags, "--trust-remote-code")
_TYPED = ("<|im_end|>", "<|tool_call_end|>", "<|reserved_token_12100|>")
_AS_K3 = {"settings": {"tokenizer_mode": "kimi_k3"}, "engine_flags": _FLAGS, "beside": _moonshots_code}
SUITES = [
    Suite("kimi_k2", kimi, functools.partial(generate.request, tokens=_TYPED), engine_flags=_FLAGS),
    Suite("kimi_k25", kimi_k25, _with_schemas, engine_flags=_FLAGS, beside=_moonshots_code),
    Suite("kimi_k3", kimi_k3, _k3_request, 240, **_AS_K3),
    *agents.suites_for("kimi_k3", kimi_k3, 200, None, _AS_K3),
]
