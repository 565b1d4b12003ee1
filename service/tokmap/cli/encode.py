"""tokmap encode"""

import re
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np
import orjson

from tokmap.cli.common import open_source, output_path, revision_option, say, special_token_options
from tokmap.cli.corpora import CORPUS_PATH, Progress, corpus_options, inputs_of, open_corpus, thread_count
from tokmap.corpora.blocks import Block
from tokmap.corpora.files import Files
from tokmap.corpora.recognition import Reading
from tokmap.corpora.writing.encoder import Encoder, large_caches
from tokmap.errors import InputError
from tokmap.runtime.encode import full
from tokmap.runtime.model import CompiledModel

# Such a name would promise another format than the one that is written.
_OTHER_FORMATS = re.compile(r"\.(arrow|csv|feather|gz|(nd)?jsonl?|npz|pq|tok|txt|zst)", re.IGNORECASE)
_FIELDS = ("tokens", "offsets", "type_ids", "attention_mask", "special_tokens_mask")


@click.command()
@click.argument("source")
@click.argument("files", nargs=-1, type=CORPUS_PATH)
@click.option("-t", "--text", help="Encode this, not files or standard input.")
@click.option("--lines", is_flag=True, help="Encode each line by itself, without its line ending.")
@special_token_options
@click.option("--truncate", type=click.IntRange(1), metavar="N", help="Keep at most this many ids.")
@click.option("--count", is_flag=True, help="Print only the number of ids.")
@click.option(
    "--return",
    "fields",
    type=click.Choice(_FIELDS),
    multiple=True,
    help="Print an object with this field too; repeatable.",
)
@click.option(
    "--ids-of",
    type=click.Choice(["file", "engine"]),
    help="The ids of tokenizer.json, or those of the engine's rebuilt pipeline.  [default: file]",
)
@click.option(
    "-o",
    "--output",
    type=output_path,
    help="Write a corpus's rows with their input_ids to NAME.parquet; or else only the ids to NAME.npy, "
    "and each document's start to NAME.starts.npy.",
)
@click.option("--end-token", metavar="TOKEN", help="With --output, put this token after each document.")
@corpus_options
@revision_option
def encode(
    source: str,
    files: tuple[str, ...],
    text: str | None,
    lines: bool,
    count: bool,
    fields: tuple[str, ...],
    ids_of: str | None,
    output: Path | None,
    end_token: str | None,
    field: str | None,
    plain: bool,
    whole_files: bool,
    skip_bad_lines: bool,
    workers: int | None,
    quiet: bool,
    revision: str | None,
    **options: Any,
) -> None:
    """Print the ids of each of FILES, or of standard input, as a line of JSON.

    In JSON Lines and Parquet, each record is a text or a chat. With --output, so is each line of plain text.
    """
    for is_wrong, message in (
        (text is not None and (files or lines), "--text cannot be combined with files or --lines"),
        (
            text is not None and (output or field is not None),
            "--text cannot be combined with --output or --field",
        ),
        (count and fields, "--count cannot be combined with --return"),
        (output and (count or fields), "--output cannot be combined with --count or --return"),
        (
            whole_files and (lines or field is not None),
            "--whole-files cannot be combined with --lines or --field",
        ),
        (end_token is not None and not output, "--end-token needs --output"),
        (output and _OTHER_FORMATS.fullmatch(output.suffix), "--output is a NAME.npy or a NAME.parquet"),
    ):
        if is_wrong:
            raise click.UsageError(message)
    model = open_source(source, revision).pipeline(ids_of)
    if text is not None:
        return _print([_described(model, text, count, fields, options)])
    encoder = Encoder(model, end_token=end_token, **options)
    if output is not None:
        started, reading = time.monotonic(), Reading(field, plain, whole_files)
        threads = thread_count(workers)
        with open_corpus(files, reading, skip_bad_lines, Progress(quiet)) as corpus, large_caches(threads):
            written = _write(encoder, corpus, output, threads, source)
        return None if quiet else say(f"Wrote {written} in {time.monotonic() - started:.1f} s")

    def results(block: Block) -> list[object]:
        if not fields:
            ids, bounds = encoder.ids(block)
            return [len(each) if count else each for each in np.split(ids, bounds[1:])[:-1]]
        if block.holds_chats:
            raise InputError("--return is for texts; for the chats' masks, write them with -o NAME.parquet")
        return [_described(model, each, count, fields, options) for each in block.documents().texts()]

    with open_corpus(files, Reading(field, plain, not lines, verbatim=True), skip_bad_lines) as corpus:
        for each in corpus.map_blocks(results, 1):
            _print(each)


def _write(encoder: Encoder, corpus: Files, output: Path, threads: int, source: str) -> str:
    """Returns what was written, in words."""
    from tokmap.corpora.writing import id_files
    from tokmap.sources.locate.paths import files_read

    read = [*inputs_of(corpus), *files_read(source)]
    if output.suffix.lower() == ".parquet":
        from tokmap.corpora.writing import parquet_files

        ids, rows = parquet_files.write(encoder, corpus, output, threads, read)
        return f"{rows:,} rows with {ids:,} ids to {output}"
    ids, documents = id_files.write(encoder, corpus, output, threads, read)
    return (
        f"{ids:,} ids ({id_files.id_type(encoder)}) to {output} and {documents:,} documents' "
        f"starts to {id_files.starts_path(output)}"
    )


def _described(
    model: CompiledModel, text: str, count: bool, fields: tuple[str, ...], options: dict[str, Any]
) -> object:
    encoding = full(model, text, **options)
    if not fields:
        return len(encoding) if count else encoding.ids
    return {"ids": encoding.ids, "count": len(encoding)} | {name: getattr(encoding, name) for name in fields}


def _print(results: Iterable[object]) -> None:
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    sys.stdout.buffer.writelines(orjson.dumps(result, option=options) for result in results)
    sys.stdout.buffer.flush()
