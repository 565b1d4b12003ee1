"""tokmap verify"""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from tokmap import loading
from tokmap.cli.common import (
    INPUT_FILE,
    first_difference,
    revision_option,
    show_warnings,
    texts,
    without_ending,
)
from tokmap.cli.flags import flags_of
from tokmap.runtime import encode
from tokmap.runtime.model import CompiledModel
from tokmap.server.settings import ModelSettings

if TYPE_CHECKING:
    from tokmap.verify.libraries import Maker

_BLOCK_LINES = 200
_CONTEXT_IDS = 4


@click.command()
@click.argument("file")
@click.argument("text_file", required=False, type=INPUT_FILE)
@click.option(
    "--against",
    metavar="SOURCE|URL",
    help="Compare the ids of TEXT_FILE with those of this source's own library, or of the vLLM at this URL.",
)
@revision_option
@click.option("--engine-key", envvar="TOKMAP_ENGINE_KEY", show_envvar=True, help="The engine's bearer key.")
def verify(
    file: str,
    text_file: str | None,
    against: str | None,
    revision: str | None,
    engine_key: str | None,
    **flags: Any,
) -> None:
    """Check that the compiled FILE is whole, and with --against that its ids are right.

    Against a URL, TEXT_FILE holds chat or completion requests in JSON, or else one prompt a line,
    and the flags that `serve` has too apply.
    """
    if (against is None) != (text_file is None):
        raise click.UsageError("--against and TEXT_FILE go together: verify FILE --against SOURCE TEXT_FILE")
    show_warnings()
    model = loading.open_compiled(file)
    if against is None or text_file is None:
        model.read_spec()
        click.echo(f"{file} is intact: its checksum is right and its {model.vocab_size:,} ids can be read")
    elif against.lower().startswith(("http://", "https://")):
        from tokmap.cli.verify_engine import against_engine

        against_engine(file, against, text_file, engine_key, flags)
    else:
        _against_source(model, against, revision, text_file)


verify.params += [flag for flag in flags_of(ModelSettings) if flag.name != "revision"]


def _against_source(model: CompiledModel, source: str, revision: str | None, text_file: str) -> None:
    from tokmap.verify import libraries

    maker = libraries.load(source, model.read_spec(), revision)
    compared = ids = 0
    for place, text in _samples(text_file):
        ids += _compare(model, maker, place, text)
        compared += 1
    if not compared:
        raise click.ClickException(f"{text_file} is empty, so nothing was compared")
    click.echo(f"Same ids as {maker.library}: {compared:,} texts, {ids:,} ids")


def _samples(text_file: str) -> Iterator[tuple[str, str]]:
    """Each line, for a short report, and then each block of lines, for what spans line endings."""
    numbered = enumerate(texts([text_file], by_line=True), 1)
    while block := list(itertools.islice(numbered, _BLOCK_LINES)):
        for number, line in block:
            yield f"line {number}", without_ending(line)
        yield f"lines {block[0][0]} to {block[-1][0]}", "".join(line for _, line in block)


def _compare(model: CompiledModel, maker: "Maker", place: str, text: str) -> int:
    encoding = encode.full(
        model, text, maker.add_special_tokens, parse_special_tokens=maker.parse_special_tokens
    )
    ours, theirs = encoding.ids.tolist(), maker.encode(text)
    if ours == theirs:
        return len(ours)
    at = first_difference(ours, theirs)
    start = int(encoding.offsets[at][0]) if at < len(ours) else len(text)
    click.echo(f"First difference in {place}, at token {at}, near {text[max(start - 20, 0) : start + 20]!r}")
    shown = slice(max(at - _CONTEXT_IDS, 0), at + _CONTEXT_IDS)
    click.echo(f"  tokmap: {ours[shown]} {encoding.tokens[shown]}")
    click.echo(f"  {maker.library}: {theirs[shown]}")
    raise click.ClickException(f"the ids differ from those of {maker.library}")
