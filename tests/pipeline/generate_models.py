"""Random models of each type, whose vocabularies come from given words."""

import itertools

import tokenizers


def _most(rng, items):
    """All the items or, in some tokenizers, only most."""
    kept = rng.choice([1, 1, 0.9])
    return [item for item in items if rng.random() < kept]


def _numbered(rng, tokens):
    tokens = list(dict.fromkeys(["<s>", "</s>", "<pad>", "[UNK]", *tokens, *[""] * (rng.random() < 0.05)]))
    if rng.random() < 0.5:
        rng.shuffle(tokens)
    return {token: index for index, token in enumerate(tokens)}


def _substrings(rng, words, count):
    starts = [(word, rng.randrange(len(word))) for word in rng.choices(words, k=count)]
    return [word[start : start + rng.randint(1, 6)] for word, start in starts]


def _byte_tokens(rng):
    return _most(rng, [f"<0x{byte:02X}>" for byte in range(256)]) if rng.random() < 0.5 else []


def bpe(rng, words, affixed=0.15):
    prefix, suffix = (affix if rng.random() < affixed else None for affix in ("##", "</w>"))
    spelled = [[word[0], *((prefix or "") + c for c in word[1:])] for word in words]
    spelled = [[*word[:-1], word[-1] + (suffix or "")] for word in spelled]
    tokens = _most(rng, dict.fromkeys(itertools.chain(*spelled)))
    if rng.random() < 0.5:
        tokens += _most(rng, sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()))
    merges = []
    for word in rng.choices(spelled, k=rng.choice([10, 100, 400])):
        at = rng.randrange(len(word))
        if len(pair := word[at : at + 2]) == 2 and pair[0] in tokens and pair[1] in tokens:
            word[at : at + 2] = [pair[0] + pair[1][len(prefix or "") :]]
            tokens.append(word[at])
            merges.append(pair)
    tokens += _byte_tokens(rng)
    # Byte tokens and the unknown token are symbols like any other.
    if not prefix and rng.random() < 0.15:
        odd = ["[UNK]", "a", *(f"<0x{byte:02X}>" for byte in rng.choice(words).encode()[:6])]
        pairs = [rng.choices(odd, k=2) for _ in range(8)]
        tokens += odd + ["".join(pair) for pair in pairs]
        merges = pairs + merges
    # Training gives each merge once, and after its parts; files do not always.
    if rng.random() < 0.7:
        merges = [list(pair) for pair in dict.fromkeys(map(tuple, merges))]
    if rng.random() < 0.3:
        rng.shuffle(merges)
    return {
        "vocab": _numbered(rng, tokens + rng.choices(words, k=5)),
        "merges": merges,
        "unk_token": rng.choice([None, "[UNK]", "[UNK]"]),
        "continuing_subword_prefix": prefix,
        "end_of_word_suffix": suffix,
    } | {flag: rng.random() < 0.5 for flag in ("fuse_unk", "byte_fallback", "ignore_merges")}


def _word_piece(rng, words):
    prefix = rng.choice(["##", "##", "##", "▁", ""])
    parts = [*sorted(set("".join(words))), *_substrings(rng, words, 60)]
    return {
        "vocab": _numbered(rng, _most(rng, parts + [prefix + part for part in parts])),
        "unk_token": "[UNK]",
        "continuing_subword_prefix": prefix,
        "max_input_chars_per_word": rng.choice([100, 100, 4]),
    }


def _unigram(rng, words):
    parts = [*_most(rng, sorted(set("".join(words)))), *_substrings(rng, words, 100), *_byte_tokens(rng)]
    vocab = _numbered(rng, parts)
    # Round scores make ties, and tenths make sums that depend on their order.
    score = rng.choice(
        [lambda: -rng.randint(0, 3) * 1.0, lambda: -rng.randint(1, 9) / 10, lambda: rng.uniform(-15, 1)]
    )
    return {
        "vocab": [[piece, score()] for piece in [*vocab, *rng.choices(parts, k=rng.choice([0, 0, 0, 2]))]],
        "unk_id": vocab["[UNK]"],
        "byte_fallback": rng.random() < 0.5,
    }


def _word_level(rng, words):
    return {"vocab": _numbered(rng, _most(rng, words)), "unk_token": "[UNK]"}


def model(rng, words):
    kinds = {"BPE": bpe, "WordPiece": _word_piece, "Unigram": _unigram, "WordLevel": _word_level}
    kind = rng.choice(["BPE", "BPE", "Unigram", *kinds])
    result = {"type": kind} | kinds[kind](rng, words)
    if rng.random() < 0.04:
        result |= {"unk_id": None} if kind == "Unigram" else {"unk_token": "not in the vocabulary"}
    return result
