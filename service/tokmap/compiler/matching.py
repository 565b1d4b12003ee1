"""The pattern of a Replace or a Split: a literal, a run of characters, an automaton, or else a regex."""

import re

import numpy as np
from numpy.typing import NDArray

from tokmap import unicode
from tokmap._kernels import ALONE, IN_RUN
from tokmap.compiler.tables import Plan, Tables, characters
from tokmap.patterns import automaton, parser
from tokmap.patterns.graph import TooLargeError
from tokmap.spec import Step

# A run of spaces or of whitespace, and perhaps some characters that match alone: \s{2,}|[\n\r\t]
_RUN = re.compile(r"(?P<unit> |\\s)(?:\+|\{(?P<least>[1-9]),\})(?:\|\[(?P<alone>(?:\\[nrt]|[\n\r\t])+)\])?")
_LONGEST_LITERAL = 64
_PLAIN = re.compile(r"[^\\^$.|?*+()\[\]{}]+")


def literal(step: Step) -> str | None:
    pattern: dict[str, str] = step["pattern"]
    if "String" in pattern:
        return pattern["String"]
    return pattern["Regex"] if _PLAIN.fullmatch(pattern["Regex"]) else None


def may_be_empty(step: Step) -> bool:
    text = literal(step)
    return parser.parse(step["pattern"]["Regex"], "oniguruma").may_be_empty if text is None else not text


def lower(step: Step, tables: Tables) -> Plan:
    if (text := literal(step)) is not None:
        return {"literal": text}
    regex, dialect = step["pattern"]["Regex"], step.get("dialect", "oniguruma")
    if run := _RUN.fullmatch(regex):
        members = characters(" ") if run["unit"] == " " else unicode.members("white")
        alone = characters((run["alone"] or "").encode().decode("unicode_escape"))
        classes = members * np.uint8(IN_RUN) | alone * np.uint8(ALONE)
        least = int(run["least"] or 1)
        in_pairs = run["unit"] == " " and least > 1 and not run["alone"]
        return {"shortest_run": least, "starts_in_pairs": in_pairs, **tables.filter("run", classes)}
    return lower_regex(regex, dialect, tables)


def lower_split(step: Step, tables: Tables) -> Plan:
    """Only an automaton can share its windows with other splits, so it is preferred even for a literal."""
    text = literal(step)
    if text is None:
        return lower_regex(step["pattern"]["Regex"], step.get("dialect", "oniguruma"), tables)
    if 0 < len(text) <= _LONGEST_LITERAL:
        return lower_regex("".join(rf"\x{{{ord(character):x}}}" for character in text), "oniguruma", tables)
    return {"literal": text}


def lower_regex(regex: str, dialect: str, tables: Tables) -> Plan:
    try:
        compiled = automaton.compile(regex, dialect)
    except TooLargeError:
        from tokmap.patterns import backtracking

        # Refuses now what it could not run later.
        backtracking.compile(regex, dialect)
        return {"regex": regex, "dialect": dialect}
    states, inputs = compiled.backward.states.shape
    return {
        "classes": tables.chars("classes", compiled.classes),
        "class_count": inputs // 2,
        "backward_states": states,
        "backward": tables.add("backward", _cells(compiled.backward)),
        "forward": tables.add("forward", _cells(compiled.forward)),
    }


def _cells(machine: automaton.Transducer) -> NDArray[np.uint32]:
    """As ext/split/transducer.pxd reads them."""
    cells = (machine.outputs << 24 | machine.states * machine.states.shape[1]).astype(np.uint32).ravel()
    return np.pad(cells, (0, (1 << (len(cells) - 1).bit_length()) - len(cells)))
