"""The pattern of a Replace or a Split: a literal, a run of characters, an automaton, or else a regex."""

import re

import numpy as np
from numpy.typing import NDArray

from tokmap import unicode
from tokmap._kernels import ALONE, IN_RUN
from tokmap.compiler.tables import Plan, Tables, characters, of_spelled_bytes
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


def _as_regex(step: Step) -> tuple[str, str] | None:
    """The pattern and its dialect. Only an automaton can share its windows with other splits."""
    text = literal(step)
    if text is None:
        return step["pattern"]["Regex"], step.get("dialect", "oniguruma")
    if 0 < len(text) <= _LONGEST_LITERAL:
        return "".join(rf"\x{{{ord(character):x}}}" for character in text), "oniguruma"
    return None


def has_automaton(step: Step) -> bool:
    regex = _as_regex(step)
    return regex is not None and "forward" in lower_regex(*regex, Tables())


def lower_split(step: Step, tables: Tables, *, of_bytes: bool) -> Plan:
    """With `of_bytes`, a step that has an automaton reads the bytes that ByteLevel would have spelled."""
    regex = _as_regex(step)
    return lower_regex(*regex, tables, of_bytes=of_bytes) if regex else {"literal": literal(step)}


def lower_regex(regex: str, dialect: str, tables: Tables, *, of_bytes: bool = False) -> Plan:
    try:
        compiled = automaton.compile(regex, dialect)
    except TooLargeError:
        from tokmap.patterns import backtracking

        # Refuses now what it could not run later.
        backtracking.compile(regex, dialect)
        return {"regex": regex, "dialect": dialect}
    states, inputs = compiled.backward.states.shape
    return {
        "classes": tables.chars(
            "classes", of_spelled_bytes(compiled.classes) if of_bytes else compiled.classes
        ),
        "of_bytes": of_bytes,
        "needed": None
        if compiled.needed is None
        else tables.byte_set("needed", _first_bytes(compiled.needed, of_bytes)),
        "class_count": inputs // 2,
        "backward_states": states,
        "backward": tables.add("backward", _cells(compiled.backward)),
        "forward": tables.add("forward", _cells(compiled.forward)),
    }


def _first_bytes(members: NDArray[np.bool_], of_bytes: bool) -> set[int]:
    if of_bytes:
        return set(np.flatnonzero(of_spelled_bytes(members)).tolist())
    points = np.flatnonzero(members)
    limits = [points < 0x80, points < 0x800, points < 0x10000]
    leads = np.select(limits, [points, 0xC0 | points >> 6, 0xE0 | points >> 12], 0xF0 | points >> 18)
    return set(np.flatnonzero(np.bincount(leads)).tolist())


def _cells(machine: automaton.Transducer) -> NDArray[np.uint32]:
    """As ext/split/transducer.pxd reads them."""
    cells = (machine.outputs << 24 | machine.states * machine.states.shape[1]).astype(np.uint32).ravel()
    return np.pad(cells, (0, (1 << (len(cells) - 1).bit_length()) - len(cells)))
