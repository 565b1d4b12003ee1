"""The operations that cut texts into chunks, and their bodies."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from tokmap._kernels import ids_to_json
from tokmap.engines.requests.errors import Failure
from tokmap.errors import InputError
from tokmap.runtime.costs import rates
from tokmap.runtime.jobs.chunks import Chunking, TextFormat
from tokmap.runtime.model import CompiledModel
from tokmap.server.api import limits, parts
from tokmap.server.api.call import Call, Reply
from tokmap.server.api.native.schemas import Length, _TextOptions

# The table of characters that chunks are cut at, Unicode's of graphemes, and the modules that fill them.
_TABLES = 32 << 20
# About what a chunk's numbers and their names take in JSON.
_FIELDS_BYTES = 96


class _ChunkOptions(_TextOptions, kw_only=True):
    max_tokens: Annotated[
        Length | None, Meta(description="With the special tokens; by default the model's length.")
    ] = None
    overlap: Annotated[
        Length, Meta(description="The most tokens that a chunk repeats of the one before.")
    ] = 0
    format: Annotated[
        TextFormat, Meta(description="Markdown is cut by its sections, code blocks and tables.")
    ] = "text"
    details: Annotated[list[Literal["ids"]], Meta(max_length=16)] = field(default_factory=list, name="return")


class ChunkRequest(_ChunkOptions, kw_only=True):
    text: str


class ChunkBatchRequest(_ChunkOptions, kw_only=True):
    texts: list[str]


class Chunk(Struct, omit_defaults=True):
    """`start` and `end` are in code points. `ids` is present when `return` names it."""

    text: str
    start: int
    end: int
    count: int
    headings: Annotated[
        list[str], Meta(description="Of the Markdown sections that the chunk starts in, outermost first.")
    ]
    ids: list[int] = []


class ChunkReply(Struct):
    chunks: list[Chunk]


class ChunkBatchReply(Struct):
    results: list[ChunkReply]


def chunk(call: Call) -> Reply:
    """Cut a text into chunks of a bounded number of tokens"""
    call.require_worker()
    request = call.parse(ChunkRequest)
    job = _Job(call, request, [request.text])
    return parts.reply(call, job.written(job.cut(request.text)), job.tokens)


def chunk_batch(call: Call) -> Reply:
    """Cut many texts into chunks"""
    call.require_worker()
    limits.check_unparsed_batch(call, "texts", b",")
    request = call.parse(ChunkBatchRequest)
    limits.check_batch(call.settings, len(request.texts), "texts")
    job = _Job(call, request, request.texts)
    results = []
    for index, text in enumerate(request.texts):
        try:
            results.append(job.cut(text))
        except InputError as error:
            raise InputError(f"texts[{index}]: {error}", error.param) from None
    return parts.reply(call, parts.of_object(results=parts.of_array(map(job.written, results))), job.tokens)


class _Job:
    """One request's chunks. All are found before a part of the reply is sent, since any may be refused."""

    def __init__(self, call: Call, options: _ChunkOptions, texts: list[str]) -> None:
        model = call.model(options.model)
        most = model.max_length if options.max_tokens is None else options.max_tokens
        self._call, self._returns_ids = call, bool(options.details)
        self._compiled: CompiledModel = model.for_file
        self._specials = options.add_special_tokens is not False, options.parse_special_tokens
        self._chunking = Chunking(self._compiled, most, options.overlap, *self._specials, options.format)
        longest = max(map(len, texts), default=0) if options.format == "markdown" else 0
        call.expect(memory=_TABLES)
        call.expect_each(len(texts), rates.ITEM)
        # At worst, every character of Markdown is an event of the parser's.
        call.expect_each(longest, rates.VALUE)
        call.expect_encoding(self._compiled, len(call.body), offsets=True)
        self._check_excess(sum(map(self._chunking.expected_repeats, texts)))
        self._excess = self.tokens = 0

    def cut(self, text: str) -> list[Chunk]:
        found, size, tokens, covered = [], 0, 0, 0
        for each in self._chunking.chunks(text):
            found.append(Chunk(*each))
            added = _FIELDS_BYTES + sum(map(len, each.headings))
            self._excess += added + max(covered - each.start, 0)
            self._check_excess(self._excess)
            size, tokens, covered = size + added + len(each.text), tokens + each.count, each.end
        self.tokens += tokens
        self._call.expect_each(len(found), rates.ITEM)
        self._call.expect_each(size, rates.TEXT_BYTE)
        self._call.expect_parts(_FIELDS_BYTES + rates.TEXT_JSON * size + rates.ID_JSON * tokens)
        return found

    def written(self, chunks: Iterable[Chunk]) -> Iterator[bytes]:
        return parts.of_object(chunks=parts.of_array(map(self._written, chunks)))

    def _written(self, chunk: Chunk) -> Iterable[bytes]:
        fields = msgspec.json.encode(chunk)
        if self._returns_ids:
            fields = ids_to_json(
                self._compiled.encode(chunk.text, *self._specials), fields[:-1] + b',"ids":', b"}"
            )
        return (fields,)

    def _check_excess(self, size: int) -> None:
        """`size` is what the reply holds besides the texts themselves: repeats, headings and numbers."""
        if size > (limit := self._call.settings.max_body_bytes):
            message = (
                f"The reply would be more than {limit} bytes longer than the text (--max-body-bytes); "
                "lower `overlap`, raise `max_tokens` or send less text"
            )
            raise Failure(413, message, "overlap")
