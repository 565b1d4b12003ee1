"""Normalizers to kernel steps."""

import numpy as np
from numpy.typing import NDArray

from tokmap import _kernels, unicode
from tokmap._kernels import DELETE_CHAR, REPLACE_CHAR, SPACE_AROUND_CHAR, UNCOVERED_CHAR, UNSTABLE
from tokmap.compiler import charsmap, matching
from tokmap.compiler.tables import Classes, Plan, Tables, characters, classes_of
from tokmap.errors import UnsupportedError
from tokmap.spec import Step
from tokmap.unicode import llama_cpp

_OUTER_SPACES = {"Regex": r"\A +| +\z"}
_SYLLABLES, _JAMO_VOWELS, _JAMO_TRAILS = slice(0xAC00, 0xD7A4), slice(0x1161, 0x1176), slice(0x11A8, 0x11C3)


def lower(steps: list[Step], tables: Tables, *, asks_for_first: bool) -> list[Plan]:
    return [plan for step in steps for plan in _lower(step, tables, asks_for_first)]


def check_order(normalizers: list[Step], pre_tokenizers: list[Step]) -> None:
    """A character that stands for no input makes the reference's next rewrite repeat text or panic."""
    rewrites = any(step["type"] == "ByteLevel" for step in pre_tokenizers)
    for index, step in reversed(list(enumerate(normalizers))):
        if step["type"] == "Prepend" and not step["prepend"]:
            raise UnsupportedError("an empty Prepend normalizer is not supported")
        if (
            step["type"] == "Replace"
            and (rewrites or index)
            and step["content"]
            and matching.may_be_empty(step)
        ):
            raise UnsupportedError(
                "a Replace that can match nothing is supported only as the first normalizer, "
                "followed by nothing but Replace and Prepend, and without ByteLevel"
            )
        rewrites = rewrites or step["type"] not in ("Replace", "Prepend")


def _lower(step: Step, tables: Tables, asks_for_first: bool) -> list[Plan]:
    match step["type"]:
        case "NFC" | "NFD" | "NFKC" | "NFKD":
            return [_normal_form(step["type"], tables)]
        case "Lowercase":
            return [_map_chars(classes_of(), unicode.mapping("lowercase"), tables)]
        case "StripAccents":
            return [_map_chars(classes_of(mark=DELETE_CHAR), {}, tables)]
        case "Nmt":
            return [
                _map_chars(
                    classes_of(nmt_removed=DELETE_CHAR), _to_spaces(unicode.members("nmt_space")), tables
                )
            ]
        case "BertNormalizer":
            return _bert(step, tables)
        case "GgufWordPiece":
            mapping, dropped, han = llama_cpp.wordpiece_map()
            classes = dropped * np.uint8(DELETE_CHAR) | han * np.uint8(SPACE_AROUND_CHAR)
            return [_map_chars(classes, mapping, tables)]
        case "GgufPrecompiled":
            # llama.cpp keeps any start of a kept text too.
            starts = {text[:end] for text in step["kept"] for end in range(1, len(text) + 1)}
            return [_longest_rules(step, sorted(starts), tables)]
        case "SentencePieceMap":
            return [_longest_rules(step, step["kept"], tables)]
        case "Precompiled":
            return [_precompiled(step, tables) | {"place": "first" if asks_for_first else "everywhere"}]
        case "Replace" if step["pattern"] == _OUTER_SPACES and not step["content"]:
            spaces = tables.chars("spaces", characters(" ").view(np.uint8))
            return [{"kind": "strip", "classes": spaces, "left": True, "right": True}]
        case "Replace":
            return [{"kind": "replace", "pattern": matching.lower(step, tables), "content": step["content"]}]
        case "Strip":
            white = tables.chars("white", classes_of(white=1))
            return [
                {"kind": "strip", "classes": white, "left": step["strip_left"], "right": step["strip_right"]}
            ]
        case "Prepend":
            return [{"kind": "prepend", "content": step["prepend"]}]
        case "ByteLevel":
            return [{"kind": "spell_bytes"}]
    raise UnsupportedError(f"the normalizer {step['type']} is not supported")


def _to_spaces(members: NDArray[np.bool_]) -> dict[int, str]:
    return dict.fromkeys(np.flatnonzero(members).tolist(), " ")


def _map_chars(classes: Classes, mapping: dict[int, str], tables: Tables) -> Plan:
    """Characters that have a class already are not mapped. ASCII to ASCII is done while scanning."""
    mapping = {char: text for char, text in mapping.items() if not classes[char]}
    ascii = {char: ord(text) for char, text in mapping.items() if char < 128 and len(text.encode()) == 1}
    others = {chr(char): text for char, text in mapping.items() if char not in ascii}
    classes[[*map(ord, others)]] = REPLACE_CHAR
    return {"kind": "map_chars", **tables.filter("map", classes, ascii), **tables.replacements("map", others)}


def _bert(step: Step, tables: Tables) -> list[Plan]:
    strips = step["lowercase"] if step["strip_accents"] is None else step["strip_accents"]
    classes = classes_of(
        bert_removed=DELETE_CHAR * step["clean_text"],
        bert_han=SPACE_AROUND_CHAR * step["handle_chinese_chars"],
    )
    spaces = _to_spaces(unicode.members("white")) if step["clean_text"] else {}
    lowercase = unicode.mapping("lowercase") if step["lowercase"] else {}
    if not strips:
        return [_map_chars(classes, spaces | lowercase, tables)]
    steps = [
        _map_chars(classes.copy(), spaces, tables),
        _normal_form("NFD", tables),
        _map_chars(classes_of(bert_mark=DELETE_CHAR), lowercase, tables),
    ]
    return [_in_one_pass(steps, classes, {*spaces, *lowercase}, tables), *steps]


def _in_one_pass(steps: list[Plan], classes: Classes, mapped: set[int], tables: Tables) -> Plan:
    """BERT's steps take each character by itself, but for the marks that stay, which NFD may reorder."""
    marks, decompositions = unicode.members("bert_mark"), unicode.mapping("nfd")
    kept_marks = {*np.flatnonzero((unicode.combining_classes() > 0) & ~marks).tolist()}
    uncovered = kept_marks | {
        char for char, parts in decompositions.items() if kept_marks & {*map(ord, parts)}
    }
    changed = mapped | {
        *decompositions,
        *range(_SYLLABLES.start, _SYLLABLES.stop),
        *np.flatnonzero(marks).tolist(),
    }
    chars = sorted(changed - uncovered)
    results = _kernels.normalize_texts(*tables.image(steps), steps, [*map(chr, chars)])
    classes[chars], classes[sorted(uncovered)] = (
        [0 if text else DELETE_CHAR for text in results],
        UNCOVERED_CHAR,
    )
    mapping = {char: text for char, text in zip(chars, results, strict=True) if text != chr(char)}
    return _map_chars(classes, mapping, tables) | {"covers": len(steps)}


def _normal_form(form: str, tables: Tables) -> Plan:
    canonical = unicode.mapping("nfd")
    decompositions = unicode.mapping("nfkd") if "K" in form else canonical
    unstable = np.zeros(unicode.CODE_POINTS, np.bool_)
    unstable[list(decompositions)] = True
    plan = {
        "kind": "normal_form",
        **tables.replacements("forms", {chr(c): text for c, text in decompositions.items()}),
    }
    if form.endswith("D"):
        unstable[_SYLLABLES] = True
    else:
        pairs = unicode.compositions()
        unstable[[char for char in pairs.values() if decompositions[char] == canonical[char]]] = False
        unstable[[second for _, second in pairs]] = unstable[_JAMO_VOWELS] = unstable[_JAMO_TRAILS] = True
        composites = {(chr(first) + chr(second)).encode(): char for (first, second), char in pairs.items()}
        plan["composites"] = tables.trie("composites", composites)
    return plan | tables.filter("forms", unicode.combining_classes() | unstable * np.uint8(UNSTABLE))


def _precompiled(step: Step, tables: Tables) -> Plan:
    rules = charsmap.rules(step["precompiled_charsmap"])
    # A rule can apply only where its last character stands.
    endings = classes_of()
    endings[[ord(key[-1]) for key in rules]] = 1
    # Each is a cluster by itself, or after a CR that deals with both. So it is mapped while scanning.
    in_longer = {char for key in rules if len(key) > 1 for char in key}
    blanks = {ord(c): ord(" ") for c in "\t\n" if rules.get(c) == " " and c not in in_longer}
    endings[list(blanks)] = 0
    return {
        "kind": "map_clusters",
        "breaks": tables.chars("breaks", unicode.grapheme_classes()),
        **tables.filter("charsmap", endings, blanks),
        **tables.replacements("charsmap", rules),
    }


def _longest_rules(step: Step, kept: list[str], tables: Tables) -> Plan:
    """A `kept` text stays as it is, whatever longer rule starts with it."""
    rules, firsts = charsmap.rules(step["precompiled_charsmap"], every=True), {text[0] for text in kept}
    starts = tuple(kept)
    rules = {key: text for key, text in rules.items() if key[0] not in firsts or not key.startswith(starts)}
    rules |= {text: text for text in kept}
    telling = characters("".join({key[:2][-1] for key in rules})).view(np.uint8)
    return {
        "kind": "map_prefixes",
        **tables.filter("charsmap", telling),
        **tables.replacements("charsmap", rules),
    }
