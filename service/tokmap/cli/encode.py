"""tokmap encode"""

import sys
from typing import Any

import click
import orjson

from tokmap.cli.common import INPUT_FILE, open_source, revision_option, texts, without_ending
from tokmap.tokenizer import Tokenizer

_FIELDS = ("tokens", "offsets", "type_ids", "attention_mask", "special_tokens_mask")


@click.command()
@click.argument("source")
@click.argument("files", nargs=-1, type=INPUT_FILE)
@click.option("-t", "--text", help="Encode this, not files or standard input.")
@click.option("--lines", is_flag=True, help="Encode each line by itself, without its line ending.")
@click.option(
    "--add-special-tokens/--no-add-special-tokens",
    default=True,
    help="Wrap the text as the model expects.  [default: yes]",
)
@click.option(
    "--parse-special-tokens/--no-parse-special-tokens",
    default=True,
    help="Give a special token typed in the text its id.  [default: yes]",
)
@click.option("--truncate", type=click.IntRange(1), metavar="N", help="Keep at most this many ids.")
@click.option("--count", is_flag=True, help="Print only the number of ids.")
@click.option(
    "--return",
    "fields",
    type=click.Choice(_FIELDS),
    multiple=True,
    help="Print an object with this field too; repeatable.",
)
@revision_option
def encode(
    source: str,
    files: tuple[str, ...],
    text: str | None,
    lines: bool,
    count: bool,
    fields: tuple[str, ...],
    revision: str | None,
    **options: Any,
) -> None:
    """Print the ids of each of FILES, or of standard input, as a line of JSON."""
    if text is not None and (files or lines):
        raise click.UsageError("--text cannot be combined with files or --lines")
    if count and fields:
        raise click.UsageError("--count cannot be combined with --return")
    tokenizer = Tokenizer(open_source(source, revision))
    output = sys.stdout.buffer
    for given in texts(files, by_line=lines) if text is None else [text]:
        document = without_ending(given) if lines else given
        result: object
        if fields:
            encoding = tokenizer.encode_full(document, **options)
            result = {"ids": encoding.ids, "count": len(encoding)} | {f: getattr(encoding, f) for f in fields}
        else:
            ids = tokenizer.encode(document, **options)
            result = len(ids) if count else ids
        output.write(orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE))
    output.flush()
