"""Folders whose pipeline AutoTokenizer rebuilds. The vocabularies are published ones, cut short for speed."""

import base64
import functools
import json

import support
from chat import generate, samples
from chat.recording import COMPLETION, Suite
from source_samples import write

_CHATML = ("<|im_start|>", "<|im_end|>")
_TYPED = (*_CHATML, "<s>", "</s>", " <mask> ", "[MASK]", "[mask]", "<|endoftext|>", "<think>", "<extra_id_3>")
_HARD = (
    *("Steps:\n\n1. Go", "return  0", "-------", "e\u0301 x\u0301y नमस्ते", "``Café''  NAÏVE", " lead\ttab \n"),
    *("12345 6", "parseHTTPResponse;\n//", "ﬁ ½ 中文", "end \ufffd"),
)
_KEPT = 3000


@functools.cache
def _cut(name):
    document = json.loads(support.tokenizer_json(name).read_bytes())
    model = document["model"]
    if isinstance(model["vocab"], list):
        model["vocab"] = [e for at, e in enumerate(model["vocab"]) if at < _KEPT or not e[0].strip("-")]
    else:
        kept = [
            t
            for t, at in model["vocab"].items()
            if at < _KEPT or (name in ("mistral_v1", "roberta") and len(t) == 1)
        ]
        ids = model["vocab"] = {token: at for at, token in enumerate(kept)}
        if "merges" in model:
            pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
            model["merges"] = [[a, b] for a, b in pairs if a in ids and b in ids and a + b in ids]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False) | {"special": True}
    added = [token for token in document["added_tokens"] if token["id"] < _KEPT]
    more = (*_CHATML, "<|startoftranscript|>", "<|notimestamps|>")
    added += [{"id": len(model["vocab"]) + at, "content": token, **flags} for at, token in enumerate(more)]
    return json.dumps(document | {"added_tokens": added, "truncation": None, "padding": None})


def _folder(source, name, edit=None, model=None, files=None, **settings):
    def fill(folder):
        config = {"tokenizer_class": name, "chat_template": samples.template(samples.QWEN3), **settings}
        own = {"tokenizer.json": json.dumps(edit(json.loads(_cut(source)))) if edit else _cut(source)}
        write(folder, own | {"tokenizer_config.json": config} | (files or {}))
        generate.write_config(folder, *(model or ("LlamaForCausalLM", "llama")))

    return fill


def _with_prepend(document):
    steps = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    return document | {"normalizer": {"type": "Sequence", "normalizers": steps}, "pre_tokenizer": None}


def _with_word_ends(document):
    vocab = document["model"]["vocab"]
    for token in [*(f"{letter}</w>" for letter in vocab if len(letter) == 1), "<|endoftext|>"]:
        vocab[token] = len(vocab)
    return document


def _large(document):
    """transformers mends only the pattern of a large vocabulary."""
    vocab = document["model"]["vocab"]
    vocab |= {f"<{at}>": at for at in range(len(vocab), 100_001)}
    return document | {"pre_tokenizer": document["pre_tokenizer"] | {"use_regex": False}}


def _tekken_alone(folder):
    words = [bytes([byte]) for byte in range(256)] + b"th|he|the|in|an| the|ing|  |er".split(b"|")
    vocab = [{"rank": at, "token_bytes": base64.b64encode(word).decode()} for at, word in enumerate(words)]
    sizes = {"default_vocab_size": len(vocab) + 30, "default_num_special_tokens": 30}
    config = {"pattern": r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+", "version": "v3", **sizes}
    settings = {"bos_token": "<s>", "chat_template": samples.template(samples.QWEN3)}
    write(folder, {"tekken.json": {"config": config, "vocab": vocab}, "tokenizer_config.json": settings})
    generate.write_config(folder, "MistralForCausalLM", "mistral")


def _request(draw):
    kind = draw.random()
    if kind < 0.25:
        prompt = draw.choice(["", " "]).join(draw.choices([*_HARD, *_TYPED], k=3))
        return draw.choice(["/tokenize", COMPLETION]), {"prompt": prompt + "."}
    if kind < 0.3:
        return "/detokenize", {"tokens": [draw.randrange(draw.choice([8, 290])) for _ in range(6)]}
    return generate.request(draw, _TYPED + _HARD)


_STRIPPING = {
    "3000": {"content": "<|im_start|>", "special": True, "lstrip": True},
    "3001": {"content": "<|im_end|>", "special": True, "rstrip": True},
    "3009": {"content": "<think>", "special": False, "normalized": True},
}
_PROCESSOR = {
    "chat_template.json": {
        "chat_template": "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
    },
    "preprocessor_config.json": {
        "image_processor_type": "CLIPImageProcessor",
        "processor_class": "LlavaProcessor",
    },
}
_SENTENCES = {"sentence_bert_config.json": {"max_seq_length": 4000, "do_lower_case": True}}
_GENERIC = "PreTrainedTokenizerFast"
_FOLDERS = {
    "albert": _folder("t5", "AlbertTokenizer", cls_token="<pad>", sep_token="</s>"),
    "bert": _folder("bert_multilingual", "BertTokenizer", do_lower_case=True, strip_accents=False),
    "clip": _folder("gpt2", "CLIPTokenizer", _with_word_ends),
    "code_llama": _folder("mistral_v1", "CodeLlamaTokenizer", _with_prepend),
    "cohere": _folder("gpt2", "CohereTokenizerFast", eos_token="<|im_end|>"),
    "deberta_v2": _folder("t5", "DebertaV2Tokenizer", split_by_punct=True),
    "gemma": _folder("mistral_v1", "GemmaTokenizer"),
    "generic": _folder("gpt2", _GENERIC, added_tokens_decoder=_STRIPPING),
    "gpt2": _folder("gpt2", "GPT2Tokenizer", add_prefix_space=True),
    "gpt_neox": _folder("roberta", "GPTNeoXTokenizer"),
    "llama": _folder("mistral_v1", "LlamaTokenizer", _with_prepend, legacy=False),
    "llama_legacy": _folder("mistral_v1", "LlamaTokenizerFast", _with_prepend, legacy=True),
    "mistral_regex": _folder(
        "gpt2", _GENERIC, _large, ("MistralForCausalLM", "mistral"), fix_mistral_regex=True
    ),
    "processor": _folder("gpt2", "GPT2Tokenizer", files=_PROCESSOR),
    "qwen2": _folder("gpt2", "Qwen2Tokenizer", eos_token="<|im_end|>", added_tokens_decoder=_STRIPPING),
    "qwen3_5": _folder("gpt2", "Qwen3_5Tokenizer"),
    "roberta": _folder("roberta", "RobertaTokenizer", lambda file: file | {"post_processor": None}),
    "sentences": _folder("bert", "BertTokenizer", files=_SENTENCES),
    "split_special": _folder("gpt2", _GENERIC, split_special_tokens=True),
    "t5": _folder("t5", "T5Tokenizer"),
    "tekken": _tekken_alone,
    "whisper": _folder("gpt2", "WhisperTokenizer"),
    "xlm_roberta": _folder("t5", "XLMRobertaTokenizer"),
}
SUITES = [Suite(f"rebuilt_{name}", fill, _request) for name, fill in _FOLDERS.items()]
