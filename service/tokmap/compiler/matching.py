"""The pattern of a Replace or a Split: a literal, a run of certain characters, or else a regex."""

import re

import numpy as np

from tokmap import patterns, unicode
from tokmap.compiler.tables import Plan, Tables, characters
from tokmap.spec import Step

_IN_RUN = 1
_ALONE = 2
# A run of spaces or of whitespace, and perhaps some characters that match alone: \s{2,}|[\n\r\t]
_RUN = re.compile(r"(?P<unit> |\\s)(?:\+|\{(?P<least>[1-9]),\})(?:\|\[(?P<alone>(?:\\[nrt]|[\n\r\t])+)\])?")
_PLAIN = re.compile(r"[^\\^$.|?*+()\[\]{}]+")


def literal(step: Step) -> str | None:
    pattern: dict[str, str] = step["pattern"]
    if "String" in pattern:
        return pattern["String"]
    return pattern["Regex"] if _PLAIN.fullmatch(pattern["Regex"]) else None


def may_be_empty(step: Step) -> bool:
    text = literal(step)
    return patterns.may_match_empty(step["pattern"]["Regex"], "oniguruma") if text is None else not text


def lower(step: Step, tables: Tables) -> Plan:
    if (text := literal(step)) is not None:
        return {"literal": text}
    regex, dialect = step["pattern"]["Regex"], step.get("dialect", "oniguruma")
    if run := _RUN.fullmatch(regex):
        members = characters(" ") if run["unit"] == " " else unicode.members("white")
        alone = characters((run["alone"] or "").encode().decode("unicode_escape"))
        classes = members * np.uint8(_IN_RUN) | alone * np.uint8(_ALONE)
        least = int(run["least"] or 1)
        in_pairs = run["unit"] == " " and least > 1 and not run["alone"]
        return {"shortest_run": least, "starts_in_pairs": in_pairs, **tables.filter("run", classes)}

    # Refuses now what it could not run later.
    patterns.compile(regex, dialect)
    return {"regex": regex, "dialect": dialect}
