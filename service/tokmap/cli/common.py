"""What several commands share: opening a source, reading text, and talking on standard error."""

import itertools
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import click

from tokmap import loading
from tokmap.runtime.model import CompiledModel

INPUT_FILE = click.Path(dir_okay=False, exists=True, allow_dash=True, readable=False)
_Command = TypeVar("_Command", bound=Callable[..., None])

SAME_IDS = "the same as the file's"
_PARTS = {"added_tokens": "added tokens", "parses_special_tokens": "matching of special tokens"}

revision_option = click.option("--revision", help="The branch, tag or commit of a Hub model.")
output_path = click.Path(dir_okay=False, readable=False, path_type=Path)
_adds_option = click.option(
    "--add-special-tokens/--no-add-special-tokens",
    default=True,
    help="Wrap the text as the model expects.  [default: yes]",
)
_parses_option = click.option(
    "--parse-special-tokens/--no-parse-special-tokens",
    default=True,
    help="Give a special token typed in the text its id.  [default: yes]",
)


def special_token_options(command: _Command) -> _Command:
    return _adds_option(_parses_option(command))


def printable(value: object) -> str:
    """A token must not be able to steer the terminal."""
    return str(value) if str(value).isprintable() else repr(value)


def say(message: str) -> None:
    click.echo(message, err=True)


def show_warnings() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s", level=logging.WARNING)


def open_source(source: str, revision: str | None = None) -> CompiledModel:
    show_warnings()
    progress = say if sys.stderr.isatty() else None
    return loading.load(source, revision=revision, progress=progress).model


def engine_ids(model: CompiledModel) -> str:
    """How the engine's ids stand to the file's, in a phrase."""
    engine, mistral = model.info.engine, model.info.mistral
    if mistral and mistral.weights is None:
        return "not known: the folder does not tell whether the engine uses Mistral's own tokenizer file"
    facts = mistral if mistral and mistral.weights else engine
    if facts and facts.refusal:
        return f"refused: {facts.refusal}"
    if mistral and mistral.weights:
        return "can differ: Mistral's own tokenizer file is used, and control tokens in a text stay text"
    if engine and engine.differences:
        parts = ", ".join(_PARTS.get(part, part.replace("_", "-")) for part in engine.differences)
        return f"can differ: {engine.tokenizer_class} changes the {parts}"
    return SAME_IDS


def texts(files: Sequence[str], *, by_line: bool) -> Iterator[str]:
    """Each file of plain text whole, or its lines with their endings. No files means standard input."""
    from tokmap.corpora.corpus import each_text
    from tokmap.corpora.files import Files
    from tokmap.corpora.recognition import Reading

    reading = Reading(plain=True, whole_files=not by_line, keeps_endings=True, verbatim=True)
    return each_text(Files([*files] or ["-"], reading))


def first_difference(ours: list[int], theirs: list[int]) -> int:
    return next(index for index, (a, b) in enumerate(itertools.zip_longest(ours, theirs)) if a != b)
