"""Random small tokenizers, as tokenizer.json holds them, and texts that reach their corners."""

import base64
import json
import struct

import tokenizers

from pipeline import generate_models
from tokmap.compiler.split import grammars

PIECES = [
    *"aaabbbcAB      \n\r\t.,!'-_|#1120",
    *["ab", "the", "  ", "\r\n", "'s", "'LL", " n't", " do not", "123", "/"],
    *["##", "</w>", "<s>", "<0x41>", "[UNK]"],
    *"éÉßİΣſ²ﬁ½Ⅳ€©Ġč▁▁漢字あｱー가각я😀",
    *"\0\x04\x0b\x85\xa0\xad\u200b\u200d\u3000\ufeff\ufffd\U000e0001",
    *"\u0301\u0301\u0302\u0323\u0344\u0345\u0600\u0915\u094d\u093e\u0f73\u1100\u1161\u11a8\u3099e",
]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
GRAMMARS = list(grammars.known_patterns("oniguruma"))
REGEXES = [
    *[r"\s+", r" {2,}", r" +", r"\s", r"\s{2,}|[\n\r\t]", r" {3,}|[\n]", r"\s+$", r"▁+", " ", "ab"],
    *[r"\w+", r"[ab]", r"\p{M}", r"a*", r"\b", r"^", *grammars.DEEPSEEK_PATTERNS],
]
STRINGS = [" ", " ", "▁", "a", "ab", "aa", "  ", "é", "\u0301", ".", "\n", "漢", ""]


def text(rng, extra=(), longest=12):
    """Draws from a few pieces at a time, so that they repeat and meet in every order."""
    pieces = rng.sample(PIECES, rng.choice([2, 5, 30])) + rng.choices([" ", "a", *extra], k=rng.randint(0, 3))
    return "".join(rng.choices(pieces, k=rng.randint(0, longest)))


def rough_text(rng, extra=(), longest=30_000):
    """Long enough to cross the kernels' blocks, batches and windows, with runs and any character."""

    def character():
        point = rng.randrange(rng.choice([0x80, 0x100, 0x3000, 0x20000, 0x110000]))
        return chr(point) if not 0xD800 <= point <= 0xDFFF else " "

    size = int(longest ** rng.random())
    units = [text(rng, extra, rng.choice([1, 3, 12])) for _ in range(rng.choice([2, 10, 100]))]
    units += [character() for _ in range(rng.choice([1, 1, 200]))]
    most_repeats = rng.choice([1, 1, 70, size])
    result = ""
    while len(result) < size:
        result += rng.choice(units) * int(most_repeats ** rng.random() ** 3)
    return result[:size]


def _flags(rng, *names, chance=0.5):
    return {name: rng.random() < chance for name in names}


def _pattern(rng):
    return rng.choice(
        [{"String": rng.choice(STRINGS)}, {"Regex": rng.choice(REGEXES + rng.sample(GRAMMARS, 4))}]
    )


def _byte_level(rng):
    return _flags(rng, "add_prefix_space", "trim_offsets", "use_regex")


def _metaspace(rng):
    scheme = rng.choice(["always", "first", "never"])
    return {"replacement": rng.choice("▁▁▁▁_ "), "prepend_scheme": scheme} | _flags(rng, "split")


def _replace(rng):
    return {"pattern": _pattern(rng), "content": rng.choice(["", "▁", *STRINGS])}


def charsmap(rules):
    """SentencePiece's double array, laid out naively: each node's children get a block of their own."""
    nodes = sorted({key.encode()[:end] for key in rules for end in range(len(key.encode()) + 1)})
    blocks = {node: 256 * (index + 1) for index, node in enumerate(nodes)}
    units = [0] * 256 * (len(nodes) + 1)
    units[0] = blocks[b""] << 10
    places = {node: blocks[node[:-1]] ^ node[-1] for node in nodes[1:]}
    for node, place in places.items():
        units[place] = (place ^ blocks[node]) << 10 | node[-1]
    results = b""
    for key, result in rules.items():
        units[places[key.encode()]] |= 1 << 8
        units[blocks[key.encode()]] = 1 << 31 | len(results)
        results += result.encode() + b"\0"
    return base64.b64encode(struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + results).decode()


def _precompiled(rng):
    keys = rng.sample([*sorted(set(PIECES) - {"\0"}), "e\u0301", "a\u0301", "a\u0301\u0302", "©\u200d"], 25)
    return {"precompiled_charsmap": charsmap({key: rng.choice(["", "fi", *STRINGS]) for key in keys})}


def _step(rng, kinds):
    kind = rng.choice(list(kinds))
    return {"type": kind} | (kinds[kind](rng) if kinds[kind] else {})


NORMALIZERS = dict.fromkeys(
    ["NFC", "NFD", "NFKC", "NFKD", "Lowercase", "StripAccents", "Nmt", "ByteLevel"]
) | {
    "BertNormalizer": lambda rng: (
        _flags(rng, "clean_text", "handle_chinese_chars", "lowercase")
        | {"strip_accents": rng.choice([None, True, False])}
    ),
    "Strip": lambda rng: _flags(rng, "strip_left", "strip_right"),
    "Prepend": lambda rng: {"prepend": rng.choice(["▁", "▁", " ", "ab"])},
    "Replace": _replace,
    "Precompiled": _precompiled,
}
PRE_TOKENIZERS = dict.fromkeys(["BertPreTokenizer", "Whitespace", "WhitespaceSplit", "UnicodeScripts"]) | {
    "ByteLevel": _byte_level,
    "Metaspace": _metaspace,
    "CharDelimiterSplit": lambda rng: {"delimiter": rng.choice(" a▁漢")},
    "Digits": lambda rng: _flags(rng, "individual_digits"),
    "FixedLength": lambda rng: {"length": rng.randint(1, 4)},
    "Punctuation": lambda rng: {"behavior": rng.choice(BEHAVIORS)},
    "Split": lambda rng: (
        {"pattern": _pattern(rng), "behavior": rng.choice(BEHAVIORS)} | _flags(rng, "invert")
    ),
}
DECODERS = dict.fromkeys(["ByteFallback", "Fuse"]) | {
    "ByteLevel": _byte_level,
    "Metaspace": _metaspace,
    "Replace": _replace,
    "WordPiece": lambda rng: {"prefix": rng.choice(["##", "##", "▁", ""])} | _flags(rng, "cleanup"),
    "BPEDecoder": lambda rng: {"suffix": rng.choice(["</w>", "</w>", "a", ""])},
    "CTC": lambda rng: (
        {"pad_token": rng.choice(["<pad>", "a", ""]), "word_delimiter_token": "|"} | _flags(rng, "cleanup")
    ),
    "Strip": lambda rng: {
        "content": rng.choice("  a▁"),
        "start": rng.randint(0, 2),
        "stop": rng.choice([0, 0, 1]),
    },
}


def _sequence(field, steps):
    return {"type": "Sequence", field: steps} if len(steps) > 1 else steps[0] if steps else None


def _steps(rng, kinds):
    return [_step(rng, kinds) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]


def _split(pattern, behavior="Isolated", invert=False):
    return {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": invert}


def _usual_front(rng):
    """The shapes that real models have, which the compiler gives their own fast paths, and near misses."""

    def any_of(kinds, kind):
        return _step(rng, {kind: kinds[kind]})

    def maybe(*steps):
        return [step for step in steps if rng.random() < 0.5]

    byte_level = any_of(PRE_TOKENIZERS, "ByteLevel")
    only_bytes = byte_level | {"use_regex": False}
    grammar = _split({"Regex": rng.choice(GRAMMARS)}, *rng.choice([(), (), ("Removed", True)]))
    metaspace = any_of(PRE_TOKENIZERS, "Metaspace") | {"replacement": "▁"}
    marker = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    squeeze = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": rng.choice(" ▁")}
    cleaning = maybe(any_of(NORMALIZERS, "Precompiled"), any_of(NORMALIZERS, "Strip"), squeeze)
    return rng.choice(
        [
            ([], [*maybe(any_of(PRE_TOKENIZERS, "Digits")), byte_level]),
            (maybe({"type": "NFC"}), [grammar, only_bytes]),
            ([], [*(_split({"Regex": regex}) for regex in grammars.DEEPSEEK_PATTERNS), only_bytes]),
            ([], [byte_level, *_steps(rng, {kind: PRE_TOKENIZERS[kind] for kind in ("Digits", "Split")})]),
            ([], [metaspace]),
            (
                [*maybe({"type": "Prepend", "prepend": "▁"}), marker],
                maybe(_split({"String": " "}, "Removed")),
            ),
            (cleaning, [*maybe({"type": "WhitespaceSplit"}), metaspace]),
            ([any_of(NORMALIZERS, "BertNormalizer")], [{"type": "BertPreTokenizer"}]),
        ]
    )


def _decoders(rng):
    spaces = {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}
    llama = [spaces, {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip"} | DECODERS["Strip"](rng)]
    return [step for step in llama if rng.random() < 0.8] if rng.random() < 0.2 else _steps(rng, DECODERS)


def _template(rng, ids):
    def part(kind, name):
        return {kind: {"id": name, "type_id": rng.choice([0, 0, 1, 2])}}

    def around(names):
        parts = [part("Sequence", name) for name in names]
        parts += [part("SpecialToken", rng.choice(["<s>", "</s>", "both"])) for _ in range(rng.randint(0, 3))]
        return rng.sample(parts, len(parts))

    groups = {"<s>": ["<s>"], "</s>": ["</s>"], "both": ["</s>", "<s>"]}
    special = {
        name: {"id": name, "ids": [ids[t] for t in group], "tokens": group} for name, group in groups.items()
    }
    return {
        "single": around(rng.choice([*"AAAAAAAA", "AA", ""])),
        "pair": around("AB"),
        "special_tokens": special,
    }


def _post_processor(rng, ids):
    ends = {"cls": ["<s>", ids["<s>"]], "sep": ["</s>", ids["</s>"]]}
    kinds = {
        "BertProcessing": lambda rng: ends,
        "RobertaProcessing": lambda rng: ends | _flags(rng, "trim_offsets", "add_prefix_space"),
        "TemplateProcessing": lambda rng: _template(rng, ids),
    }
    steps = [_step(rng, {"ByteLevel": _byte_level})] * (rng.random() < 0.3)
    steps += [_step(rng, kinds) for _ in range(rng.choice([0, 0, 0, 1, 1, 1, 1, 1, 1, 2]))]
    return _sequence("processors", steps[:: rng.choice([1, 1, 1, -1])])


def _added_tokens(rng):
    contents = [
        "<s>",
        "</s>",
        "<pad>",
        "[UNK]",
        "<S>",
        "<s>>",
        " <x>",
        "ab",
        "abc",
        "B",
        "  ",
        "\n",
        "é",
        "▁a",
        "č",
    ]
    contents = rng.sample(contents, rng.choice([0, 1, 2, 5])) + ["<pad>"] * (rng.random() < 0.3)
    return [
        {"id": 0, "content": content}
        | _flags(rng, "special", "normalized")
        | _flags(rng, "single_word", "lstrip", "rstrip", chance=0.25)
        for content in dict.fromkeys(contents)
    ]


def _words(description, texts):
    """What the model will be given for these texts."""
    empty = {"type": "WordLevel", "vocab": {}, "unk_token": ""}
    front = tokenizers.Tokenizer.from_str(json.dumps(description | {"model": empty}))
    if front.normalizer:
        texts = map(front.normalizer.normalize_str, texts)
    if front.pre_tokenizer:
        texts = (word for each in texts for word, _ in front.pre_tokenizer.pre_tokenize_str(each))
    return ["a", *filter(None, texts)]


def tokenizer(rng):
    """A description, and texts of which the first half shaped its vocabulary."""
    usual = rng.random() < 0.4
    normalizers, splitters = (
        _usual_front(rng) if usual else (_steps(rng, NORMALIZERS), _steps(rng, PRE_TOKENIZERS))
    )
    description = {
        "version": "1.0",
        "normalizer": _sequence("normalizers", normalizers),
        "pre_tokenizer": _sequence("pretokenizers", splitters),
        "decoder": _sequence("decoders", _decoders(rng)),
    }
    added = _added_tokens(rng)
    texts = [text(rng, [token["content"] for token in added], rng.choice([4, 12, 12, 90])) for _ in range(40)]
    # Raw text gives the vocabulary some tokens that the model can never be shown.
    model = generate_models.model(rng, [*_words(description, texts[:20]), *filter(None, texts[:2])])
    vocab = model["vocab"]
    ids = vocab if isinstance(vocab, dict) else {piece: index for index, (piece, _) in enumerate(vocab)}
    return description | {
        "model": model,
        "added_tokens": added,
        "post_processor": _post_processor(rng, ids),
    }, texts
