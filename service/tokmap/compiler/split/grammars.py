"""The split patterns that have a SIMD grammar, and the classes that ext/split/grammars.pxd reads."""

import functools
import string
from dataclasses import dataclass, replace

import numpy as np

from tokmap import unicode
from tokmap._kernels import DIGIT, DROPPED, HAN, KIND_A, KIND_B, LETTER, OTHER, WHITE
from tokmap.compiler.tables import Classes, Plan, Tables, characters, classes_of, of_spelled_bytes
from tokmap.spec import Step
from tokmap.unicode import llama_cpp


@dataclass(frozen=True)
class Grammar:
    name: str
    # Digits to a word, 1 or 3; 0 takes the whole run.
    digit_group: int = 0
    whole_last_space: bool = False
    contractions: bool = True
    marks_are_letters: bool = False
    # What punctuation takes after it.
    tail: str = "\r\n"
    han_apart: bool = False
    # llama.cpp's reading: an older Unicode, only ASCII has case, and O200K's marks are no letters.
    gguf: bool = False


GPT2 = Grammar("gpt2")
DEEPSEEK = Grammar("deepseek", 3)

_SUFFIXES = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_DIGIT_GROUPS = {r"\p{N}": 1, r"\p{N}{1}": 1, r"\p{N}{1,3}": 3, r"\p{N}+": 0}
_TIKTOKEN_CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
DEEPSEEK_PATTERNS = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|" + _SPACES,
]


@functools.cache
def known_patterns(dialect: str) -> dict[str, Grammar]:
    gpt2_words = r"| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
    known = {
        r"'s|'t|'re|'ve|'m|'ll|'d" + gpt2_words: GPT2,
        r"'(?:[sdmt]|ll|ve|re)" + gpt2_words: GPT2,
        r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s": GPT2,
        # To Oniguruma, {1,3}+ repeats the group.
        _TIKTOKEN_CL100K: Grammar("cl100k", 3 if dialect == "tiktoken" else 0, whole_last_space=True),
    }
    for digits, group in _DIGIT_GROUPS.items():
        possessive = rf"{_PREFIX}+\p{{L}}+|{digits}| ?[^\s\p{{L}}\p{{N}}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+"
        known["'(?i:[sdmt]|ll|ve|re)|" + possessive] = Grammar("cl100k", group)
        for marks in ("", r"\p{M}"):
            letters = rf"[\p{{L}}{marks}]" if marks else r"\p{L}"
            for tail, symbols_end in (("\r\n", r"]+[\r\n]*"), ("", r"\r\n]+")):
                symbols = rf" ?[^\s\p{{L}}{marks}\p{{N}}{symbols_end}"
                pattern = f"{_SUFFIXES}|{_PREFIX}{letters}+|{digits}|{symbols}|{_SPACES}"
                known[pattern] = Grammar("cl100k", group, marks_are_letters=bool(marks), tail=tail)
        for suffix in ("", _SUFFIXES + "?"):
            words = f"{_PREFIX}{_UPPER}*{_LOWER}+{suffix}|{_PREFIX}{_UPPER}+{_LOWER}*{suffix}"
            rest = rf"{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"
            known[f"{words}|{rest}"] = Grammar("o200k", group, contractions=bool(suffix), tail="\r\n/")
            without_han = words.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]")
            pattern = rf"[\p{{Han}}]+|{without_han}|{rest.replace('/', '')}"
            known[pattern] = Grammar("o200k", group, contractions=bool(suffix), han_apart=True)
    return known


@functools.cache
def _gguf_patterns() -> dict[str, Grammar]:
    """As sources/formats/gguf/patterns.py spells them."""
    suffixes = "(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
    spellings = {_SUFFIXES: suffixes, _UPPER: r"[\p{L}&&[^a-z]]", _LOWER: r"[\p{L}&&[^A-Z]]"}
    known = {}
    for pattern, grammar in known_patterns("oniguruma").items():
        for usual, own in (spellings | {r"\p{": r"\p{" + llama_cpp.PREFIX}).items():
            pattern = pattern.replace(usual, own)
        if "(?i" not in pattern and not grammar.han_apart:
            known[pattern] = replace(grammar, gguf=True)
    return known


def recognise(steps: list[Step]) -> tuple[Grammar, int] | None:
    """The grammar of the first few pre-tokenizers, and how many it stands for."""
    if [_regex(step) for step in steps[:3] if step.get("behavior") == "Isolated"] == DEEPSEEK_PATTERNS:
        return DEEPSEEK, 3
    step = steps[0]
    grammar = known_patterns(step.get("dialect", "oniguruma")).get(_regex(step))
    grammar = grammar or _gguf_patterns().get(_regex(step))
    # These patterns match every character, so keeping only the matches loses nothing.
    if grammar and (step["behavior"] == "Isolated" or (step["behavior"] == "Removed" and step["invert"])):
        return grammar, 1
    return None


def lower(grammar: Grammar, tables: Tables) -> Plan:
    return {
        "kind": "split_grammar",
        "grammar": grammar.name,
        "digit_group": grammar.digit_group,
        "whole_last_space": grammar.whole_last_space,
        "leaves_newlines": not grammar.tail,
        "han_apart": grammar.han_apart,
        "ascii_contractions": grammar.gguf,
        "classes": tables.chars("grammar", _classes(grammar)),
    }


def lower_runs(classes: Classes, tables: Tables, *, of_bytes: bool = False) -> Plan:
    classes = of_spelled_bytes(classes) if of_bytes else classes
    drops = bool((classes & DROPPED).any())
    return {
        "kind": "split_grammar",
        "grammar": "runs",
        "drops": drops,
        "of_bytes": of_bytes,
        "classes": tables.chars("runs", classes),
    }


def _regex(step: Step) -> str:
    """Files spell CR and LF both as escapes and as themselves."""
    pattern: str = step["pattern"].get("Regex", "") if step["type"] == "Split" else ""
    return (
        pattern.replace("\r", r"\r").replace("\n", r"\n")
        if "\\\r" not in pattern and "\\\n" not in pattern
        else ""
    )


@functools.cache
def _classes(grammar: Grammar) -> Classes:
    classes = classes_of(Lu=LETTER, Ll=LETTER, Lt=LETTER, Lm=LETTER, Lo=LETTER, N=DIGIT, white=WHITE)
    if grammar.gguf:
        classes[
            (unicode.members("L") | unicode.members("N")) & ~llama_cpp.members("L") & ~llama_cpp.members("N")
        ] = 0
    if grammar == DEEPSEEK:
        classes |= classes_of(M=LETTER, P=OTHER, S=OTHER)
        classes[classes == 0] = KIND_B
        classes[characters(string.ascii_letters + string.punctuation)] |= KIND_A
        classes[0x4E00:0x9FA6] |= HAN
        classes[0x3040:0x3100] |= HAN
    else:
        classes[classes == 0] = OTHER
        if grammar.marks_are_letters:
            classes[(llama_cpp if grammar.gguf else unicode).members("M")] = LETTER
        if grammar.name == "o200k":
            if grammar.gguf:
                classes[characters(string.ascii_uppercase)] |= KIND_A
                classes[characters(string.ascii_lowercase)] |= KIND_B
            else:
                classes |= classes_of(Lu=KIND_A, Lt=KIND_A, Ll=KIND_B, M=LETTER)
            classes[ord("/")] |= np.uint8(KIND_B * ("/" in grammar.tail))
        if grammar.han_apart:
            han = unicode.members("Han")
            classes[han] = classes[han] & (DIGIT | OTHER) | HAN
        classes[ord("'")] |= np.uint8(KIND_A * grammar.contractions)
    classes[characters("\r\n")] |= KIND_A
    classes[ord(" ")] |= KIND_B
    return classes
