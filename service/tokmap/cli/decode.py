"""tokmap decode"""

import re
import sys

import click
import orjson

from tokmap.cli.common import INPUT_FILE, open_source, revision_option, texts
from tokmap.errors import InputError


@click.command()
@click.argument("source")
@click.argument("files", nargs=-1, type=INPUT_FILE)
@click.option("--lines", is_flag=True, help="Decode each line by itself, and end each text with a newline.")
@click.option(
    "--skip-special-tokens/--no-skip-special-tokens",
    default=True,
    help="Leave special tokens out.  [default: yes]",
)
@revision_option
def decode(
    source: str, files: tuple[str, ...], lines: bool, skip_special_tokens: bool, revision: str | None
) -> None:
    """Print the text of the ids in FILES, or on standard input.

    Ids are numbers between spaces or commas, a JSON list, or a JSON object with "ids".
    """
    model = open_source(source, revision)
    output = sys.stdout.buffer
    # Into a file or a pipe goes the text and nothing more, so that encode | decode gives the original.
    ending = b"\n" if lines or output.isatty() else b""
    for written in texts(files, by_line=lines):
        output.write(model.decode(_ids(written), skip_special_tokens).encode() + ending)
    output.flush()


def _ids(written: str) -> list[int]:
    if written.lstrip().startswith(("[", "{")):
        try:
            value = orjson.loads(written)
        except orjson.JSONDecodeError as error:
            raise InputError(
                f"the ids are not valid JSON ({error}); for one list a line, pass --lines"
            ) from error
        ids = value.get("ids") if isinstance(value, dict) else value
        if not isinstance(ids, list):
            raise InputError('the JSON object has no list named "ids"')
        return ids
    words = re.findall(r"[^\s,]+", written)
    for word in words:
        if not re.fullmatch(r"[0-9]{1,18}", word):
            raise InputError(f"{word[:40]!r} is not an id")
    return [int(word) for word in words]
