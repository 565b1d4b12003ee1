"""The structure of a Markdown text as chunking needs it: where its blocks start, and under which headings."""

import bisect
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyromark

from tokmap._kernels import CUT_AFTER_HEADING, CUT_LINE, CUT_PARAGRAPH, CUT_TOP_SECTION, OUTLINE_VERBATIM
from tokmap.errors import InputError

# Every chunk repeats its headings, and a whole paragraph becomes one if a line of dashes follows it.
_LONGEST_HEADING = 500

_CONTAINERS = {"List", "BlockQuote"}
_VERBATIM = {"Heading", "CodeBlock", "HtmlBlock", "Table"}
_BLOCKS = {"Paragraph", "Item", "Rule", *_CONTAINERS, *_VERBATIM}
# The parser's own rule for front matter would also take any text between two horizontal rules.
_FRONT_MATTER = re.compile(r"\n?(---|\+\+\+)[ \t]*\n(?=\S).*?\n(?:\1|\.\.\.)[ \t]*$", re.S | re.M)
_SPACES = re.compile(r"\s*")
_EMPTY_LINES = re.compile(r"(?:[ \t>]*\n)*+\s*")
_DELIMITER_ROW = re.compile(r"\n[ \t>]*+[-:|][-:| \t]*+(?=\n)")
_EMPTY_LINE = re.compile(r"\n[ \t]*\n|\Z")
_MOST_EMPTY_CELLS = 1 << 16
# The parser's nodes take 48 bytes each, in a list that grows by doubling.
_NODE_BYTES = 96
_INERT = b" abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%,"


class _Block(NamedTuple):
    name: str
    start: int
    end: int
    # The number of lists and quotations around it.
    depth: int
    # Of a heading: 1 to 6, and where its text is.
    rank: int = 0
    title: slice = slice(0)


class Outline:
    """`levels` is the table that ext/chunk/marks.pxd describes."""

    def __init__(self, text: str) -> None:
        self.levels = np.zeros(len(text) + 1, np.uint8)
        # Where each section starts, and the rank and text of each heading that it is under.
        self._starts = [0]
        self._paths: list[list[tuple[int, str]]] = [[]]
        source = _in_ascii(text)
        if front_matter := _FRONT_MATTER.match(source):
            self.levels[: front_matter.end()] = OUTLINE_VERBATIM
            source = "\n" * front_matter.end() + source[front_matter.end() :]

        # The level of a cut before each place. Of the blocks that start in a line, the outermost decides.
        starts: dict[int, int] = {}
        # In a list's item, text can follow a block without starting another.
        ends: dict[int, int] = {}
        after_headings: dict[int, int] = {}
        first, searched = _after(_SPACES, source, 0), 0
        for name, start, end, depth, rank, title in _blocks(source):
            if line := source.rfind("\n", searched, start + 1) + 1:
                first = _after(_SPACES, source, line)
            searched = start + 1
            level = max(CUT_PARAGRAPH - depth, CUT_LINE)
            if name in _VERBATIM:
                self.levels[first:end] = OUTLINE_VERBATIM
                following = _after(_SPACES, source, end)
                ends[following] = level
                if rank:
                    after_headings[following] = CUT_AFTER_HEADING
                    after_headings[_after(_EMPTY_LINES, source, end)] = CUT_AFTER_HEADING
            # A heading in a quotation or a list starts no section of the document.
            if rank and not depth:
                level = CUT_TOP_SECTION + 1 - rank
                outer = [each for each in self._paths[-1] if each[0] < rank]
                self._paths.append([*outer, (rank, " ".join(text[title][:_LONGEST_HEADING].split()))])
                self._starts.append(first if first > 1 else 0)
            starts.setdefault(first, level)
        cuts = ends | starts | after_headings
        self.levels[list(cuts)] |= np.array(list(cuts.values()), np.uint8)

    def headings_at(self, place: int) -> list[str]:
        return [title for _, title in self._paths[bisect.bisect_right(self._starts, place) - 1]]


def _after(pattern: re.Pattern[str], source: str, place: int) -> int:
    found = pattern.match(source, place)
    return found.end() if found else place


def _in_ascii(text: str) -> str:
    """A text of the same length and blocks, so that the parser's offsets, which count bytes, fit both."""
    text = text.replace("\r\n", " \n").replace("\r", "\n")
    if text.startswith("\ufeff"):
        text = "\n" + text[1:]
    if not text.isascii():
        points = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
        text = np.where(points < 0x80, points, ord("%")).astype(np.uint8).tobytes().decode()
    return text


def _blocks(source: str) -> Iterator[_Block]:
    # The parser ends the process if it cannot get memory, so NumPy asks first: it raises MemoryError.
    np.empty(_most_nodes(source) * _NODE_BYTES, np.uint8)
    events: Iterator[Any] = pyromark.events_with_range(source, options=pyromark.Options.ENABLE_TABLES)
    depth = 0
    for event, span in events:
        if isinstance(event, str):
            tag: Any = event
        elif "Start" in event:
            tag = event["Start"]
        else:
            if "End" in event:
                depth -= _name(event["End"]) in _CONTAINERS
            continue
        if (name := _name(tag)) == "Heading":
            yield _Block(name, span["start"], span["end"], depth, int(tag[name]["level"][1]), _title(events))
        elif name in _BLOCKS:
            yield _Block(name, span["start"], span["end"], depth)
            depth += name in _CONTAINERS


def _name(tag: str | dict[str, object]) -> str:
    return tag if isinstance(tag, str) else next(iter(tag))


def _title(events: Iterator[Any]) -> slice:
    """Takes the events up to a heading's end, and returns what they span."""
    start = end = None
    for event, span in events:
        if isinstance(event, dict) and _name(event.get("End", "")) == "Heading":
            break
        start, end = span["start"] if start is None else start, span["end"]
    return slice(start or 0, end or 0)


def _most_nodes(source: str) -> int:
    """A punctuation mark may make one and end another. A table's short rows are filled with empty cells."""
    cells = end = 0
    for row in _DELIMITER_ROW.finditer(source) if "|" in source else ():
        if row.start() >= end:
            end = next(_EMPTY_LINE.finditer(source, row.end())).start()
            rows, widest = source.count("\n", row.end(), end), 0
        width = row[0].count("|") + 1
        cells, widest = cells + rows * max(width - widest, 0), max(widest, width)
    if cells > len(source) + _MOST_EMPTY_CELLS:
        raise InputError(
            "the text's tables have more cells than it has characters; chunk it as text", "format"
        )
    return cells + 2 * len(source.encode().translate(None, _INERT))
