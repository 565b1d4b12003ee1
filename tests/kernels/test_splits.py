"""Grammars, automata and sequences of them against the reference, on every tier and across blocks."""

import functools
import itertools
import json
import os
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
from tokmap.compiler.vocabulary import Vocabulary
from tokmap.spec import Spec

HERE = Path(__file__).parent
EXT = HERE.parents[1] / "ext"
ROUNDS = int(os.environ.get("TOKMAP_TEST_ROUNDS", "1"))
# One or more of every class that some rule tells apart, in every length that UTF-8 has.
FRAGMENTS = [
    *"aszAST  ''\n\r\t//.!_-19\x00\x1f\x85\xa0\xadéÉſßǅʰª²٣",
    *"〇々⺀\U00016ff0中あ・゙぀龦”€\u0301\u093e\u200b\u2028\u3000Ⅷ𝐀𝐚𠀀𝟘😀\U000e0001",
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


KNOWN = grammars.known_patterns("oniguruma")
LLAMA3 = next(pattern for pattern, known in KNOWN.items() if known == grammars.Grammar("cl100k", 3))
KIMI = next(pattern for pattern, known in KNOWN.items() if known.han_apart and known.digit_group == 3)
BYTE_LEVEL = split(next(iter(KNOWN)))
GRAMMARS = {
    **{f"{known.name}-{at}": [split(pattern)] for at, (pattern, known) in enumerate(KNOWN.items())},
    "cl100k-tiktoken": [split(grammars._TIKTOKEN_CL100K, dialect="tiktoken")],
    "deepseek": [split(pattern) for pattern in grammars.DEEPSEEK_PATTERNS],
    "bert": [{"type": "BertPreTokenizer"}],
    "whitespace": [{"type": "Whitespace"}],
    "punctuation": [{"type": "Punctuation", "behavior": "MergedWithPrevious"}],
}
# In the style of the named models'.
SEQUENCES = {
    "unseen": [split(f"(?:{KIMI})")],
    "bloom": [split(r" ?[^(\s|.,!?…。，、।۔،)]+")],
    "smollm2": [{"type": "Digits", "individual_digits": True}, BYTE_LEVEL],
    "falcon": [
        {"type": "Punctuation", "behavior": "Contiguous"},
        BYTE_LEVEL,
        {"type": "Digits", "individual_digits": False},
        split("[0-9][0-9][0-9]"),
    ],
    "longcat": [split(LLAMA3), split(" ?[！-／‘-‟\u3000-。]+"), split("[一-龥ࠀ-一]+")],
    "cohere": [split(r"\d{1,3}(?=(?:\d{3})*\b)"), split(KIMI)],
    "clip": [split(r"'s|'t|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+", behavior="Removed", invert=True), BYTE_LEVEL],
}
SPLITS = GRAMMARS | SEQUENCES
ONE_OF_EACH = ["gpt2-0", "cl100k-3", "cl100k-24", "o200k-29", "o200k-30", "deepseek", "bert", *SEQUENCES]
BEHAVIORS = ["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
# Empty matches, every kind of assertion, and look-aheads that no window can settle.
PATTERNS = [
    *[r"\s+", r"\p{L}{2,3}", r"a*", r"\b", r"^|\p{N}$", r"\G\p{L}|'", r"(?<=\s\S)\p{L}+?", r"(?>\s+|')\p{L}"],
    *[r"(?=(\p{N}{3})+(?!\p{N}))", r"(?m:\.(?=.*!))", r"\A..|.\z", "'s", "中あ"],
]


def random_text(rng, length, fragments=FRAGMENTS):
    fragments = rng.sample(fragments, rng.choice([3, 6, 12, len(fragments)]))
    return "".join(rng.choice(fragments) * rng.choice([1] * 40 + [2, 3, 70]) for _ in range(length))


@functools.cache
def texts():
    rng = random.Random(1)
    slid = [
        filler * edge + text
        for _ in range(6 * ROUNDS)
        for text, filler in [(random_text(rng, 12), rng.choice("x. "))]
        for edge in range(64)
    ]
    # Blocks with only ASCII near them have rules of their own.
    plain = [fragment for fragment in FRAGMENTS if fragment.isascii()]
    mixed = [
        "".join(random_text(rng, 3) + random_text(rng, rng.randrange(200), plain) for _ in range(3))
        for _ in range(60 * ROUNDS)
    ]
    return slid + mixed + [random_text(rng, 60) for _ in range(200 * ROUNDS)]


def word_level(steps):
    """With nothing in its vocabulary, each word is one token, so its offsets show the split."""
    model = {"type": "WordLevel", "vocab": {"<unk>": 0}, "unk_token": "<unk>"}
    return json.dumps({"model": model, "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}})


def reference_words(steps, texts):
    """For each text, the start and the end of each word, in bytes."""
    if steps[0].get("dialect"):
        spans = [
            [match.span() for match in regex.finditer(steps[0]["pattern"]["Regex"], text)] for text in texts
        ]
    else:
        reference = tokenizers.Tokenizer.from_str(word_level(steps))
        spans = [encoding.offsets for encoding in reference.encode_batch(texts)]
    return [
        byte_places(text)[np.array(words, int).ravel()].tolist()
        for text, words in zip(texts, spans, strict=True)
    ]


@functools.cache
def byte_places(text):
    return np.flatnonzero(np.frombuffer(text.encode() + b"\0", np.int8) >= -0x40)


@functools.cache
def expected_words(name):
    return reference_words(SPLITS[name], texts())


def lower(steps):
    tables = Tables()
    plans, path = pre_tokenizers.lower(TextSteps([], steps), Vocabulary(Spec({}, []), False), tables)
    assert "regex" not in path
    return plans, tables


@functools.cache
def lowered(name):
    plans, tables = lower(SPLITS[name])
    assert name in SEQUENCES or [plan["kind"] for plan in plans] == ["split_grammar"]
    return plans, tables


def check(plans, tables, texts, expected):
    image = tables.image(plans)
    for text, words in zip(texts, expected, strict=True):
        assert np.array(_kernels.split_words(*image, plans, text)).T.ravel().tolist() == words, text[-300:]


def harness_input(plans, tables):
    sections = tables.used_by(plans)
    yield bytes([len(plans)])
    for plan in plans:
        step = plan | plan.get("pattern", {})
        keys = (
            "digit_group whole_last_space leaves_newlines han_apart drops invert class_count backward_states"
        )
        numbers = [
            _kernels.Grammar[step.get("grammar", "runs").upper()],
            BEHAVIORS.index(step.get("behavior", "Isolated")),
            *(step.get(key, 0) for key in [*keys.split(), "of_bytes"]),
        ]
        yield np.array(numbers, np.uint32).tobytes()
        yield from (
            sections.get(name, b"") for name in [*step["classes"], step.get("backward"), step.get("forward")]
        )


@pytest.fixture(params=_kernels.simd_tiers())
def tier(request):
    usual = _kernels.simd_in_use()
    _kernels.use_simd_tier(request.param)
    yield
    _kernels.use_simd_tier(usual)


def build_harness(folder, compiler, *, splits):
    """Static, and without the interpreter: the functions that would call it are never reached."""
    run = functools.partial(subprocess.run, check=True)
    sources = [HERE / "harness_main.c", *(EXT / "simd").glob("*.c")]
    if splits:
        sources.append(folder / "harness.c")
        cython = [sys.executable, "-m", "cython", "-X", (EXT / "directives").read_text().strip(), "-I", EXT]
        run([*cython, HERE / "harness.pyx", "-o", sources[-1]])
    flags = (
        "-O1 -w -static -ffunction-sections -fdata-sections -Wl,--gc-sections,--unresolved-symbols=ignore-all"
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
    return [
        "qemu-aarch64",
        build_harness(tmp_path_factory.mktemp("neon"), "aarch64-linux-gnu-gcc", splits=True),
    ]


@pytest.mark.parametrize("name", SPLITS)
def test_splits_equal_the_references(name, tier):
    check(*lowered(name), texts(), expected_words(name))


def test_neon_splits_equal_the_references_and_its_primitives_the_portable_ones(neon):
    assert subprocess.run([*neon, "primitives"], capture_output=True, text=True).stdout == "neon\n"
    for name in SPLITS if support.FULL else ONE_OF_EACH:
        items = [*harness_input(*lowered(name)), *map(str.encode, texts())]
        given = b"".join(len(item).to_bytes(4, "little") + item for item in items)
        output = subprocess.run(neon, input=given, capture_output=True, check=True).stdout
        assert np.frombuffer(output, np.uint32).tolist() == [*itertools.chain(*expected_words(name))], name


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_random_sequences(seed):
    rng = random.Random(seed)

    def step():
        if rng.random() < 0.3:
            return rng.choice(
                [BYTE_LEVEL, BYTE_LEVEL, split(LLAMA3), *GRAMMARS["bert"], *GRAMMARS["punctuation"]]
            )
        return split(rng.choice(PATTERNS), behavior=rng.choice(BEHAVIORS), invert=rng.random() < 0.4)

    for _ in range(40):
        steps = [step() for _ in range(rng.randint(1, 3))]
        sample = [random_text(rng, length) for length in [20] * 20 + [5000]]
        check(*lower(steps), sample, reference_words(steps, sample))


def test_this_cpus_primitives_equal_the_portable_ones(tmp_path):
    best = _kernels.simd_tiers()[0]
    if platform.system() != "Linux" or best == "portable":
        support.unavailable("this needs a static Linux build and a CPU with AVX2 or NEON")
    result = subprocess.run(
        [build_harness(tmp_path, "cc", splits=False), "primitives"], capture_output=True, text=True
    )
    assert result.stdout == f"{best}\n"


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_long_texts_split_the_same_across_windows(name):
    rng = random.Random(2)
    edges = [random_text(rng, 8) for _ in range(4 * ROUNDS)] + [
        "a'll",
        "中AB中ABc",
        "!\n \n  \n x",
        "123〇567",
    ]
    # The long run forces a wider window, and the short words after it start anywhere.
    sample = [
        ("wordy" * 8 + " 1. ") * 278
        + "a" * rng.randrange(14, 56)
        + edge * 8
        + run * rng.choice([1, 13000])
        + edge * (7000 // len(edge.encode()))
        for edge in edges
        for run in ("x", " ", "\n ")
    ]
    check(*lowered(name), sample, reference_words(SPLITS[name], sample))


def test_slices_bound_the_length_of_texts_and_of_runs():
    rng = random.Random(3)
    for length, run in (400, 25), (7, 3), (30, 1):
        plans, tables = lower([{"type": "Slices", "length": length, "run": run}, split(KIMI)])
        assert plans[1]["han_apart"]
        for text in texts()[-60:] + [random_text(rng, 400) for _ in range(10)]:
            pieces = []
            for start in range(0, len(text), length):
                pieces.append("")
                for _, same in itertools.groupby(text[start : start + length], str.isspace):
                    first, *rest = regex.findall(f"(?s).{{1,{run}}}", "".join(same))
                    pieces[-1] += first
                    pieces += rest
            starts = itertools.accumulate((len(piece.encode()) for piece in pieces), initial=0)
            words = zip(starts, reference_words([split(KIMI)], pieces), strict=False)
            check(plans, tables, [text], [[start + place for start, places in words for place in places]])


def test_a_pattern_too_large_for_an_automaton_takes_the_regex_path(tmp_path):
    steps = [split(r"\p{L}(?=.{24}\s)")]
    (tmp_path / "tokenizer.json").write_text(word_level(steps))
    tokmap.compile(tmp_path / "tokenizer.json", tmp_path / "words.tok")
    ours, text = tokmap.Tokenizer.open(tmp_path / "words.tok"), "".join(texts()[-20:])
    assert ours._model.describe()["uses_regex"] and ours._model.describe()["split"] == "regex"
    assert (
        byte_places(text)[ours.encode_full(text).offsets].ravel().tolist()
        == reference_words(steps, [text])[0]
    )


def test_forcing_a_tier():
    def chosen(name):
        code = "from tokmap import _kernels; print(_kernels.simd_in_use())"
        return subprocess.run(
            ["env", f"TOKMAP_SIMD={name}", sys.executable, "-c", code], capture_output=True, text=True
        )

    assert chosen("portable").stdout == "portable\n"
    assert "TOKMAP_SIMD is 'mmx', but this CPU runs only" in chosen("mmx").stderr
