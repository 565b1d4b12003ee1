"""Each SIMD grammar against its regex, on every tier, with the text slid across the edges of blocks."""

import functools
import itertools
import json
import platform
import random
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import regex
import tokenizers

import support
import tokmap
from tokmap import _kernels
from tokmap.compiler.split import grammars, pre_tokenizers
from tokmap.compiler.tables import Tables
from tokmap.compiler.text_steps import TextSteps
from tokmap.spec import Spec

HERE = Path(__file__).parent
EXT = HERE.parents[1] / "ext"
# One or more of every class that some rule tells apart, in every length that UTF-8 has.
FRAGMENTS = [
    *"aszAST  ''\n\r\t//.!_-19\x00\x1f\x85\xa0\xadéÉſßǅʰª²٣",
    *"中あ・゙぀龦”€\u0301\u093e\u200b\u2028\u3000Ⅷ𝐀𝐚𠀀𝟘😀\U000e0001",
    *[
        "'s",
        "'t",
        "'re",
        "'ve",
        "'m",
        "'ll",
        "'d",
        "'S",
        "'rE",
        "'LL",
        "'ſ",
        "12345",
        "  ",
        "\n  ",
        "ABC",
        "\ufe0f",
    ],
]


def split(pattern, **extra):
    return {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False, **extra}


SPLITS = {
    **{
        f"{known.name}-{at}": [split(pattern)]
        for at, (pattern, known) in enumerate(grammars.known_patterns("oniguruma").items())
    },
    "cl100k-tiktoken": [split(grammars._TIKTOKEN_CL100K, dialect="tiktoken")],
    "deepseek": [split(pattern) for pattern in grammars.DEEPSEEK_PATTERNS],
    "bert": [{"type": "BertPreTokenizer"}],
    "whitespace": [{"type": "Whitespace"}],
    "punctuation": [{"type": "Punctuation", "behavior": "MergedWithPrevious"}],
}


def random_text(rng, length):
    fragments = rng.sample(FRAGMENTS, rng.choice([3, 6, 12, len(FRAGMENTS)]))
    return "".join(rng.choice(fragments) * rng.choice([1] * 40 + [2, 3, 70]) for _ in range(length))


@functools.cache
def texts():
    rng = random.Random(1)
    slid = [
        filler * edge + text
        for _ in range(16)
        for text, filler in [(random_text(rng, 12), rng.choice("x. "))]
        for edge in range(64)
    ]
    return slid + [random_text(rng, 60) for _ in range(600)]


def word_level(steps):
    """With nothing in its vocabulary, each word is one token, so its offsets show the split."""
    model = {"type": "WordLevel", "vocab": {"<unk>": 0}, "unk_token": "<unk>"}
    return json.dumps({"model": model, "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}})


@functools.cache
def expected_words(name):
    if name == "cl100k-tiktoken":
        spans = [
            [match.span() for match in regex.finditer(SPLITS[name][0]["pattern"]["Regex"], text)]
            for text in texts()
        ]
    else:
        reference = tokenizers.Tokenizer.from_str(word_level(SPLITS[name])).pre_tokenizer
        spans = [[span for _, span in reference.pre_tokenize_str(text)] for text in texts()]
    positions = [
        list(itertools.accumulate((len(char.encode()) for char in text), initial=0)) for text in texts()
    ]
    return [
        [[at[span[side]] for span in words] for side in (0, 1)]
        for at, words in zip(positions, spans, strict=True)
    ]


@functools.cache
def lowered(name):
    tables = Tables()
    (plan,), path = pre_tokenizers.lower(TextSteps([], SPLITS[name]), Spec({}, []), tables)
    assert path.startswith("simd")
    return plan, tables


@pytest.fixture(params=_kernels.simd_tiers())
def tier(request):
    usual = _kernels.simd_in_use()
    _kernels.use_simd_tier(request.param)
    yield
    _kernels.use_simd_tier(usual)


def build_harness(folder, compiler):
    """Static, and without the interpreter: the functions that would call it are never reached."""
    run = functools.partial(subprocess.run, check=True)
    cython = [sys.executable, "-m", "cython", "-X", (EXT / "directives").read_text().strip(), "-I", EXT]
    run([*cython, HERE / "harness.pyx", "-o", folder / "harness.c"])
    sources = [folder / "harness.c", HERE / "harness_main.c", *(EXT / "simd").glob("*.c")]
    flags = (
        "-O2 -w -static -ffunction-sections -fdata-sections -Wl,--gc-sections,--unresolved-symbols=ignore-all"
    )
    run(
        [
            compiler,
            *flags.split(),
            f"-I{EXT / 'simd'}",
            f"-I{sysconfig.get_path('include')}",
            *sources,
            "-o",
            folder / "harness",
        ]
    )
    return folder / "harness"


@pytest.fixture(scope="module")
def neon(tmp_path_factory):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        support.unavailable("NEON is tested with gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user")
    return ["qemu-aarch64", build_harness(tmp_path_factory.mktemp("neon"), "aarch64-linux-gnu-gcc")]


@pytest.mark.parametrize("name", SPLITS)
def test_grammar_equals_its_regex(name, tier):
    plan, tables = lowered(name)
    image = tables.image(plan)
    for text, expected in zip(texts(), expected_words(name), strict=True):
        assert [side.tolist() for side in _kernels.split_words(*image, plan, text)] == expected, text


def test_neon_grammars_equal_their_regexes_and_its_primitives_the_portable_ones(neon):
    assert subprocess.run([*neon, "primitives"], capture_output=True, text=True).stdout == "neon\n"
    for name in SPLITS:
        plan, tables = lowered(name)
        grammar = ["gpt2", "cl100k", "o200k", "deepseek", "runs"].index(plan["grammar"])
        rules = bytes([grammar, *(plan.get(key, 0) for key in ("digit_group", "whole_last_space", "drops"))])
        items = [rules, *map(tables.used_by(plan).get, plan["classes"]), *map(str.encode, texts())]
        given = b"".join(len(item).to_bytes(4, "little") + item for item in items)
        output = subprocess.run(neon, input=given, capture_output=True, check=True).stdout
        expected = [
            number for starts, ends in expected_words(name) for number in (len(starts), *starts, *ends)
        ]
        assert np.frombuffer(output, np.uint32).tolist() == expected, name


def test_this_cpus_primitives_equal_the_portable_ones(tmp_path):
    best = _kernels.simd_tiers()[0]
    if platform.system() != "Linux" or best == "portable":
        support.unavailable("this needs a static Linux build and a CPU with AVX2 or NEON")
    result = subprocess.run([build_harness(tmp_path, "cc"), "primitives"], capture_output=True, text=True)
    assert result.stdout == f"{best}\n"


@pytest.mark.parametrize("name", ["gpt2-0", "cl100k-3", "cl100k-13", "o200k-16", "deepseek", "bert"])
def test_long_texts_split_the_same_across_windows(name, tmp_path):
    (tmp_path / "tokenizer.json").write_text(word_level(SPLITS[name]))
    tokmap.compile(tmp_path / "tokenizer.json", tmp_path / "words.tok")
    ours, reference = (
        tokmap.Tokenizer.open(tmp_path / "words.tok"),
        tokenizers.Tokenizer.from_str(word_level(SPLITS[name])),
    )
    rng = random.Random(2)
    for edge in [random_text(rng, 8) for _ in range(12)] + ["a'll", "中AB中ABc", "!\n \n  \n x", "1234567"]:
        for run in ("x", " ", "\n "):
            # The long run forces a wider window, and the short words after it start anywhere.
            text = (
                ("word " * 2500)[: rng.randrange(12246, 12288)]
                + edge * 8
                + run * rng.choice([1, 13000])
                + edge * 999
            )
            assert [*map(tuple, ours.encode_full(text).offsets.tolist())] == reference.encode(text).offsets


def test_forcing_a_tier():
    def chosen(name):
        code = "from tokmap import _kernels; print(_kernels.simd_in_use())"
        return subprocess.run(
            ["env", f"TOKMAP_SIMD={name}", sys.executable, "-c", code], capture_output=True, text=True
        )

    assert chosen("portable").stdout == "portable\n"
    assert "TOKMAP_SIMD is 'mmx', but this CPU runs only" in chosen("mmx").stderr
