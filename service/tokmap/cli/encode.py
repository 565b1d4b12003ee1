"""tokmap encode"""

import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import orjson

from tokmap.cli.common import (
    check_output,
    open_source,
    output_path,
    revision_option,
    say,
    special_token_options,
    texts,
    without_ending,
)
from tokmap.cli.corpora import CORPUS_PATH, Progress, corpus_options, reading, thread_count
from tokmap.tokenizer import Tokenizer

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
    help="Write a corpus's ids to this NAME.npy, and each document's start to NAME.starts.npy.",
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
    whole_files: bool,
    skip_bad_lines: bool,
    workers: int | None,
    quiet: bool,
    revision: str | None,
    **options: Any,
) -> None:
    """Print the ids of each of FILES, or of standard input, as a line of JSON.

    With --output, FILES and folders are a corpus, in which each line is a document.
    """
    is_corpus = output is not None or field is not None
    for is_wrong, message in (
        (text is not None and (files or lines), "--text cannot be combined with files or --lines"),
        (text is not None and is_corpus, "--text cannot be combined with --output or --field"),
        (count and fields, "--count cannot be combined with --return"),
        (output and (count or fields), "--output cannot be combined with --count or --return"),
        (
            whole_files and (lines or field is not None),
            "--whole-files cannot be combined with --lines or --field",
        ),
        (end_token is not None and not output, "--end-token needs --output"),
        (skip_bad_lines and not is_corpus, "--skip-bad-lines needs --output or --field"),
        (
            not is_corpus and any(Path(name).is_dir() for name in files),
            "a directory needs --output or --field",
        ),
    ):
        if is_wrong:
            raise click.UsageError(message)
    model = open_source(source, revision).pipeline(ids_of)
    if not is_corpus:
        given = texts(files, by_line=lines) if text is None else [text]
        return _print(
            Tokenizer(model), map(without_ending, given) if lines else given, count, fields, options
        )

    from tokmap.training import id_files
    from tokmap.training.corpus import each_text

    started, outputs = time.monotonic(), [output, id_files.starts_path(output)] if output else []
    how = {"field": field, "whole_files": whole_files, "skips_bad_lines": skip_bad_lines}
    with reading(files, outputs, Progress(quiet or not output), **how) as corpus:
        if output is None:
            return _print(Tokenizer(model), each_text(corpus), count, fields, options)
        check_output(output, source)
        options |= {"threads": thread_count(workers), "end_token": end_token}
        written = id_files.write(model, corpus, output, **options)
    if not quiet:
        say(
            f"Wrote {written.ids:,} ids ({written.dtype}) to {output} and {written.documents:,} documents' "
            f"starts to {outputs[1]} in {time.monotonic() - started:.1f} s"
        )


def _print(
    tokenizer: Tokenizer,
    documents: Iterable[str],
    count: bool,
    fields: tuple[str, ...],
    options: dict[str, Any],
) -> None:
    output = sys.stdout.buffer
    for document in documents:
        result: object
        if fields:
            encoding = tokenizer.encode_full(document, **options)
            result = {"ids": encoding.ids, "count": len(encoding)} | {f: getattr(encoding, f) for f in fields}
        else:
            ids = tokenizer.encode(document, **options)
            result = len(ids) if count else ids
        output.write(orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
    output.flush()
