"""Pre-tokenizers to kernel steps. A last step that only respells words is left to the model's tables."""

import itertools
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tokmap import unicode
from tokmap._kernels import CLOSES, DROPPED, FIRST_KIND, OPENS, PART_LETTER, PART_TALL, SECOND_KIND
from tokmap.compiler import matching
from tokmap.compiler.split import cuts, grammars
from tokmap.compiler.strings import Strings
from tokmap.compiler.tables import Classes, Plan, Tables, characters, classes_of
from tokmap.compiler.text_steps import TextSteps
from tokmap.compiler.vocabulary import Vocabulary, can_take_bytes
from tokmap.errors import UnsupportedError
from tokmap.spec import Spec, Step

_DELIMITER_CLASSES = {
    "Removed": DROPPED,
    "Isolated": OPENS | CLOSES,
    "MergedWithPrevious": CLOSES,
    "MergedWithNext": OPENS,
    "Contiguous": FIRST_KIND,
}
_RUN_STEPS = {
    "BertPreTokenizer",
    "CharDelimiterSplit",
    "Digits",
    "Punctuation",
    "Whitespace",
    "WhitespaceSplit",
}


def arrange(spec: Spec) -> TextSteps:
    text_steps = TextSteps(spec.normalizers, spec.pre_tokenizers)
    last: Step = spec.pre_tokenizers[-1] if spec.pre_tokenizers else {"type": None}
    splits = itertools.dropwhile(_can_read_bytes, reversed(spec.pre_tokenizers))
    if (
        any(step["type"] == "ByteLevel" for step in spec.pre_tokenizers)
        and next(splits)["type"] == "ByteLevel"
    ):
        return replace(text_steps, takes_bytes=can_take_bytes(spec))
    if last["type"] == "Metaspace":
        every_word = last["split"] and last["prepend_scheme"] == "always"
        # A later part is known by its touching the one before, so no other step may make words touch.
        is_alone = [step["type"] for step in spec.pre_tokenizers[:-1]] in ([], ["WhitespaceSplit"])
        has_paths = spec.model["type"] == "Unigram" and spec.model["unk_id"] is not None
        parts = every_word and is_alone and has_paths and not last["replacement"].isspace()
        return replace(text_steps, marker=last["replacement"], marks_every_word=every_word, takes_parts=parts)
    if spec.normalizers and not any(token.normalized for token in spec.added_tokens):
        step = spec.normalizers[-1]
        marks = step["type"] == "Replace" and matching.literal(step) == " " and len(step["content"]) == 1
        # With every space replaced, a split on spaces finds nothing.
        if marks and step["content"] != " " and all(map(_splits_on_spaces, spec.pre_tokenizers)):
            return TextSteps(spec.normalizers[:-1], [], marker=step["content"])
    return text_steps


def lower(text_steps: TextSteps, vocabulary: Vocabulary, tables: Tables) -> tuple[list[Plan], str]:
    """The steps, and a description of the path that splitting takes."""
    if text_steps.takes_parts:
        return [_into_parts(text_steps, vocabulary, tables)], "simd (runs)"
    plans: list[Plan] = []
    steps = list(text_steps.pre_tokenizers)
    on_bytes: list[Step] = []
    while text_steps.takes_bytes and steps[-1]["type"] != "ByteLevel":
        on_bytes.insert(0, steps.pop())
    while steps:
        used = 1
        recognised = grammars.recognise(steps)
        # Of the grammars, only GPT-2's can cut the pieces of an earlier split a window at a time.
        if recognised and (recognised[0].name == grammars.GPT2.name or not (plans and _path(plans[-1]))):
            grammar, used = recognised
            plans.append(grammars.lower(grammar, tables))
        elif text_steps.marks_every_word and len(steps) == 2 and steps[0]["type"] == "WhitespaceSplit":
            used = 2
            plans.append(grammars.lower_runs(_between_whitespace(text_steps.marker), tables))
        else:
            plans += _lower(steps[0], text_steps if len(steps) == 1 else TextSteps([], []), tables)
        steps = steps[used:]
    plans += [_lower_split(step, tables, of_bytes=True) for step in on_bytes]

    paths = [path for plan in plans if (path := _path(plan))]
    if not paths and (table := cuts.prove(vocabulary, text_steps.marker)):
        candidates = grammars.lower(replace(grammars.GPT2, contractions=False), tables)
        plans.append(candidates | {"cuts": tables.add("cuts", table)})
        paths = ["simd (proven cuts)"]
    return plans, ", ".join(paths) or "none"


def needs_sources(plans: list[Plan], normalized: bool) -> bool:
    """Whether a step asks if its text starts the input after another may have moved it."""
    for plan in plans:
        if normalized and plan.get("place") == "first":
            return True
        normalized = normalized or not plan["kind"].startswith("split_")
    return False


def _between_whitespace(marker: str) -> Classes:
    return characters(marker) * np.uint8(OPENS) | classes_of(white=DROPPED)


def _into_parts(text_steps: TextSteps, vocabulary: Vocabulary, tables: Tables) -> Plan:
    marker = text_steps.marker
    is_alone = len(text_steps.pre_tokenizers) == 1
    classes = (
        _delimited(characters(" " + marker), "MergedWithNext") if is_alone else _between_whitespace(marker)
    )
    classes |= classes_of(L=PART_LETTER, M=PART_LETTER, Lu=PART_TALL, N=PART_TALL)
    proven = tables.add("cuts", cuts.prove_for_unigram(vocabulary))
    return grammars.lower_runs(classes, tables) | {"part_cuts": proven}


def _can_read_bytes(step: Step) -> bool:
    return step["type"] in _RUN_STEPS or (step["type"] == "Split" and matching.has_automaton(step))


def _splits_on_spaces(step: Step) -> bool:
    return step["type"] == "Split" and matching.literal(step) == " " and not step["invert"]


def _path(plan: Plan) -> str | None:
    if plan["kind"] == "split_grammar":
        return f"simd ({plan['grammar']})"
    # Slices are too long to matter.
    if plan["kind"].startswith("split_") and plan["kind"] != "split_slices":
        pattern = plan.get("pattern", ())
        return "automaton" if "forward" in pattern else "regex" if "regex" in pattern else "scalar"
    return None


def _lower(step: Step, text_steps: TextSteps, tables: Tables) -> list[Plan]:
    match step["type"]:
        case "ByteLevel":
            plans = [_prepend(" ", [" "], tables)] if step["add_prefix_space"] else []
            plans += [grammars.lower(grammars.GPT2, tables)] if step["use_regex"] else []
            return plans if text_steps.takes_bytes else [*plans, {"kind": "spell_bytes"}]
        case "Metaspace":
            return _metaspace(step, text_steps, tables)
        case "FixedLength":
            if not step["length"]:
                raise UnsupportedError("a FixedLength pre-tokenizer of length 0 fails in the reference")
            return [{"kind": "split_length", "length": step["length"]}]
        case "Slices":
            # Python's str.isspace.
            white = tables.chars("white", classes_of(white=1) | characters("\x1c\x1d\x1e\x1f"))
            return [{"kind": "split_slices", "length": step["length"], "run": step["run"], "classes": white}]
        case "UnicodeScripts":
            return [{"kind": "split_scripts", "classes": tables.chars("scripts", unicode.scripts())}]
    return [_lower_split(step, tables, of_bytes=False)]


def _lower_split(step: Step, tables: Tables, *, of_bytes: bool) -> Plan:
    if step["type"] != "Split":
        return grammars.lower_runs(_run_classes(step), tables, of_bytes=of_bytes)
    text = matching.literal(step)
    if text and len(text) == 1 and not step["invert"]:
        return grammars.lower_runs(_delimited(characters(text), step["behavior"]), tables, of_bytes=of_bytes)
    pattern = matching.lower_split(step, tables, of_bytes=of_bytes)
    return {
        "kind": "split_pattern",
        "pattern": pattern,
        "behavior": step["behavior"],
        "invert": step["invert"],
    }


def _run_classes(step: Step) -> Classes:
    match step["type"]:
        case "BertPreTokenizer":
            return classes_of(white=DROPPED, bert_punctuation=OPENS | CLOSES)
        case "WhitespaceSplit":
            return classes_of(white=DROPPED)
        case "Whitespace":
            classes = classes_of(white=DROPPED, word=FIRST_KIND)
            classes[classes == 0] = SECOND_KIND
            return classes
        case "Punctuation":
            return _delimited(unicode.members("bert_punctuation"), step["behavior"])
        case "Digits":
            return _delimited(
                unicode.members("numeric"), "Isolated" if step["individual_digits"] else "Contiguous"
            )
        case "CharDelimiterSplit":
            return _delimited(characters(step["delimiter"]), "Removed")
    raise UnsupportedError(f"the pre-tokenizer {step['type']} is not supported")


def _delimited(delimiters: NDArray[np.bool_], behavior: str) -> Classes:
    others = SECOND_KIND if behavior == "Contiguous" else 0
    return np.where(delimiters, np.uint8(_DELIMITER_CLASSES[behavior]), np.uint8(others))


def _prepend(content: str, unless: list[str], tables: Tables) -> Plan:
    return {
        "kind": "prepend",
        "content": content,
        "unless": tables.strings("unless", Strings.of(unless)),
    }


def _metaspace(step: Step, text_steps: TextSteps, tables: Tables) -> list[Plan]:
    marker, scheme = step["replacement"], step["prepend_scheme"]
    # Left to the model, spaces stay in the text and stand for the marker.
    markers = " " + marker if text_steps.marker else marker
    plans = [] if text_steps.marker else [{"kind": "replace", "pattern": {"literal": " "}, "content": marker}]
    if scheme != "never" and not text_steps.marks_every_word:
        place = "first" if scheme == "first" else "everywhere"
        plans.append(_prepend(markers[0], list(markers), tables) | {"place": place})
    if step["split"]:
        plans.append(grammars.lower_runs(_delimited(characters(markers), "MergedWithNext"), tables))
    return plans
