"""Kimi K2's kind of folder: a rank file, a template, and a tokenizer class of its own.

vLLM ran the class below, which stands in for Moonshot's: the same pattern, reserved ids and order of tools.
"""

import functools
import itertools
import json

import support
from chat import generate
from chat.recording import Suite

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

    def apply_chat_template(self, conversation, tools=None, **options):
        return super().apply_chat_template(conversation, tools=deep_sort_dict(tools), **options)
"""


def kimi(folder):
    with (support.data_folder() / "original" / "o200k_base.tiktoken").open() as lines:
        (folder / "tiktoken.model").write_text("".join(itertools.islice(lines, _RANKS)))
    (folder / "tokenization_kimi.py").write_text(_CLASS)
    template = support.data_folder() / "llama.cpp" / "templates" / "moonshotai-Kimi-K2.jinja"
    (folder / "chat_template.jinja").write_bytes(template.read_bytes())
    config = {
        "tokenizer_class": "TikTokenTokenizer",
        "auto_map": {"AutoTokenizer": ["tokenization_kimi.TikTokenTokenizer", None]},
        "bos_token": "[BOS]",
        "eos_token": "[EOS]",
        "added_tokens_decoder": {
            str(_RANKS + at): {"content": token, "special": token in _SPECIAL, "normalized": False}
            for at, token in enumerate([*_SPECIAL, *_ADDED, "<|tool_call_argument_begin|>"])
        },
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    generate.write_config(folder, "DeepseekV3ForCausalLM", "kimi_k2")


SUITES = [
    Suite(
        "kimi_k2",
        kimi,
        functools.partial(
            generate.request, tokens=("<|im_end|>", "<|tool_call_end|>", "<|reserved_token_12100|>")
        ),
        engine_flags=(*Suite.engine_flags, "--trust-remote-code"),
    )
]
