"""The split patterns that have a SIMD grammar, and the character classes that ext/grammars.pxi reads."""

import functools
import string
from dataclasses import dataclass

import numpy as np

from tokmap import unicode
from tokmap.compiler.tables import Classes, Plan, Tables, characters, classes_of
from tokmap.spec import Step

_LETTER, _DIGIT, _WHITE, _OTHER, _KIND_A, _KIND_B, _HAN = (1 << bit for bit in range(7))
# The same bits in the grammar of runs.
FIRST_KIND, SECOND_KIND, OPENS, CLOSES, DROPPED = (1 << bit for bit in range(5))


@dataclass(frozen=True)
class Grammar:
    name: str
    # Digits to a word, 1 or 3; 0 takes the whole run.
    digit_group: int = 0
    whole_last_space: bool = False
    contractions: bool = True
    marks_are_letters: bool = False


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
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*"
        r"|\s*[\r\n]|\s+(?!\S)|\s+": Grammar("cl100k", 3),
    }
    for digits, group in _DIGIT_GROUPS.items():
        for marks in ("", r"\p{M}"):
            letters = rf"[\p{{L}}{marks}]" if marks else r"\p{L}"
            pattern = (
                rf"{_SUFFIXES}|{_PREFIX}{letters}+|{digits}| ?[^\s\p{{L}}{marks}\p{{N}}]+[\r\n]*|{_SPACES}"
            )
            known[pattern] = Grammar("cl100k", group, marks_are_letters=bool(marks))
        for suffix in ("", _SUFFIXES + "?"):
            words = f"{_PREFIX}{_UPPER}*{_LOWER}+{suffix}|{_PREFIX}{_UPPER}+{_LOWER}*{suffix}"
            pattern = rf"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{_SPACES}"
            known[pattern] = Grammar("o200k", group, contractions=bool(suffix))
    return known


def recognise(steps: list[Step]) -> tuple[Grammar, int] | None:
    """The grammar of the first few pre-tokenizers, and how many it stands for."""
    if [_regex(step) for step in steps[:3] if step.get("behavior") == "Isolated"] == DEEPSEEK_PATTERNS:
        return DEEPSEEK, 3
    step = steps[0]
    grammar = known_patterns(step.get("dialect", "oniguruma")).get(_regex(step))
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
        "classes": tables.chars("grammar", _classes(grammar)),
    }


def lower_runs(classes: Classes, tables: Tables) -> Plan:
    drops = bool((classes & DROPPED).any())
    return {
        "kind": "split_grammar",
        "grammar": "runs",
        "drops": drops,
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
    classes = classes_of(Lu=_LETTER, Ll=_LETTER, Lt=_LETTER, Lm=_LETTER, Lo=_LETTER, N=_DIGIT, white=_WHITE)
    if grammar == DEEPSEEK:
        classes |= classes_of(M=_LETTER, P=_OTHER, S=_OTHER)
        classes[classes == 0] = _KIND_B
        classes[characters(string.ascii_letters + string.punctuation)] |= _KIND_A
        classes[0x4E00:0x9FA6] |= _HAN
        classes[0x3040:0x3100] |= _HAN
    else:
        classes[classes == 0] = _OTHER
        if grammar.marks_are_letters:
            classes[unicode.members("M")] = _LETTER
        if grammar.name == "o200k":
            classes |= classes_of(Lu=_KIND_A, Lt=_KIND_A, Ll=_KIND_B, M=_LETTER)
            classes[ord("/")] |= _KIND_B
        classes[ord("'")] |= np.uint8(_KIND_A * grammar.contractions)
    classes[characters("\r\n")] |= _KIND_A
    classes[ord(" ")] |= _KIND_B
    return classes
