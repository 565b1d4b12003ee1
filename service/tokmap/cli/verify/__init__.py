"""tokmap verify"""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from tokmap import loading
from tokmap.cli.common import (
    INPUT_FILE,
    first_difference,
    printable,
    revision_option,
    say,
    show_warnings,
    texts,
)
from tokmap.cli.flags import flags_of
from tokmap.corpora.blocks import without_ending
from tokmap.errors import TokmapError
from tokmap.runtime import encode
from tokmap.runtime.model import CompiledModel
from tokmap.server.config.settings import ModelSettings

if TYPE_CHECKING:
    from tokmap.verify.libraries import Maker

_BLOCK_LINES = 200
_CONTEXT_IDS = 4
_PLACES_SHOWN = 5


@click.command()
@click.argument("file")
@click.argument("text_file", required=False, type=INPUT_FILE)
@click.option(
    "--against",
    metavar="SOURCE|URL",
    help="Compare the ids of TEXT_FILE with those of this source's own library, or the engine at this URL.",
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

    Against a URL, TEXT_FILE holds requests in JSON, or else one prompt a line; without it, built-in
    requests are sent. The flags that `serve` has too apply.
    """
    is_url = (against or "").lower().startswith(("http://", "https://"))
    if not is_url and (against is None) != (text_file is None):
        raise click.UsageError("--against and TEXT_FILE go together: verify FILE --against SOURCE TEXT_FILE")
    show_warnings()
    model = loading.open_compiled(file)
    if against and is_url:
        from tokmap.cli.verify.engine import against_engine

        against_engine(file, against, text_file, engine_key, flags)
    elif against is None or text_file is None:
        model.read_spec()
        click.echo(f"{file} is intact: its checksum is right and its {model.vocab_size:,} ids can be read")
    else:
        _against_source(model, against, revision, text_file, flags.get("ids_of"))


verify.params += [
    flag for flag in flags_of(ModelSettings) if flag.name not in ("revision", "engine_url", "engine_key")
]


def _against_source(
    model: CompiledModel, source: str, revision: str | None, text_file: str, ids_of: str | None
) -> None:
    from tokmap.sources.locate.origin import locate
    from tokmap.verify import libraries

    origin = locate(source, revision)
    checks = [] if ids_of == "engine" else [("", model, libraries.load(origin, model.read_spec()))]
    try:
        if ids_of != "file" and (maker := libraries.load_engine(origin)):
            checks.append((" (the engine's)", model.engine_pipeline, maker))
    except TokmapError as error:
        if ids_of:
            raise
        say(f"The engine's ids are not checked: {printable(error)}")
    checks = checks or [("", model.engine_pipeline, libraries.load(origin, model.read_spec()))]

    compared, differing, ids, apart = 0, 0, [0] * len(checks), []
    for place, text in _samples(text_file, by_line=not checks[0][2].is_slow):
        for at, (whose, pipeline, maker) in enumerate(checks):
            ids[at] += _compare(pipeline, maker, place + whose, text)
        if len(checks) > 1 and (difference := _between(model, text)):
            differing += 1
            if differing <= _PLACES_SHOWN:
                apart.append(f"{place}, {difference}")
        compared += 1
    if not compared:
        raise click.ClickException(f"{text_file} is empty, so nothing was compared")
    for (whose, _, maker), count in zip(checks, ids, strict=True):
        click.echo(f"Same ids as {maker.library}{whose}: {compared:,} texts, {count:,} ids")
    if differing:
        click.echo(f"The engine's ids are not the file's in {differing:,} of the texts:")
        click.echo("".join(f"  {place}\n" for place in apart), nl=False)


def _between(model: CompiledModel, text: str) -> str | None:
    """Where the two pipelines part."""
    file, engine = encode.full(model, text, True), encode.full(model.engine_pipeline, text, True)
    if (ours := file.ids.tolist()) == (theirs := engine.ids.tolist()):
        return None
    shown = slice(at := first_difference(ours, theirs), at + _CONTEXT_IDS)
    return f"from token {at}: the file has {file.tokens[shown]}, the engine {engine.tokens[shown]}"


def _samples(text_file: str, *, by_line: bool) -> Iterator[tuple[str, str]]:
    """Each line, for a short report, and then each block of lines, for what spans line endings."""
    numbered = enumerate(texts([text_file], by_line=True), 1)
    while block := list(itertools.islice(numbered, _BLOCK_LINES)):
        for number, line in block if by_line else ():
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
