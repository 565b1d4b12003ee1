"""The files that the names on a command line stand for."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tokmap.corpora.recognition import Reading, bare_name, is_named_as_records
from tokmap.corpora.streams import STANDARD_INPUT
from tokmap.errors import InputError

# What the Hub, the datasets library and Spark put beside a dataset's data.
_PAPERS = re.compile(
    r"(readme|licen[cs]e|copying)(\.(md|rst|txt))?|citation\.cff|(dataset_(dict|infos?)|state)\.json"
    r"|cache-[0-9a-f]{16}\w*\.arrow|_success|_(common_)?metadata"
)


class Listing(NamedTuple):
    files: list[str]
    # Those of a folder that describe its data, and are not read.
    left_out: list[str]


def list_files(names: Iterable[str], reading: Reading) -> Listing:
    """A folder stands for the data files under it, in order of name."""
    listing = Listing([], [])
    for name in names:
        if name == STANDARD_INPUT or not Path(name).is_dir():
            listing.files.append(name)
            continue
        files, papers = _without_papers([*_walk(Path(name), {})], reading)
        if not files:
            raise InputError(f"{name} has no data files")
        listing.files.extend(files)
        listing.left_out.extend(papers)
    return listing


def _walk(folder: Path, above: dict[Path, Path]) -> Iterator[str]:
    """`above` has the folders that led here, by their real paths."""
    real = folder.resolve()
    for outer, name in above.items():
        if outer.is_relative_to(real):
            raise InputError(f"{folder} is a link that leads back to {name}")
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(entry, above | {real: folder})
        elif entry.is_file():
            yield os.fspath(entry)
        else:
            raise InputError(f"{entry} is {'not a regular file' if entry.exists() else 'a broken link'}")


def _without_papers(files: list[str], reading: Reading) -> tuple[list[str], list[str]]:
    """Among documents that are taken whole, a README is one more document."""
    records = {file for file in files if is_named_as_records(file, reading)}
    if reading.whole_files and not records and reading.field is None:
        return files, []
    papers = {file for file in files if _PAPERS.fullmatch(bare_name(file))}
    data = [file for file in files if file not in papers]
    others = [file for file in data if file not in records and not bare_name(file).endswith(".txt")]
    if others and records - papers and reading.field is None:
        raise InputError(
            f"{others[0]} is not data of the kind of {min(records - papers)}; name the files to read, "
            "or pass --plain to read them all as plain text"
        )
    return data, sorted(papers)
