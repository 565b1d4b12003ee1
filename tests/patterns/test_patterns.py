"""Automata and the regex path against Oniguruma, through tokenizers, and fancy-regex, through tiktoken."""

import functools
import os
import random

import numpy as np
import pytest
import tiktoken
from tokenizers import Regex, normalizers

from tokmap import _kernels, unicode
from tokmap.compiler import matching
from tokmap.compiler.tables import Tables
from tokmap.errors import SourceError, UnsupportedError
from tokmap.patterns import backtracking, charsets, parser

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
BLANKS = r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
# Patterns in the style of the named models'.
IN_BOTH_DIALECTS = {
    "clip": r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
    "bloom": r" ?[^(\s|[.,!?…。，、।۔،])]+",
    "falcon": r"[0-9][0-9][0-9]",
    "deepseek_letters": r"\s?[A-Za-zµÀ-ÖØ-öø-ƺƼ-ƿǄ-ʓʕ-ʯͰ-ͳͶͷͻ-ͽͿΆΈ-ΊＡ-Ｚａ-ｚ𐐀-𐑏𞤀-𞥃]+",
    "deepseek_signs": r"\s?[!-/:-~！-／：-～‘-‟　-。]+",
    "deepseek_cjk": r"[一-龥ࠀ-一가-퟿]+",
    "deepseek_trailing": r"\s+$",
    "deepseek_coder": r"\s?\p{L}+|\s?\p{P}+",
    "deepseek_v3": r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+"""
    r"""|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+""",
    "kimi_k2": rf"[\p{{Han}}]+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{CONTRACTIONS}?"
    rf"|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*{CONTRACTIONS}?"
    rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{BLANKS}",
    "glm": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|" + BLANKS,
    "qwen3_5": CONTRACTIONS
    + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|"
    + BLANKS,
    "cl100k": r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s",
    "command_thousands": r"\d{1,3}(?=(?:\d{3})*\b)",
    "nllb": r" {2,}",
    "chameleon": r"<sentinel:[0-9]+>|(IMGIMG)((A|B|C|D|E|F|G|H|I){1,4})Z|([\t\n]|    |  )",
    "kana": r"[\p{Hiragana}\p{Katakana}ー]+|[[:punct:]]",
}
ONIGURUMA_ONLY = {
    "superbpe": r"(?=(\d{3})+(?!\d))",
    "first_digits": r"\G\p{Nd}{1,2}(?=\p{Nd}{3}+\z)|\p{Nd}{1,510}(?=(?>\p{Nd}{3})*(?:\P{Nd}|\z))",
    "powers_of_two": "|".join(rf"\s{{{2**power}}}(?!\S)" for power in range(9, 1, -1)) + r"|\s{1,2}(?!\S)|\s",
    "exaone": CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n/]?|\s*[\r\n]|\s+(?!\S)|\s+",
    "line_start": r"(?<!\n)^",
}
LETTERS = "aabbsStKkſKßé́1٣²_ \n\n\r\t-]&.'漢あ😀\u200d\x85"
ATOMS = r"""
    a a b s K é 1 漢 😀 ' - ] } { ,
    \n \r \. \- \& \x61 \xe9 \u00e9 \x{1F600} . . \s \S \d \D \w \W \h \p{L} \P{L}
    \p{Lu} \p{^Ll} \pL \p{Han} \p{sc=Han} \p{M} ^ $ \A \z \Z \b \B \G (?i) (?m) (?s) (?-i)
""".split()  # noqa: SIM905
CLASS_ITEMS = r"""
    a b s k é 漢 a-z A-Z 0-9 z-a !-/ - - ] ^ & && . \n \] \- \s \S \w \W \d \p{L} \P{Lu} [:alpha:] [:^space:]
    [:punct:] [:word:] [ab] [^a] [^\s] ~ :
""".split()  # noqa: SIM905
GROUPS = ["(", "(", "(?:", "(?:", "(?i:", "(?m:", "(?>", "(?=", "(?!", "(?<=", "(?<!", "(?<name>"]
REPEATS = ["?", "*", "+", "+", "??", "*?", "+?", "?+", "*+", "++", "{2}", "{1,2}", "{2,}", "{,2}", "{1,2}?"]
ROUNDS = int(os.environ.get("TOKMAP_TEST_ROUNDS", "1"))


@functools.lru_cache(maxsize=1)
def lowered(pattern, dialect):
    tables = Tables()
    plan = matching.lower_regex(pattern, dialect, tables)
    return *tables.image(plan), plan


def spans(pattern, dialect, text):
    found = _kernels.find_spans(*lowered(pattern, dialect), text)
    assert not text or found.tobytes() == backtracking.compile(pattern, dialect)(text.encode()), (
        pattern,
        text,
    )
    return found.reshape(-1, 2).tolist()


def check_oniguruma(pattern, texts):
    """Replacing each match with one marker shows every span, the empty ones too."""
    reference = normalizers.Replace(Regex(pattern), "\ue000")
    for text in filter(None, texts):
        ends = [0, *(offset for span in spans(pattern, "oniguruma", text) for offset in span), None]
        encoded = text.encode()
        between = (encoded[start:end].decode() for start, end in zip(ends[::2], ends[1::2], strict=True))
        assert "\ue000".join(between) == reference.normalize_str(text), (pattern, text)


def tiktoken_encoding(pattern, pieces=()):
    tokens = dict.fromkeys([*(bytes([byte]) for byte in range(256)), *pieces])
    ranks = {token: rank for rank, token in enumerate(tokens)}
    return tiktoken.Encoding("test", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})


def check_tiktoken(pattern, texts):
    """With each of our pieces in the vocabulary, tiktoken gives them back only if it cuts the same ones."""
    cut = {text: [text.encode()[slice(*span)] for span in spans(pattern, "tiktoken", text)] for text in texts}
    reference = tiktoken_encoding(pattern, [b"", *(piece for pieces in cut.values() for piece in pieces)])
    for text, pieces in cut.items():
        assert pieces == reference.decode_tokens_bytes(reference.encode_ordinary(text)), (pattern, text)


CHECKS = {"oniguruma": check_oniguruma, "tiktoken": check_tiktoken}
BUILDERS = {"oniguruma": Regex, "tiktoken": tiktoken_encoding}


def random_texts(rng, count, parts=LETTERS, longest=12):
    return ["".join(rng.choices(parts, k=rng.randint(1, longest))) for _ in range(count)]


def random_pattern(rng, depth=0):
    def item():
        kind = rng.random()
        if kind < 0.2 and depth < 2:
            atom = rng.choice(GROUPS) + random_pattern(rng, depth + 1) + ")"
        elif kind < 0.4:
            atom = rng.choice(["[", "[^"]) + "".join(rng.choices(CLASS_ITEMS, k=rng.randint(1, 3))) + "]"
        else:
            atom = rng.choice(ATOMS)
        return atom + "".join(rng.choices(REPEATS, k=rng.choice([0] * 10 + [1] * 5 + [2])))

    lengths = rng.choices([0, 1, 2, 3], [1, 12, 10, 4], k=rng.choice([1, 1, 2]))
    return "|".join("".join(item() for _ in range(length)) for length in lengths)


@pytest.mark.parametrize(
    ("name", "dialect"),
    [(name, dialect) for name in IN_BOTH_DIALECTS for dialect in CHECKS]
    + [(name, "oniguruma") for name in ONIGURUMA_ONLY],
)
def test_patterns_of_real_models(name, dialect):
    words = [
        *LETTERS,
        "'ll",
        "'RE",
        "1234567",
        "  ",
        "Hello",
        "，",
        "…",
        "(",
        "<|endoftext|>",
        "IMGIMGABZ",
        "𐐀",
    ]
    CHECKS[dialect]((IN_BOTH_DIALECTS | ONIGURUMA_ONLY)[name], random_texts(random.Random(0), 300, words, 20))
    assert "forward" in lowered((IN_BOTH_DIALECTS | ONIGURUMA_ONLY)[name], dialect)[2]


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("dialect", CHECKS)
def test_random_patterns(dialect, seed):
    rng = random.Random(seed)
    compared = 0
    for _ in range(500):
        pattern, texts = random_pattern(rng), random_texts(rng, 30)
        try:
            parser.parse(pattern, dialect)
        except UnsupportedError:
            continue
        except SourceError:
            with pytest.raises(Exception, match=r"(?i)error"):
                BUILDERS[dialect](pattern)
            continue
        CHECKS[dialect](pattern, texts)
        compared += 1
    assert compared > 150


@pytest.mark.parametrize("dialect", CHECKS)
def test_every_named_class_at_its_edges(dialect):
    names = [*"LMNPSZC", *unicode.CATEGORIES, *unicode.SCRIPTS, *unicode.PROPERTIES]
    edges = np.flatnonzero(np.any([np.diff(unicode.members(name)) for name in names], axis=0)).tolist()
    points = sorted({*range(256), *edges, *(edge + 1 for edge in edges)} - {*range(0xD800, 0xE001)})
    names += [*charsets._LONG_NAMES, "Any", "ASCII", "Alnum", "Blank", "tai le"]
    posix = "alnum alpha ascii blank cntrl digit lower punct space upper word xdigit"
    classes = [rf"\p{{{name}}}" for name in names] + [f"[[:{name}:]]" for name in posix.split()]
    for pattern in [*classes, r"\w", r"[\w]", r"\W", r"[\W]", r"\s", r"\d", r"\h", r"\b.", r"(?i)[^\p{Lu}]"]:
        CHECKS[dialect](pattern + "+" * (pattern != r"\b."), ["".join(map(chr, points))])


@pytest.mark.parametrize("dialect", CHECKS)
def test_ignoring_case(dialect):
    cased = [c for c in map(chr, unicode.mapping("case_variants")) if len(c.casefold()) == 1]
    for bit in range(12):
        chosen = "".join(c for index, c in enumerate(cased) if index >> bit & 1 and index % 5 == 0)
        CHECKS[dialect](f"(?i)[{chosen}]", ["".join(cased)])


@pytest.mark.parametrize(
    ("pattern", "named"),
    [
        (r"(a)\1", r"\1"),
        (r"\X", r"\X"),
        (r"(?x)a b", "(?x)"),
        (r"(?~a)", "(?~"),
        (r"\p{Linear_B}", "Linear_B"),
        (r"(?i:ss)", "fold"),
        (r"(?i)[\p{L}]", "fold"),
        (r"(a|)*", "can be empty"),
        (r"((a{999}){999}){999}", "repeats"),
        ("(" * 1000 + ")" * 1000, "nesting"),
        ("[" * 1000 + "a" + "]" * 1000, "nesting"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_construct(pattern, named):
    with pytest.raises(UnsupportedError) as refusal:
        parser.parse(pattern, "oniguruma")
    assert named in str(refusal.value).partition(" has ")[2]


@pytest.mark.parametrize("dialect", CHECKS)
@pytest.mark.parametrize("pattern", ["(a", "[a", "[z-a]", "a\\", "a)"])
def test_invalid_patterns(pattern, dialect):
    with pytest.raises(Exception, match=r"(?i)error"):
        BUILDERS[dialect](pattern)
    with pytest.raises(SourceError, match="is invalid"):
        parser.parse(pattern, dialect)
