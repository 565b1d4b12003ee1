"""tokmap chunk"""

import sys
from typing import get_args

import click
import orjson

from tokmap.cli.common import open_source, revision_option, special_token_options
from tokmap.cli.corpora import CORPUS_PATH, input_options, open_corpus
from tokmap.corpora.recognition import Reading
from tokmap.errors import InputError
from tokmap.runtime.jobs.chunks import Chunking, TextFormat


@click.command()
@click.argument("source")
@click.argument("files", nargs=-1, type=CORPUS_PATH)
@click.option("-t", "--text", help="Cut this, not files or standard input.")
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    metavar="N",
    help="The most ids in a chunk, special tokens included.  [default: the model's length]",
)
@click.option(
    "--overlap", type=click.IntRange(0), default=0, metavar="N", help="Repeat at most this many tokens."
)
@click.option(
    "--format",
    type=click.Choice(get_args(TextFormat)),
    default="text",
    show_default=True,
    help="Markdown is cut by its sections, code blocks and tables.",
)
@input_options
@special_token_options
@click.option("--return", "fields", type=click.Choice(["ids"]), multiple=True, help="Print this field too.")
@revision_option
def chunk(
    source: str,
    files: tuple[str, ...],
    text: str | None,
    max_tokens: int | None,
    overlap: int,
    format: TextFormat,
    field: str | None,
    plain: bool,
    skip_bad_lines: bool,
    add_special_tokens: bool,
    parse_special_tokens: bool,
    fields: tuple[str, ...],
    revision: str | None,
) -> None:
    """Cut each document of FILES, or of standard input, into chunks, and print a line of JSON for each.

    A text file is one document, and so is each record of JSON Lines, Parquet or Arrow.
    """
    if text is not None and files:
        raise click.UsageError("--text cannot be combined with files")
    model = open_source(source, revision)
    chunking = Chunking(model, max_tokens, overlap, add_special_tokens, parse_special_tokens, format)
    output = sys.stdout.buffer

    def write(document: str, origin: dict[str, object]) -> None:
        for found in chunking.chunks(document):
            line = found._asdict() | origin
            if fields:
                line["ids"] = model.encode(found.text, add_special_tokens, parse_special_tokens)
            output.write(orjson.dumps(line, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))

    if text is not None:
        write(text, {})
    else:
        reading = Reading(field, plain, whole_files=True, verbatim=True)
        with open_corpus(files, reading, skip_bad_lines) as corpus:
            for file, place, document in corpus.documents():
                origin: dict[str, object] = {"file": click.format_filename(file)} if files else {}
                origin |= {} if place is None else {"document": place}
                try:
                    write(document, origin)
                except InputError as error:
                    where = "".join(f"{name} {value}: " for name, value in origin.items())
                    raise InputError(f"{where}{error}") from None
    output.flush()
