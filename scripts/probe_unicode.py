"""Derives tokmap's Unicode tables by watching what `tokenizers` does to every character.

The reference follows four Unicode versions at once, so no single database has its tables.

    python scripts/probe_unicode.py > service/tokmap/unicode/tables.txt
"""

import itertools
import struct
import sys
from collections.abc import Iterable, Iterator

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

from tokmap.unicode import CATEGORIES, PROPERTIES, SCRIPTS

# NUL separates the probes, so each table's entry for it is found apart or known to be the default.
SEPARATOR = "\0"
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)


def all_characters() -> str:
    return "".join(map(chr, itertools.chain(range(0xD800), range(0xE000, 0x110000))))


def _blocks(characters: Iterable[str]) -> Iterator[str]:
    """The reference needs some hundred bytes per character, so it gets a few thousand at a time."""
    text = "".join(sorted(characters))
    return (text[start : start + 4096] for start in range(0, len(text), 4096))


def _normalize_each(normalizer: normalizers.Normalizer, characters: Iterable[str], probe: str = "{}"):
    """Yields each character, and what becomes of the probe with that character in it."""
    for block in _blocks(characters):
        block = block.replace(SEPARATOR, "")
        results = normalizer.normalize_str(SEPARATOR.join(map(probe.format, block)))
        yield from zip(block, results.split(SEPARATOR) if block else [], strict=True)


def _lost(normalizer: normalizers.Normalizer, characters: Iterable[str]) -> set[str]:
    kept = (normalizer.normalize_str(block) for block in _blocks(characters))
    return set(characters).difference(*kept)


def _changed(normalizer: normalizers.Normalizer, characters: Iterable[str]) -> dict[str, str]:
    return {old: new for old, new in _normalize_each(normalizer, characters) if old != new}


def _starts_a_piece(splitter: pre_tokenizers.PreTokenizer, characters: str, before: str) -> set[str]:
    """The characters that begin a new piece when they follow `before`."""
    found = set()
    for block in _blocks(characters):
        pieces = splitter.pre_tokenize_str("".join(before + character for character in block))
        found.update(block[start // 2] for _, (start, _) in pieces if start % 2)
    return found


def _bert(**options: bool) -> normalizers.Normalizer:
    off = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False)
    return normalizers.BertNormalizer(**off | options)


def _matching(pattern: str, characters: Iterable[str]) -> set[str]:
    return _lost(normalizers.Replace(Regex(pattern + "+"), ""), characters)


def probe_properties(characters: str) -> dict[str, set[str]]:
    """What \\p{Name} matches. A character has one category and one script, so each probe leaves fewer."""
    found = {name: _matching(rf"\p{{{name}}}", characters) for name in PROPERTIES}
    for partition in CATEGORIES, SCRIPTS:
        rest = set(characters).difference(found.get("Cn", ()), found.get("Co", ()))
        for name in partition:
            found[name] = _matching(rf"\p{{{name}}}", rest)
            rest -= found[name]
    return found


def probe_case_variants(cased: set[str]) -> dict[str, str]:
    """The other single characters that each one matches when a regex ignores case."""
    # Apart, so that no character matches several at once, as U+00DF does "ss".
    text = SEPARATOR.join(sorted(cased))
    variants = {}
    for c in cased:
        pieces = pre_tokenizers.Split(Regex(f"(?i){c}"), "removed", invert=True).pre_tokenize_str(text)
        variants[c] = "".join(piece for piece, _ in pieces if piece != c)
    return {c: others for c, others in variants.items() if others}


def probe_sets(characters: str) -> dict[str, set[str]]:
    white = _matching(r"\s", characters)
    nmt = _changed(normalizers.Nmt(), characters)
    clean = _bert(clean_text=True)
    marks = {c for c, result in _normalize_each(_bert(strip_accents=True), characters) if not result}
    return {
        "white": white,
        "word": set(characters) - white - _starts_a_piece(pre_tokenizers.Whitespace(), characters, "a"),
        "numeric": _starts_a_piece(pre_tokenizers.Digits(), characters, "a"),
        "bert_punctuation": _starts_a_piece(pre_tokenizers.Punctuation(), characters, "a"),
        "bert_removed": _lost(clean, characters) - {c for c in white if clean.normalize_str(c)},
        "bert_han": set(_changed(_bert(handle_chinese_chars=True), characters)),
        "bert_mark": marks,
        "mark": _lost(normalizers.StripAccents(), characters),
        "nmt_removed": {c for c, result in nmt.items() if not result},
        "nmt_space": {c for c, result in nmt.items() if result == " "},
    }


def probe_mappings(characters: str) -> dict[str, dict[str, str]]:
    characters = "".join(c for c in characters if ord(c) not in HANGUL_SYLLABLES)
    return {
        "lowercase": _changed(normalizers.Lowercase(), characters),
        "nfd": _changed(normalizers.NFD(), characters),
        "nfkd": _changed(normalizers.NFKD(), characters),
    }


def probe_compositions(decompositions: dict[str, str]) -> dict[str, str]:
    """Each primary composite, and the two characters that it is made of."""
    compose = normalizers.NFC().normalize_str
    return {c: compose(parts[:-1]) + parts[-1] for c, parts in decompositions.items() if compose(c) == c}


def probe_combining_classes(characters: str) -> dict[str, int]:
    """Ranks the marks by the order that NFD puts them in. Characters that decompose have no say in it."""
    nfd = normalizers.NFD()
    stable = set(characters) - set(_changed(nfd, characters))
    # U+0345 has the highest class and U+0334 the lowest: only a starter keeps them apart.
    probes = _normalize_each(nfd, stable, "\u0345{}\u0334")
    marks = nfd.normalize_str("".join(c for c, result in probes if result[0] != "\u0345"))
    steps = (nfd.normalize_str(later + mark) != later + mark for mark, later in itertools.pairwise(marks))
    return dict(zip(marks, itertools.accumulate(steps, initial=1), strict=True))


def probe_scripts(characters: str) -> dict[str, int]:
    """Numbers the scripts in order of first appearance. A character of none never starts a piece."""
    splitter = pre_tokenizers.UnicodeScripts()
    known = _starts_a_piece(splitter, characters, "a") | _starts_a_piece(splitter, characters, "я")
    examples: list[str] = []
    scripts = {}
    for run, _ in splitter.pre_tokenize_str("".join(sorted(known))):
        same = (example for example in examples if len(splitter.pre_tokenize_str(example + run[0])) == 1)
        example = next(same, run[0])
        if example not in examples:
            examples.append(example)
        scripts.update(dict.fromkeys(run, examples.index(example) + 1))
    return scripts


def _cluster_counter() -> normalizers.Normalizer:
    """A charsmap that writes one x per cluster under six bytes, and one per character of a longer one.

    It is a double array in which every first byte but NUL is a key, and all keys share one value.
    """
    children, leaf, has_leaf = 256, 512, 1 << 8
    units = [0] * 768
    units[0] = children << 10
    for byte in range(1, 256):
        units[children ^ byte] = (children ^ byte ^ leaf) << 10 | has_leaf | byte
    units[leaf] = 1 << 31
    return normalizers.Precompiled(struct.pack("<769I", 4 * len(units), *units) + b"x\0")


def probe_graphemes(characters: str) -> dict[str, int]:
    """Each probe ends or begins with a short cluster, whose count changes when its neighbour joins it."""
    counter = _cluster_counter()

    def giving(count: int, probe: str, among: Iterable[str]) -> set[str]:
        return {c for c, result in _normalize_each(counter, among, probe) if len(result) == count}

    acute, joiner, virama, prefix = "\u0301", "\u200d", "\u094d", "\u0600"
    lead, vowel, tail = "\u1100", "\u1161", "\u11a8"
    controls = giving(2, "{}" + acute * 2, characters) | {SEPARATOR}
    attached = giving(1, "a{}", characters)
    prepended = giving(1, "{}a", characters)
    bases = set(characters) - controls - attached - prepended
    before_vowel = giving(3, "{}" + vowel + acute, bases)
    before_tail = giving(3, "{}" + tail + acute, bases)
    after_vowel = giving(3, prefix + vowel + "{}", before_tail)
    # Later entries override earlier ones.
    kinds = [
        (3, controls),
        (1, giving(1, "{}\n", controls)),
        (2, giving(1, "\r{}", controls)),
        (6, attached),
        (4, giving(5, "©{}" + joiner + "©" + acute, attached)),
        (5, giving(4, "©{}©" + acute, attached)),
        (7, prepended),
        (8, giving(3, "{}" + lead + acute, before_vowel)),
        (9, before_vowel & after_vowel),
        (10, after_vowel - before_vowel),
        (11, before_vowel & before_tail - after_vowel),
        (12, before_tail - before_vowel - after_vowel),
        (13, giving(3, "©" + joiner + "{}", bases)),
        (14, giving(4, "{}" + virama + "क" + acute, bases)),
    ]
    classes = {c: kind for kind, members in kinds for c in members}
    linkers = giving(4, "क{}क" + acute, attached | bases)
    for c in linkers | giving(5, "क{}" + virama + "क" + acute, attached):
        classes[c] = classes.get(c, 0) | (0x10 if c in linkers else 0x20)
    return classes


def _range_lines(values: dict[str, int]) -> Iterator[str]:
    points = sorted((ord(c), value) for c, value in values.items())
    for (_, value), run in itertools.groupby(enumerate(points), lambda at: (at[1][0] - at[0], at[1][1])):
        first, *rest = (point for _, (point, _) in run)
        yield f"{first:X} {max(rest, default=first):X} {value:X}"


def _mapping_lines(mapping: dict[str, str]) -> Iterator[str]:
    for character, result in sorted(mapping.items()):
        yield " ".join(f"{ord(c):X}" for c in character + result)


def main() -> None:
    characters = all_characters()
    mappings = probe_mappings(characters)
    mappings["compositions"] = probe_compositions(mappings["nfd"])
    mappings["case_variants"] = probe_case_variants(_matching(r"\p{Cased}", characters))
    sets = probe_properties(characters) | probe_sets(characters)
    ranges = {name: dict.fromkeys(members, 1) for name, members in sets.items()}
    ranges["combining_classes"] = probe_combining_classes(characters)
    ranges["scripts"] = probe_scripts(characters)
    ranges["grapheme_classes"] = probe_graphemes(characters)

    lines = [
        f"# Written by scripts/probe_unicode.py from tokenizers {tokenizers.__version__}. All in hex.",
        "# A row is FIRST LAST VALUE or, from `lowercase` on, a character and those it maps to.",
    ]
    for name, values in ranges.items():
        lines += [f"@{name}", *_range_lines(values)]
    for name, mapping in mappings.items():
        lines += [f"@{name}", *_mapping_lines(mapping)]
    sys.stdout.write("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
