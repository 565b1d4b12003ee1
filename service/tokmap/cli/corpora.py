"""What the commands that read documents share: the flags that say how, and a progress bar."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from tokmap.cli.common import printable, say
from tokmap.corpora.files import BadLineError, Files
from tokmap.corpora.listing import list_files
from tokmap.corpora.recognition import Reading
from tokmap.corpora.streams import STANDARD_INPUT
from tokmap.errors import InputError
from tokmap.outputs import Input

_Command = TypeVar("_Command", bound=Callable[..., None])

CORPUS_PATH = click.Path(exists=True, allow_dash=True, readable=False)
_INPUT_OPTIONS = [
    click.option(
        "--field",
        metavar="NAME",
        help="The text is in this field of JSON Lines, or this column of Parquet.  [default: text]",
    ),
    click.option("--plain", is_flag=True, help="Read the input as plain text, even if it looks like JSON."),
    click.option("--skip-bad-lines", is_flag=True, help="Count and skip lines or rows that cannot be read."),
]
_CORPUS_OPTIONS = [
    click.option("--whole-files", is_flag=True, help="Take each text file as one document, not each line."),
    click.option(
        "--workers", type=click.IntRange(1, 1024), metavar="N", help="Threads.  [default: every CPU]"
    ),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
]


def input_options(command: _Command) -> _Command:
    """Gives the command `field`, `plain` and `skip_bad_lines`."""
    for option in reversed(_INPUT_OPTIONS):
        command = option(command)
    return command


def corpus_options(command: _Command) -> _Command:
    """Gives the command `whole_files`, `workers` and `quiet` as well."""
    for option in reversed(_CORPUS_OPTIONS):
        command = option(command)
    return input_options(command)


def thread_count(workers: int | None) -> int:
    from tokmap.server.config.container import available_cpus

    return workers or available_cpus()


class Progress:
    """One bar at a time, and only on a terminal."""

    def __init__(self, quiet: bool) -> None:
        self._is_shown = not quiet and sys.stderr.isatty()
        self._bar: Any = None
        self._stage = ""

    def advance(self, stage: str, unit: str, total: int | None, amount: int) -> None:
        if not self._is_shown:
            return
        if stage != self._stage:
            from tqdm import tqdm

            self.close()
            self._stage, self._bar = (
                stage,
                tqdm(desc=stage, total=total, unit=unit, unit_scale=True, leave=False),
            )
        self._bar.update(amount)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


@contextmanager
def open_corpus(
    names: Sequence[str], reading: Reading, skip_bad_lines: bool, progress: Progress | None = None
) -> Iterator[Files]:
    """No names means standard input. It says which files were left out, and afterwards what was skipped."""
    if reading.plain and reading.field is not None:
        raise click.UsageError("--plain cannot be combined with --field")
    # pyarrow's own allocator keeps so much for each thread that a job takes a fifth more memory.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    files, left_out = list_files(names or [STANDARD_INPUT], reading)
    if left_out:
        more = f" and {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
        say(f"Left out, as not data: {printable(left_out[0])}{more}")
    bar, total = progress or Progress(quiet=True), _total_size(files)
    corpus = Files(files, reading, skip_bad_lines, lambda size: bar.advance("Reading", "B", total, size))
    try:
        yield corpus
    except BadLineError as error:
        raise InputError(f"{error}; --skip-bad-lines would skip it") from error
    finally:
        bar.close()
        if corpus.skipped:
            say(f"Skipped {corpus.skipped:,} bad line(s). The first: {printable(corpus.first_skipped)}")


def inputs_of(corpus: Files) -> list[Input]:
    """What no output may replace. Standard input may be a file too."""
    inputs: list[Input] = [name for name in corpus.names if name != STANDARD_INPUT]
    if STANDARD_INPUT in corpus.names:
        with suppress(OSError):
            inputs.append(sys.stdin.fileno())
    return inputs


def _total_size(names: list[str]) -> int | None:
    """None if any is a stream."""
    if STANDARD_INPUT in names or not all(Path(name).is_file() for name in names):
        return None
    return sum(Path(name).stat().st_size for name in names)
