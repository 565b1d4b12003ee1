"""Finds or compiles a source in a process of its own, which can neither stall the server nor bloat it."""

import contextlib
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tokmap import loading
from tokmap.errors import SourceError, TokmapError


class Compiled(msgspec.Struct):
    path: str = ""
    name: str = ""
    was_compiled: bool = False
    error: str = ""


@contextlib.contextmanager
def compiled(source: str, revision: str | None) -> Iterator[Compiled]:
    """The file may be a temporary one, which lasts as long as the context."""
    command = [sys.executable, "-P", "-m", __name__, source, revision or ""]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as child:
        assert child.stdout
        if not (line := child.stdout.readline()):
            raise SourceError("the process that compiles it died, perhaps for lack of memory")
        result = msgspec.json.decode(line, type=Compiled)
        if result.error:
            raise SourceError(result.error)
        yield result


def _compile(source: str, revision: str | None, folder: Path) -> Compiled:
    from tokmap import compiler

    loaded = loading.load(source, revision=revision)
    path = loaded.model.file.path
    if loaded.model.is_rebuilt:
        path = os.fspath(folder / Path(path).name)
        compiler.write(loaded.model.read_spec(), path, None)
    return Compiled(path, loaded.name, loaded.compiled)


def _main(source: str, revision: str) -> None:
    os.nice(10)
    # If the container runs out of memory, this is the process to lose.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        try:
            result = _compile(source, revision or None, Path(folder))
        except (TokmapError, OSError) as error:
            result = Compiled(error=str(error).encode(errors="backslashreplace").decode())
        os.write(sys.stdout.fileno(), msgspec.json.encode(result) + b"\n")
        sys.stdin.read()


if __name__ == "__main__":
    _main(*sys.argv[1:])
