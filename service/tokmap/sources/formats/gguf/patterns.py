"""What each value of `tokenizer.ggml.pre` means. The file stores no pattern.

These are the splits that llama.cpp really makes, which its own patterns do not always say: it scans some by
hand, and its regex engine takes every subcategory of letter for any letter.
"""

from typing import NamedTuple

from tokmap.errors import UnsupportedError
from tokmap.sources import build
from tokmap.sources.documents import show
from tokmap.spec import Step
from tokmap.unicode import llama_cpp


class Pre(NamedTuple):
    # Successive splits, each a pattern whose matches are isolated, or one with another behavior.
    splits: list[str | tuple[str, str]]
    ignores_merges: bool = False
    adds_bos: bool = False
    # Spaces become SentencePiece's marker, and characters are not spelled as bytes.
    marks_spaces: bool = False

    def steps(self) -> list[Step]:
        splits = [(split, "Isolated") if isinstance(split, str) else split for split in self.splits]
        return [
            build.isolate(pattern.replace(r"\p{", r"\p{" + llama_cpp.PREFIX)) | {"behavior": behavior}
            for pattern, behavior in splits
        ]


def _visible(members: str) -> str:
    """Whitespace beyond ASCII reaches a pattern as a vertical tab, so no range has it."""
    return rf"[[{members}]&&\S]"


_SUFFIXES = "(?:'[sS]|'[tT]|'[rR][eE]|'[vV][eE]|'[mM]|'[lL][lL]|'[dD])"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_WORD = rf"{_PREFIX}\p{{L}}+"
_DIGIT, _THREE_DIGITS, _DIGITS = r"\p{N}", r"\p{N}{1,3}", r"\p{N}+"
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_REST, _SLASHED_REST = rf"{_SYMBOLS}[\r\n]*|{_SPACES}", rf"{_SYMBOLS}[\r\n/]*|{_SPACES}"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SYMBOLS}|\s+(?!\S)|\s+"
_LLAMA3 = f"{_SUFFIXES}|{_WORD}|{_THREE_DIGITS}|{_REST}"
_MARKED_WORD = rf"{_PREFIX}[\p{{L}}\p{{M}}]+"
_UPPER, _LOWER = r"[\p{L}&&[^a-z]]", r"[\p{L}&&[^A-Z]]"
_CASED = f"{_PREFIX}{_UPPER}*{_LOWER}+", f"{_PREFIX}{_UPPER}+{_LOWER}*"
_DEEPSEEK = r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|" + _SPACES
_HAN_AND_KANA = "[\u4e00-\u9fa5\u3040-\u30ff]+"
_DEEPSEEK_WIDE = _visible("\u0800-\u9fa5\uac00-\ud7ff") + "+"
_DEEPSEEK_CASED = (
    "A-Za-z\xb5\xc0-\xd6\xd8-\xf6\xf8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373\u0376\u0377"
    "\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f"
    "\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77"
    "\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d"
    "\u1f5f-\u1f7d\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb"
    "\u1fe0-\u1fec\u1ff2-\u1ff4\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128"
    "\u212a-\u212d\u212f-\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4"
    "\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf"
    "\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a\U00010400-\U0001044f\U000104b0-\U000104d3"
    "\U000104d8-\U000104fb\U00010c80-\U00010cb2\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943"
)
_BLOOM = " ?[^(\\s|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c)]+"
_KIMI_HAN = (
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ebef\U0002f800-\U0002fa1f"
)
# One range starts at U+8C48, the normal form of the U+F900 that was meant.
_AFMOE_SCRIPTS = (
    "[\u0e40-\u0eff\u1000-\u109f\u1100-\u11ff\u1780-\u17ff\u2f00-\u2fdf\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\ua000-\ud7ff\ue000-\ufaff\uff65-\uff9f]+"
)
_YOUTU_SCRIPTS = (
    "[\uac00-\ud7a3\u3131-\u318e]+|[\uff01\u2026\u201c\u201d\u2018\u2019\u2014\uff1a\uff1b\uff0c\u3001-\u303f"
    f"\ufe30-\ufe4f]+|[\u3105-\u312f]+|{_HAN_AND_KANA}"
)
# Groups of three counted from the right. Nothing cuts before the first.
_THOUSANDS = r"\p{N}{1,3}(?=(?:\p{N}{3})*(?!\p{N}))", "MergedWithPrevious"
_HALVED_SPACES = "|".join(rf"\s{{{2**power}}}(?!\S)" for power in range(9, 1, -1))

_NAMES = {
    "default": Pre([r"[\p{P}$+<=>^~|]+", _GPT2, _DIGITS, "[0-9][0-9][0-9]"]),
    "gpt-2 phi-2 jina-es jina-de gigachat jina-v2-es jina-v2-de a.x-4.0 mellum modern-bert jina-v1-en "
    "jina-v2-code roberta-bpe exaone4 mpt olmo jais trillion granite-docling": Pre([_GPT2]),
    "starcoder refact command-r smollm codeshell exaone minerva-7b": Pre([_DIGIT, _GPT2]),
    "falcon": Pre([r"[\p{P}$+<=>^~|`]+", _GPT2, "[0-9][0-9][0-9]"]),
    "chameleon": Pre(
        ["<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", r"[\t\n]|    |  ", _DIGIT, r"[\p{P}!-/:-@\[-`{-~]", _GPT2],
        adds_bos=True,
    ),
    "llama3 llama-v3 llama-bpe falcon3 falcon-h1 pixtral midm-2.0 lfm2 jina-v5-nano": Pre(
        [_LLAMA3], ignores_merges=True, adds_bos=True
    ),
    "dbrx smaug-bpe glm4 chatglm-bpe": Pre([_LLAMA3]),
    "jais-2": Pre([_LLAMA3.removesuffix(r"\s+(?!\S)|\s+") + _HALVED_SPACES + r"|\s{1,2}(?!\S)|\s"]),
    "qwen2 deepseek-r1-qwen kormo f2llmv2 megrez stablelm2 hunyuan solar-open grok-2 "
    "bailingmoe bailingmoe2 llada-moe": Pre([f"{_SUFFIXES}|{_WORD}|{_DIGIT}|{_REST}"]),
    "qwen35": Pre([rf"{_SUFFIXES}|{_MARKED_WORD}|{_DIGIT}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{_SPACES}"]),
    "seed-coder": Pre([rf"{_SUFFIXES}|{_WORD}|{_DIGIT}| ?[^\s\p{{L}}\p{{N}}\r\n]+|{_SPACES}"]),
    "exaone-moe": Pre(
        [rf"{_SUFFIXES}|{_PREFIX}\p{{L}}(?:[\p{{L}}\p{{M}}]| \p{{L}})*|{_DIGIT}|{_SYMBOLS}[\r\n/]?|{_SPACES}"]
    ),
    "tekken": Pre(["|".join([*_CASED, _DIGIT, _SLASHED_REST])], ignores_merges=True, adds_bos=True),
    "gpt-4o llama4 kanana2 minimax-m2": Pre(
        ["|".join([*(f"{word}{_SUFFIXES}?" for word in _CASED), _THREE_DIGITS, _SLASHED_REST])]
    ),
    "tiny_aya": Pre([_THOUSANDS, f"{_MARKED_WORD}{_SUFFIXES}?|{_THREE_DIGITS}|{_SLASHED_REST}"]),
    "youtu": Pre(
        [_YOUTU_SCRIPTS, f"{_MARKED_WORD}{_SUFFIXES}?|{_DIGIT}|{_SLASHED_REST}"], ignores_merges=True
    ),
    "kimi-k2": Pre(
        [rf"[{_KIMI_HAN}]+|{_PREFIX}[\p{{L}}&&[^{_KIMI_HAN}]]+{_SUFFIXES}?|{_THREE_DIGITS}|{_REST}"]
    ),
    "deepseek-v3 hunyuan-dense joyai-llm": Pre([_THREE_DIGITS, _HAN_AND_KANA, _DEEPSEEK]),
    "afmoe": Pre([_THOUSANDS, _AFMOE_SCRIPTS, _DEEPSEEK]),
    "deepseek-coder": Pre([r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_WIDE, _DIGIT]),
    "deepseek-llm": Pre(
        [
            r"[\r\n]",
            rf"\s?[{_DEEPSEEK_CASED}]+",
            "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3001\u3002]+",
            r"\s+\z",
            _DEEPSEEK_WIDE,
            _DIGITS,
        ]
    ),
    "bloom poro-chat gpt3-finnish": Pre([_BLOOM]),
    "viking": Pre([_BLOOM, _DIGIT]),
    "superbpe": Pre([_DIGITS, ("[0-9]{3}(?=(?:[0-9]{3})*(?![0-9]))", "MergedWithNext")]),
    "gemma4 sarvam-moe": Pre([], marks_spaces=True),
}
BY_NAME = {name: pre for names, pre in _NAMES.items() for name in names.split()}


def named(name: str) -> Pre:
    if name not in BY_NAME:
        raise UnsupportedError(
            f"the GGUF pre-tokenizer {show(name)} is not supported; use the original model's tokenizer.json"
        )
    return BY_NAME[name]
