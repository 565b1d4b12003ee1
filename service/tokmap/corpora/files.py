"""The one reader of users' files: text, JSON Lines, Parquet and Arrow, for every command that takes them."""

import codecs
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from tokmap._kernels import Documents
from tokmap.corpora import recognition, streams
from tokmap.corpora.blocks import Block, JsonLines, TextFile, TextLines
from tokmap.corpora.corpus import in_order
from tokmap.corpora.recognition import Reading
from tokmap.errors import InputError

_Result = TypeVar("_Result")


class BadLineError(InputError):
    """One line or row cannot be read, though the rest of its file can."""


class Document(NamedTuple):
    file: str
    # Its place among its file's documents, from 0. None for one that is a whole file.
    place: int | None
    text: str


@dataclass
class Files:
    """A corpus of files, which can be read once."""

    names: list[str]
    reading: Reading
    skips_bad_lines: bool = False
    # Told how many of the stored bytes have just been read.
    advance: Callable[[int], object] = int
    skipped: int = 0
    first_skipped: str = ""

    def documents(self) -> Iterator[Document]:
        before = 0
        for block, is_first, texts in self._results(lambda block: block.documents().texts(), 1, False):
            before = 0 if is_first else before
            for place, text in enumerate(texts, before):
                yield Document(block.file, None if block.is_whole_file else place, text)
            before += len(texts)

    def map(self, work: Callable[[Documents], _Result], threads: int) -> Iterator[_Result]:
        return self.map_blocks(lambda block: work(block.documents()), threads)

    def map_blocks(
        self, work: Callable[[Block], _Result], threads: int, *, all_columns: bool = False
    ) -> Iterator[_Result]:
        """Without `all_columns`, a table's blocks have only the columns that make up a document."""
        return (result for _, _, result in self._results(work, threads, all_columns))

    def _results(
        self, work: Callable[[Block], _Result], threads: int, all_columns: bool
    ) -> Iterator[tuple[Block, bool, _Result]]:
        def run(numbered: tuple[int, Block]) -> tuple[Block, bool, _Result]:
            index, block = numbered
            try:
                return block, index == 0, work(block)
            except InputError as error:
                raise InputError(f"{streams.label(block.file)}: {error}") from error

        blocks = (each for name in self.names for each in enumerate(self._blocks(name, all_columns, threads)))
        before = 0
        for block, is_first, result in in_order(run, blocks, threads):
            before = 0 if is_first else before
            if block.bad:
                self._pass_over(block, before)
            before += block.size
            yield block, is_first, result

    def _blocks(self, name: str, all_columns: bool, threads: int) -> Iterator[Block]:
        stored, chunks = streams.peek(streams.stored(name))
        if magic := recognition.table_format(stored):
            from tokmap.corpora import tables

            yield from tables.blocks(name, magic, self.reading, all_columns, threads, self.advance)
            return
        first, chunks = streams.peek(streams.unpacked(name, map(self._counted, chunks)))
        recognition.check_content(name, stored, first, self.reading)
        next(chunks)
        runs = streams.whole_lines(name, itertools.chain([first.removeprefix(codecs.BOM_UTF8)], chunks))
        opening = [*itertools.islice(runs, 2)]
        start, runs = b"".join(itertools.chain(*opening)), itertools.chain(opening, runs)
        if recognition.is_json_lines(name, start, self.reading):
            holds_chats = recognition.holds_chats(start, self.reading.text_field)
            yield from (JsonLines(name, self.reading, parts, holds_chats) for parts in runs)
        elif self.reading.whole_files:
            yield TextFile(name, self.reading, streams.whole_file(name, runs))
        else:
            yield from (TextLines(name, self.reading, parts) for parts in runs)

    def _counted(self, chunk: bytes) -> bytes:
        self.advance(len(chunk))
        return chunk

    def _pass_over(self, block: Block, before: int) -> None:
        number, reason = min(block.reasons.items())
        first = f"{block.unit} {before + number} of {streams.label(block.file)} {reason}"
        if not self.skips_bad_lines:
            raise BadLineError(first)
        self.skipped += block.bad
        self.first_skipped = self.first_skipped or first
