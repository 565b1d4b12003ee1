"""A corpus, from files or from Python's strings, as blocks of documents that threads work on."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from tokmap._kernels import Documents
from tokmap.errors import InputError
from tokmap.runtime.arguments import Text, string
from tokmap.training import streams

_Result = TypeVar("_Result")

_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.(gz|zstd?))?$", re.IGNORECASE)
_USUAL_FIELD = "text"
# By the kernels' Fault.
_FAULTS = (
    "",
    "is not UTF-8",
    "is not valid JSON",
    "is not a JSON object",
    "has no field {!r}",
    "has no string in its field {!r}",
    "has half of a surrogate pair in its field {!r}",
)


class Corpus(Protocol):
    def map(self, work: Callable[[Documents], _Result], threads: int) -> Iterator[_Result]:
        """The result for each block, in order. Only a few blocks are in memory at once."""


def each_text(corpus: Corpus) -> Iterator[str]:
    for texts in corpus.map(Documents.texts, 1):
        yield from texts


@dataclass
class Texts:
    texts: Iterable[Text]

    def __post_init__(self) -> None:
        if isinstance(self.texts, str | bytes) or not hasattr(self.texts, "__iter__"):
            raise InputError(
                f"texts must be an iterable of strings, not {type(self.texts).__name__}", "texts"
            )

    def map(self, work: Callable[[Documents], _Result], threads: int) -> Iterator[_Result]:
        def run(texts: list[str]) -> _Result:
            return work(Documents.of_texts(texts))

        return _in_order((partial(run, batch) for batch in self._batches()), threads)

    def _batches(self) -> Iterator[list[str]]:
        batch, size = [], 0
        for text in self.texts:
            batch.append(text if type(text) is str else string(text, "each of texts"))
            size += len(text) + 1
            if size >= streams.BLOCK_BYTES:
                yield batch
                batch, size = [], 0
        yield batch


@dataclass
class Files:
    """A document is a line of text, a field of a line of JSON or, with `whole_files`, a text file."""

    names: list[str]
    # Without it, only files that are named as JSON Lines are read as such.
    field: str | None = None
    whole_files: bool = False
    keeps_endings: bool = False
    skips_bad_lines: bool = False
    advance: Callable[[int], object] = int
    skipped: int = 0
    first_skipped: str = ""

    def map(self, work: Callable[[Documents], _Result], threads: int) -> Iterator[_Result]:
        def run(name: str, index: int, parts: list[memoryview]) -> tuple[str, int, Documents, _Result]:
            field = self._field_of(name)
            lines = Documents.of_lines(
                parts, None if field is None else os.fsencode(field), self.keeps_endings
            )
            try:
                return name, index, lines, work(_as_one(parts, lines) if self._is_whole(name) else lines)
            except InputError as error:
                raise InputError(f"{streams.label(name)}: {error}") from error

        lines_before = 0
        jobs = (partial(run, name, *block) for name in self.names for block in enumerate(self._blocks(name)))
        for name, index, block, result in _in_order(jobs, threads):
            lines, bad, first_bad, fault = block.survey()
            lines_before = lines_before if index else 0
            if bad:
                reason = _FAULTS[fault].format(self._field_of(name))
                self._pass_over(
                    1 if self._is_whole(name) else bad,
                    f"line {lines_before + first_bad} of {streams.label(name)} {reason}",
                )
            lines_before += lines
            yield result

    def _field_of(self, name: str) -> str | None:
        return _USUAL_FIELD if self.field is None and _JSON_NAME.search(name) else self.field

    def _is_whole(self, name: str) -> bool:
        return self.whole_files and self._field_of(name) is None

    def _blocks(self, name: str) -> Iterable[list[memoryview]]:
        chunks = streams.read(name, self.advance)
        if not self._is_whole(name):
            return streams.blocks(name, chunks)
        parts, size = [], 0
        for chunk in chunks:
            parts.append(memoryview(chunk))
            size += len(chunk)
            if size > streams.LONGEST_DOCUMENT:
                raise InputError(f"{streams.label(name)} has more than 1 GiB, too much for one document")
        return [parts]

    def _pass_over(self, count: int, first: str) -> None:
        if not self.skips_bad_lines:
            raise InputError(f"{first}; --skip-bad-lines would skip it")
        self.skipped += count
        self.first_skipped = self.first_skipped or first


def _as_one(parts: list[memoryview], lines: Documents) -> Documents:
    """No document if the file is blank or has a bad line."""
    is_kept = len(lines) and not lines.survey()[1]
    return Documents.of_texts([str(b"".join(parts), "utf-8-sig").replace("\r\n", "\n")] if is_kept else [])


def _in_order(jobs: Iterable[Callable[[], _Result]], threads: int) -> Iterator[_Result]:
    pending: deque[Future[_Result]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
