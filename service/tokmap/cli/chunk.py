"""tokmap chunk"""

import sys

import click
import orjson

from tokmap.cli.common import INPUT_FILE, open_source, revision_option, special_token_options, texts
from tokmap.runtime.jobs.chunks import Chunking


@click.command()
@click.argument("source")
@click.argument("files", nargs=-1, type=INPUT_FILE)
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
@special_token_options
@click.option("--return", "fields", type=click.Choice(["ids"]), multiple=True, help="Print this field too.")
@revision_option
def chunk(
    source: str,
    files: tuple[str, ...],
    text: str | None,
    max_tokens: int | None,
    overlap: int,
    add_special_tokens: bool,
    parse_special_tokens: bool,
    fields: tuple[str, ...],
    revision: str | None,
) -> None:
    """Cut each of FILES, or standard input, into chunks, and print a line of JSON for each."""
    if text is not None and files:
        raise click.UsageError("--text cannot be combined with files")
    model = open_source(source, revision)
    chunking = Chunking(model, max_tokens, overlap, add_special_tokens, parse_special_tokens)
    output = sys.stdout.buffer
    for index, document in enumerate(texts(files, by_line=False) if text is None else [text]):
        for found in chunking.chunks(document):
            line = found._asdict() | ({"file": click.format_filename(files[index])} if files else {})
            if fields:
                line["ids"] = model.encode(found.text, add_special_tokens, parse_special_tokens)
            output.write(orjson.dumps(line, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
    output.flush()
