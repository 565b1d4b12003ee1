"""The tokenizer.json form of each maker's file, as transformers converts it. Nothing here uses tokmap."""

import base64
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
from sentencepiece import sentencepiece_model_pb2

Json = dict[str, Any]

_CONTRACTIONS = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_CL100K = _CONTRACTIONS + "|" + _LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + _BLANKS
_CL100K_POSSESSIVE = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
_O200K = (
    f"{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTIONS}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTIONS}?|"
    + r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|"
    + _BLANKS
)
_LLAMA3_TOKENS = [
    *["begin_of_text", "end_of_text", "reserved_special_token_0", "reserved_special_token_1"],
    *["finetune_right_pad_id", "step_id", "start_header_id", "end_header_id", "eom_id", "eot_id"],
    *["python_tag", "image", *(f"reserved_special_token_{number}" for number in range(2, 246))],
]
_TEKKEN_TOKENS = [
    *["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[/AVAILABLE_TOOLS]"],
    *["[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[TOOL_CALLS]", "[IMG]", "<pad>", "[IMG_BREAK]", "[IMG_END]"],
    *["[PREFIX]", "[MIDDLE]", "[SUFFIX]", "[SYSTEM_PROMPT]", "[/SYSTEM_PROMPT]", "[TOOL_CONTENT]"],
    *(f"<SPECIAL_{number}>" for number in range(20, 1000)),
]


def _barred(first: int, *names: str) -> dict[str, int]:
    return {f"<|{name}|>": id for id, name in enumerate(names, first)}


def _stated(original: str, pattern: str, added: dict[str, int], makers: str | None = None) -> Json:
    patterns = {"makers_pattern": makers or pattern, "json_pattern": pattern}
    return {"original": original, **patterns, "added_tokens": added}


# What the makers' code states, and their rank files do not.
RANKED = {
    "cl100k_base": _stated(
        "cl100k_base.tiktoken",
        _CL100K,
        _barred(100257, "endoftext", "fim_prefix", "fim_middle", "fim_suffix")
        | _barred(100276, "endofprompt"),
        _CL100K_POSSESSIVE,
    ),
    "o200k_base": _stated(
        "o200k_base.tiktoken", _O200K, _barred(199999, "endoftext") | _barred(200018, "endofprompt")
    ),
    "llama3": _stated("llama3.tokenizer.model", _CL100K, _barred(128000, *_LLAMA3_TOKENS)),
    "qwen": _stated(
        "qwen.tiktoken",
        _CL100K.replace("{1,3}", ""),
        _barred(151643, "endoftext", "im_start", "im_end", *(f"extra_{number}" for number in range(205))),
    ),
    "mistral_tekken": _stated(
        "tekken_240718.json",
        _O200K.replace(f"{_CONTRACTIONS}?", "").replace("{1,3}", ""),
        {token: id for id, token in enumerate(_TEKKEN_TOKENS)},
    ),
}

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_LETTERS = {byte: 0x100 + at for at, byte in enumerate(sorted(set(range(0x100)) - set(_PRINTABLE)))}
_MARK = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
_UNMARK = [
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
    {"type": "ByteFallback"},
    {"type": "Fuse"},
]
# SentencePiece and GGUF number the kinds of token alike.
_UNKNOWN, _CONTROL, _USER_DEFINED, _BYTE = 2, 3, 4, 6


def _document(model: Json, added: list[Json], **stages: Json | None) -> Json:
    absent = dict.fromkeys(["truncation", "padding", "normalizer", "pre_tokenizer"])
    return {"version": "1.0", "added_tokens": added} | absent | stages | {"model": model}


def _added(content: str, id: int, special: bool = True) -> Json:
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {"id": id, "content": content, **flags, "special": special}


def _added_by_kind(tokens: list[str], kinds: list[int]) -> list[Json]:
    return [
        _added(tokens[id], id, kind != _USER_DEFINED)
        for id, kind in enumerate(kinds)
        if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
    ]


def _sequence(field: str, *steps: Json) -> Json:
    return {"type": "Sequence", field: list(steps)}


def _split(pattern: Json, behavior: str) -> Json:
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": False}


def _metaspace(scheme: str, split: bool) -> Json:
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}


def _template(first: list[str], second: list[str], ids: dict[str, int]) -> Json:
    def parts(names: list[str], type_id: int) -> list[Json]:
        return [{"SpecialToken" if n in ids else "Sequence": {"id": n, "type_id": type_id}} for n in names]

    return {
        "type": "TemplateProcessing",
        "single": parts(first, 0),
        "pair": parts(first, 0) + parts(second, 1),
        "special_tokens": {name: {"id": name, "ids": [id], "tokens": [name]} for name, id in ids.items()},
    }


def _starting_with(token: str, id: int) -> Json:
    return _template([token, "A"], [token, "B"], {token: id})


def _bpe(vocab: dict[str, int], merges: list[Any], *, fallback: bool, ignore_merges: bool = False) -> Json:
    return {
        "type": "BPE",
        **dict.fromkeys(["dropout", "continuing_subword_prefix", "end_of_word_suffix"]),
        "unk_token": "<unk>" if fallback else None,
        "fuse_unk": fallback,
        "byte_fallback": fallback,
        "ignore_merges": ignore_merges,
        "vocab": vocab,
        "merges": merges,
    }


def _merges(vocab: dict[str, int]) -> list[tuple[str, str]]:
    """Every way to make a token of two others, in the order of the ids."""
    merges = []
    for token in vocab:
        cuts = (at for at in range(1, len(token)) if token[:at] in vocab and token[at:] in vocab)
        merges += sorted(((token[:at], token[at:]) for at in cuts), key=lambda pair: vocab[pair[0]])
    return merges


def _ranked(name: str, path: Path) -> Json:
    added = RANKED[name]["added_tokens"]
    if name == "mistral_tekken":
        tekken = json.loads(path.read_bytes())
        used = tekken["vocab"][: tekken["config"]["default_vocab_size"] - len(added)]
        ranks = {entry["token_bytes"]: entry["rank"] + len(added) for entry in used}
    else:
        ranks = {token: int(rank) for token, rank in map(str.split, path.read_text().splitlines())}
    vocab = {base64.b64decode(t).decode("latin-1").translate(_BYTE_LETTERS): id for t, id in ranks.items()}
    # The reference renumbers added tokens that do not follow on from the vocabulary, unless they are in it.
    listed = vocab if name in ("llama3", "qwen") else vocab | added
    byte_level = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True, "use_regex": True}
    post_processor = byte_level | {"trim_offsets": False}
    if start := {"llama3": "<|begin_of_text|>", "mistral_tekken": "<s>"}.get(name):
        post_processor = _sequence("processors", post_processor, _starting_with(start, added[start]))
    return _document(
        _bpe(listed, _merges(vocab), fallback=False, ignore_merges=name != "qwen"),
        [_added(*token) for token in added.items()],
        normalizer={"type": "NFC"} if name == "qwen" else None,
        pre_tokenizer=_sequence(
            "pretokenizers",
            _split({"Regex": RANKED[name]["json_pattern"]}, "Isolated"),
            byte_level | {"add_prefix_space": False, "use_regex": False},
        ),
        post_processor=post_processor,
        decoder=byte_level,
    )


def _mistral(path: Path, **front: Json) -> Json:
    pieces = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes()).pieces
    vocab = {piece.piece: id for id, piece in enumerate(pieces)}
    merges = sorted(
        _merges(vocab), key=lambda pair: (-pieces[vocab["".join(pair)]].score, -len(pair[0]), -len(pair[1]))
    )
    return _document(
        _bpe(vocab, merges, fallback=True),
        _added_by_kind(list(vocab), [piece.type for piece in pieces]),
        post_processor=_starting_with("<s>", 1),
        decoder=_sequence("decoders", *_UNMARK, {"type": "Strip", "content": " ", "start": 1, "stop": 0}),
        **front,
    )


def deberta_stand_in(t5: bytes) -> bytes:
    """T5's pieces in the shape of DeBERTa-v3's model: its four special tokens first, then byte fallback."""
    proto = sentencepiece_model_pb2.ModelProto.FromString(t5)
    stand_in = sentencepiece_model_pb2.ModelProto(normalizer_spec=proto.normalizer_spec)
    trainer = stand_in.trainer_spec
    roles = {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]"}
    for id, (role, name) in enumerate(roles.items()):
        stand_in.pieces.add(piece=name, type=_UNKNOWN if role == "unk" else _CONTROL)
        setattr(trainer, f"{role}_id", id)
        setattr(trainer, f"{role}_piece", name)
    for byte in range(0x100):
        stand_in.pieces.add(piece=f"<0x{byte:02X}>", type=_BYTE)
    stand_in.pieces.extend(proto.pieces[3:])
    trainer.byte_fallback = True
    return stand_in.SerializeToString()


def _deberta(path: Path) -> Json:
    proto = sentencepiece_model_pb2.ModelProto.FromString(path.read_bytes())
    vocab = [(piece.piece, piece.score) for piece in proto.pieces]
    charsmap = base64.b64encode(proto.normalizer_spec.precompiled_charsmap).decode()
    return _document(
        {"type": "Unigram", "unk_id": 3, "vocab": vocab, "byte_fallback": False},
        [*(_added(vocab[id][0], id) for id in range(4)), _added("[MASK]", len(vocab))],
        normalizer=_sequence(
            "normalizers",
            {"type": "Strip", "strip_left": True, "strip_right": True},
            {"type": "Precompiled", "precompiled_charsmap": charsmap},
            {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "},
        ),
        pre_tokenizer=_sequence("pretokenizers", _metaspace("always", True)),
        post_processor=_template(["[CLS]", "A", "[SEP]"], ["B", "[SEP]"], {"[CLS]": 1, "[SEP]": 2}),
        decoder=_metaspace("always", True),
    )


def _gemma(path: Path) -> Json:
    fields = gguf.GGUFReader(path).fields
    tokens, kinds, merges = (
        fields[f"tokenizer.ggml.{name}"].contents() for name in ("tokens", "token_type", "merges")
    )
    vocab = {token: id for id, token in enumerate(tokens)}
    return _document(
        _bpe(vocab, [merge.split(" ") for merge in merges], fallback=True),
        _added_by_kind(tokens, kinds),
        normalizer=_MARK,
        pre_tokenizer=_split({"String": " "}, "MergedWithPrevious"),
        post_processor=_starting_with("<bos>", 2),
        decoder=_sequence("decoders", *_UNMARK),
    )


def convert_all(data: Path) -> Iterator[tuple[str, Json]]:
    original = data / "original"
    for name, stated in RANKED.items():
        yield name, _ranked(name, original / stated["original"])
    legacy = _sequence("normalizers", {"type": "Prepend", "prepend": "▁"}, _MARK)
    yield "mistral_v1", _mistral(original / "mistral_v1.model", normalizer=legacy)
    yield "mistral_v3", _mistral(original / "mistral_v3.model", pre_tokenizer=_metaspace("first", False))
    yield "deberta_v3", _deberta(original / "deberta_v3.spm.model")
    yield "gemma4", _gemma(data / "llama.cpp" / "ggml-vocab-gemma-4.gguf")
