"""tokmap compile"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import tokmap
from tokmap import outputs
from tokmap.cli.common import (
    SAME_IDS,
    engine_ids,
    output_path,
    printable,
    revision_option,
    say,
    show_warnings,
)
from tokmap.loading import open_compiled
from tokmap.sources.locate.origin import model_name, read_file
from tokmap.spec import COMPILED_NAME

_QUICK_SECONDS = 1.5


def _special_tokens(value: str, output: Path) -> Any:
    from tokmap.sources.documents import reading, strict_json

    if value.lstrip().startswith("{"):
        data = value.encode(errors="surrogateescape")
    else:
        outputs.check([output], [value])
        data = read_file(Path(value))
    with reading("--special-tokens"):
        return strict_json(data)


@contextmanager
def _progress(started: float) -> Iterator[Callable[[str], None]]:
    """Shows each stage once the work has proved long, so that quick work and refusals print one line."""
    stages: list[str] = []

    def show() -> None:
        if stages:
            say(f"[{time.monotonic() - started:4.1f} s] {stages[-1]}")

    def report(stage: str) -> None:
        stages.append(stage)
        if not timer.is_alive():
            show()

    timer = threading.Timer(_QUICK_SECONDS, show)
    timer.start()
    try:
        yield report
    finally:
        timer.cancel()


@click.command()
@click.argument("source")
@click.option(
    "-o", "--output", type=output_path, help="The file to write.  [default: FOLDER/model.tok, or NAME.tok]"
)
@revision_option
@click.option(
    "--max-length",
    type=click.IntRange(1, 2**32 - 1),
    metavar="N",
    help="The model's maximum length, over the config's.",
)
@click.option("--pattern", metavar="REGEX", help="The split pattern of a rank file, as tiktoken takes it.")
@click.option(
    "--special-tokens",
    metavar="JSON",
    help="A rank file's special tokens: a JSON object from token to id, or a file that holds one.",
)
@click.option("--config", metavar="SOURCE", help="Where the rest of a flat file's pipeline is.")
@click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
def compile(source: str, output: Path | None, quiet: bool, **options: Any) -> None:
    """Compile SOURCE into a .tok file."""
    show_warnings()
    if output is None:
        name = model_name(source).rpartition("/")[2]
        output = Path(source, COMPILED_NAME) if Path(source).is_dir() else Path(f"{name}.tok")
    if options["special_tokens"] is not None:
        options["special_tokens"] = _special_tokens(options["special_tokens"], output)
    started = time.monotonic()

    with _progress(started) as progress:
        tokmap.compile(source, output, progress=None if quiet else progress, **options)
    if not quiet:
        say(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB) in {time.monotonic() - started:.1f} s")
        if (standing := engine_ids(open_compiled(output))) != SAME_IDS:
            say(f"The engine's ids, for chats and vLLM's routes: {printable(standing)}")
