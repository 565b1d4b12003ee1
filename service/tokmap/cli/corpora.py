"""What `train` and `encode` share: the flags that say how a corpus is read, and its progress bar."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from tokmap.cli.common import printable, say

if TYPE_CHECKING:
    from tokmap.training.corpus import Files

_Command = TypeVar("_Command", bound=Callable[..., None])

CORPUS_PATH = click.Path(exists=True, allow_dash=True, readable=False)
_OPTIONS = [
    click.option(
        "--field",
        metavar="NAME",
        help="Read JSON Lines, with the text in this field.  [default for .jsonl: text]",
    ),
    click.option("--whole-files", is_flag=True, help="Take each text file as one document, not each line."),
    click.option("--skip-bad-lines", is_flag=True, help="Count and skip lines that cannot be read."),
    click.option(
        "--workers", type=click.IntRange(1, 1024), metavar="N", help="Threads.  [default: every CPU]"
    ),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
]


def corpus_options(command: _Command) -> _Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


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
def reading(
    names: Sequence[str], outputs: Sequence[Path], progress: Progress, **how: Any
) -> Iterator["Files"]:
    """No names means standard input. Afterwards it says what was skipped."""
    from tokmap.training import streams
    from tokmap.training.corpus import Files

    files = list(streams.list_files(names or [streams.STANDARD_INPUT]))
    for output in filter(Path.exists, outputs):
        if any(name != streams.STANDARD_INPUT and output.samefile(name) for name in files):
            raise click.ClickException(f"{output} is an input too; write to another place")
    total = streams.total_size(files)
    corpus = Files(files, advance=lambda size: progress.advance("Reading", "B", total, size), **how)
    # As an exception, it lets unfinished files be removed.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield corpus
    finally:
        signal.signal(signal.SIGTERM, previous)
        progress.close()
        if corpus.skipped:
            say(f"Skipped {corpus.skipped:,} bad line(s). The first: {printable(corpus.first_skipped)}")
