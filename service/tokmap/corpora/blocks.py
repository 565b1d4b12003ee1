"""A block is a run of one file's lines or rows. Making one costs little, and a thread then parses it."""

import io
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from tokmap._kernels import Documents
from tokmap.corpora.recognition import Reading
from tokmap.corpora.streams import Parts

Record = dict[str, Any]
# The fields beside a chat's messages that bear on its prompt.
CHAT_OPTIONS = "tools", "documents", "chat_template_kwargs", "reasoning_effort"

# Why a line or a row is bad, in the order of the kernels' Fault. Each takes the name of the field.
NOT_UTF8, NOT_JSON, NOT_OBJECT, NO_FIELD, NOT_STRING, LONE_SURROGATE = _FAULTS = (
    "is not UTF-8",
    "is not valid JSON",
    "is not a JSON object",
    "has no field {!r} (--field names another)",
    "has no string in its field {!r}",
    "has half of a surrogate pair in its field {!r}",
)


class Block(ABC):
    """Ask it for either its documents or its records, once. Both leave out what is bad, and note it here."""

    unit = "line"
    # Whether the field holds lists of messages, and not texts.
    holds_chats = False

    def __init__(self, file: str, reading: Reading) -> None:
        self.file, self.reading = file, reading
        self.field = reading.text_field
        # The number of lines or rows, bad and blank ones included.
        self.size = 0
        self.bad = 0
        # Why they are bad, by their number from 1. The kernels report only the first of theirs.
        self.reasons: dict[int, str] = {}

    @property
    def is_whole_file(self) -> bool:
        return False

    @abstractmethod
    def documents(self) -> Documents: ...

    def records(self) -> Iterator[tuple[int, Record]]:
        """Each with its number. All have the field, though it may be null or of the wrong type."""
        return enumerate(({self.field: text} for text in self.documents().texts()), 1)

    def reject(self, number: int, reason: str, count: int = 1) -> None:
        self.reasons[number] = reason
        self.bad += count


class Lines(Block):
    def __init__(self, file: str, reading: Reading, parts: Parts) -> None:
        super().__init__(file, reading)
        self._parts = parts

    def _read_in_kernels(self, field: bytes | None) -> Documents:
        documents = Documents.of_lines(self._parts, field, self.reading.keeps_endings)
        self.size, bad, first_bad, fault = documents.survey()
        if bad:
            self.reject(first_bad, _FAULTS[fault - 1].format(self.field), bad)
        return documents

    def _decoded(self) -> Iterator[tuple[int, str]]:
        """The lines with their numbers and their endings."""
        for line in io.BytesIO(b"".join(self._parts)):
            self.size += 1
            try:
                yield self.size, line.decode()
            except UnicodeDecodeError:
                self.reject(self.size, NOT_UTF8)


class TextLines(Lines):
    def documents(self) -> Documents:
        if not self.reading.verbatim:
            return self._read_in_kernels(None)
        lines = [line for _, line in self._decoded()]
        return Documents.of_texts(lines if self.reading.keeps_endings else [*map(without_ending, lines)])


class TextFile(Lines):
    @property
    def is_whole_file(self) -> bool:
        return True

    def documents(self) -> Documents:
        data = b"".join(self._parts)
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            self.reject(data.count(b"\n", 0, error.start) + 1, NOT_UTF8)
            return Documents.of_texts([])
        if self.reading.verbatim:
            return Documents.of_texts([text])
        return Documents.of_texts([text.replace("\r\n", "\n")] if text.strip(" \t\r\n") else [])


class JsonLines(Lines):
    def __init__(self, file: str, reading: Reading, parts: Parts, holds_chats: bool) -> None:
        super().__init__(file, reading, parts)
        self.holds_chats = holds_chats

    def documents(self) -> Documents:
        return self._read_in_kernels(os.fsencode(self.field))

    def records(self) -> Iterator[tuple[int, Record]]:
        for number, line in self._decoded():
            # Files that were joined have a byte-order mark wherever one began.
            if not (line := line.removeprefix("\ufeff").strip(" \t\r\n")):
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                self.reject(number, NOT_JSON)
                continue
            if isinstance(record, dict) and self.field in record:
                yield number, record
            else:
                self.reject(number, NO_FIELD.format(self.field) if isinstance(record, dict) else NOT_OBJECT)


def without_ending(line: str) -> str:
    return line[:-1].removesuffix("\r") if line.endswith("\n") else line
