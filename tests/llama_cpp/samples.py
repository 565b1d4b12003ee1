"""GGUF files and seeded texts for which scripts/llama_cpp/record.py records llama.cpp's answers."""

import base64
import functools
import hashlib
import itertools
import json
import random
import re
from pathlib import Path

import gguf

import support

RECORDED = Path(__file__).with_name("recorded.json")
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
BYTES = [gguf.vocab.bytes_to_unicode()[byte] for byte in range(256)]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
TEXTS, TEXTS_PER_DIGEST = 400, 100

_WORDS = """
    the The THE hello HelloWorld XMLParser a b c ab abc s t 's 'S 't 're 'LL 've 'd 'M ' 'ſ ſ
    1 12 123 1234567 ٣٤ ² Ⅷ
    . , ! ? ... -- ( ) [ ] | ~ ~a ` $ + = ^ < > / // \\ _ # @ " … 。 ， 、 ！ “ — । ،
    ▁ ▁▁ é e\u0301 \u0301 É İ ß ǅ ʰ Ω ﬁ ①
    Привет мир हिन्दी ภาษาไทย العربية 中文 漢字 〇 ⺀ 々 ひらがな カタカナ ｶﾞ 한국어 ㄱ ㄅ
    \u1100\u1161 😀 👩\u200d💻 ❤\ufe0f € © 𐐀 𠀀
    \u1c89 \U00010d40 \U00011f5a \U0002ebf0 \U0002b820 \uf900 \ufa6e \u0378
    \ue000 \ufeff \ufffd \u200b \xad \x00 \x04 \x7f
    <sentinel:12> IMGIMGABZ <0x41> <s <|
""".split()  # noqa: SIM905
_SPACES = [
    *" " * 12,
    "  ",
    "   ",
    "    ",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    " \n",
    *"\r\x0b\x1c\x85\xa0\u2003\u2028\u3000",
]
_PLANES = 0x80, 0x800, 0x3400, 0xD800, 0xD800, 0x20000, 0x110000


def texts(tokens=(), count=TEXTS, seed=0):
    """Texts that mix awkward characters with `tokens`, whole and in part."""
    rng = random.Random(seed)

    def piece():
        luck = rng.random()
        if luck < 0.12 and tokens:
            token = rng.choice(tokens)
            return rng.choice([token, token, token, token[1:], token[:-1]])
        if luck < 0.5:
            return rng.choice(_WORDS)
        if luck < 0.75:
            return rng.choice(_SPACES)
        if luck < 0.77:
            return rng.choice(" \n\t1a=") * rng.choice([3, 5, 9, 17, 26, 33, 70])
        if luck < 0.9:
            return rng.choice(_WORDS[:30])
        point = rng.randrange(rng.choice(_PLANES))
        return "" if 0xD800 <= point < 0xE000 else chr(point)

    return [
        "",
        " ",
        " " * 1100,
        *("".join(piece() for _ in range(rng.randint(1, 24))) for _ in range(count - 3)),
    ]


def write(path, model, tokens, *, general=None, finish=None, **keys):
    """`keys` go under tokenizer.ggml, and `general` has whole keys. `finish` may add tensors."""
    writer = gguf.GGUFWriter(path, (general or {}).get("general.architecture", "llama"))
    named = {
        f"tokenizer.ggml.{key}": value for key, value in {"model": model, "tokens": tokens, **keys}.items()
    }
    adders = {
        str: writer.add_string,
        bool: writer.add_bool,
        int: writer.add_uint32,
        list: writer.add_array,
        bytes: writer.add_array,
    }
    for key, value in (named | (general or {})).items():
        if key != "general.architecture" and value is not None:
            adders[type(value)](key, value)
    if finish:
        finish(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _typed(normal, others):
    tokens = dict.fromkeys(normal, NORMAL) | others
    return {"tokens": list(tokens), "token_type": list(tokens.values())}


def _spelled(text):
    return "".join(BYTES[byte] for byte in text.encode())


@functools.cache
def _byte_merges(alphabet):
    """Neighbouring bytes of the texts merge, in a random order, so that a wrong cut shows in the ids."""
    pairs = sorted({pair for text in texts() for pair in itertools.pairwise(_spelled(text))})
    pairs = [pair for pair in pairs if set(pair) <= set(alphabet)]
    random.Random(1).shuffle(pairs)
    runs = [(unit * left, unit * right) for unit in "ĠĊ" for left, right in ((2, 1), (2, 2), (4, 4), (8, 8))]
    return [*pairs, *runs, *pairs[:300]]


def byte_level(pre, *, others=None, missing=b"", **keys):
    alphabet = tuple(char for byte, char in enumerate(BYTES) if byte not in missing)
    merges = _byte_merges(alphabet)
    unmerged = ["the", "Ġthe", "123", "hello"]
    typed = _typed([*alphabet, *map("".join, merges), *unmerged], others or {"<s>": CONTROL})
    return {"model": "gpt2", "pre": pre, "merges": [*map(" ".join, merges)], **typed, **keys}


def _pieces():
    """Substrings of the texts, and every character in them."""
    rng, marked = random.Random(2), [text.replace(" ", "▁").replace("\0", "") for text in texts(count=150)]
    cuts = ((text, at) for text in marked for at in range(len(text)))
    pieces = dict.fromkeys(text[at : at + rng.choice([2, 2, 3, 4])] for text, at in cuts)
    return list(dict.fromkeys([*"".join(pieces), *pieces]))


def _scored(model, pieces, others, levels, **keys):
    typed, rng = (
        _typed(pieces, {"<unk>": UNKNOWN, "<s>": CONTROL, "</s>": CONTROL} | others),
        random.Random(3),
    )
    roles = {"unknown": "<unk>", "bos": "<s>", "eos": "</s>"}
    ids = {f"{role}_token_id": typed["tokens"].index(token) for role, token in roles.items()}
    scores = [-1 - rng.randrange(levels) / 7 for _ in typed["tokens"]]
    return {"model": model, "scores": scores, **typed, **ids, **keys}


def sentencepiece(levels=10**6, others=None, **keys):
    return _scored("llama", _pieces(), dict.fromkeys(BYTE_TOKENS, BYTE) | (others or {}), levels, **keys)


def _unigram(whole_words=True, **keys):
    pieces = [piece for piece in _pieces() if not whole_words or "▁" not in piece[1:]]
    reader = support.reference("t5").normalizer.__getstate__()
    [encoded] = re.findall(r'"precompiled_charsmap":"(.*?)"', reader.decode())
    others = {"<extra_id_0>": USER_DEFINED, "e=": USER_DEFINED, "ab": UNUSED, "<0x41>": BYTE, "the": CONTROL}
    return _scored("t5", pieces, others, 30, **{"precompiled_charsmap": base64.b64decode(encoded)} | keys)


def _marked_bpe(pre):
    pieces = _pieces()
    known = set(pieces)
    merges = [f"{p[:at]} {p[at:]}" for p in pieces for at in range(1, len(p)) if {p[:at], p[at:]} <= known]
    typed = _typed(pieces, dict.fromkeys(BYTE_TOKENS, BYTE) | {"<s>": CONTROL})
    return {"model": "gpt2", "pre": pre, "merges": merges, **typed}


_OVERLAPPING = {
    **dict.fromkeys(
        ["bc", "ab", "abab", "cab", "12", "23456", "  ", "    ", " \n", "\n\n\n", "|a"], USER_DEFINED
    ),
    **dict.fromkeys(["bca", "<|ab|>", "b<|"], CONTROL),
    "a1": UNKNOWN,
}
_RETYPED = {
    **dict.fromkeys(["<|im_end|>", "</s>", "<PRE>", "<MID>", "<|tool_response>", "<|file_sep|>"], NORMAL),
    **dict.fromkeys(["<|channel|>", "<|end|>", "<|return|>", "<|call|>"], CONTROL),
    **{"[EOS]": USER_DEFINED, "õ": USER_DEFINED, "[PAD7]": UNUSED, "a 中": NORMAL, "": NORMAL, "<x>": 0},
}
_PHI = {"<|endoftext|>": CONTROL, "<|user|>": CONTROL, "</s>": USER_DEFINED}
# By name, the arguments of `write` for a file that shows one of llama.cpp's ways.
QUIRKS = {
    "no pre": lambda: byte_level(None),
    "overlapping": lambda: byte_level("qwen2", others=_OVERLAPPING),
    "retyped": lambda: byte_level("gpt-2", others=_RETYPED, fim_mid_token_id=5, add_eos_token=True),
    "missing bytes": lambda: byte_level("smollm", missing=b"\x04t\xc0\xd0\xe4\xf0\xf4"),
    "mask": lambda: byte_level("jina-v2-code", others={"<mask>": CONTROL}),
    "phi-3": lambda: sentencepiece(others=_PHI, general={"general.name": "Phi-3 mini"}),
    "distinct scores": lambda: sentencepiece(add_space_prefix=False, add_bos_token=False),
    "tied scores": lambda: sentencepiece(3, {"\n\n": USER_DEFINED, "▁▁": USER_DEFINED, "ab": CONTROL}),
    "one score": lambda: sentencepiece(1, add_eos_token=True),
    "sarvam-moe": lambda: _marked_bpe("sarvam-moe"),
    "unigram": lambda: _unigram(add_space_prefix=True, remove_extra_whitespaces=True),
    "unigram with spaces": lambda: _unigram(add_space_prefix=True, precompiled_charsmap=None),
    "unigram without prefix": lambda: _unigram(False, precompiled_charsmap=None),
    "unigram of phrases": lambda: _unigram(False, remove_extra_whitespaces=True, precompiled_charsmap=None),
}


def real(name):
    return support.data_folder() / "llama.cpp" / f"ggml-vocab-{name}.gguf"


def unusual_tokens(keys):
    kinds = zip(keys["tokens"], keys["token_type"], strict=True)
    return [token for token, kind in kinds if token and (kind not in (NORMAL, BYTE) or token in _RETYPED)]


def answers(texts, encode, pieces):
    """For each text, its ids under both values of both flags, and the bytes of the first."""
    for text in texts:
        ids = encode(text, True, True)
        yield ids, encode(text, False, False), pieces(ids).hex()


def digests(found):
    found = list(found)
    groups = (found[at : at + TEXTS_PER_DIGEST] for at in range(0, len(found), TEXTS_PER_DIGEST))
    return " ".join(hashlib.sha256(json.dumps(group).encode()).hexdigest()[:6] for group in groups)
