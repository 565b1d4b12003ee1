"""Finds or compiles a source in a process of its own, so that it cannot stall or bloat the server."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from pathlib import Path

import msgspec

from tokmap import loading
from tokmap.errors import SourceError, TokmapError
from tokmap.format.container import LAYOUT_VERSION, TokFile

log = logging.getLogger("tokmap")

# Starts the child's last line. Whatever else it prints goes to the server's log.
_RESULT = b"\0"
_CLEAN_UP_SECONDS = 5


class Compiled(msgspec.Struct):
    path: str = ""
    name: str = ""
    was_compiled: bool = False
    error: str = ""


class Compiler:
    """Starts one child at a time. A child cleans up and ends once its input closes, so none is orphaned."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def load(self, source: str, revision: str | None) -> loading.Loaded:
        path = Path(source)
        if path.suffix == ".tok" and not path.is_dir() and TokFile(source).layout_version == LAYOUT_VERSION:
            return loading.Loaded(loading.open_compiled(path), path.stem, False)
        self._child = child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, source, revision or ""],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "HF_HUB_DISABLE_PROGRESS_BARS": "1"},
        )
        with child:
            for line in child.stdout or ():
                printed, _, result = line.partition(_RESULT)
                if printed.strip():
                    log.warning("Loading %s: %s", source, printed.decode(errors="replace").strip())
                if result:
                    found = msgspec.json.decode(result, type=Compiled)
                    if found.error:
                        raise SourceError(found.error)
                    # The file may be a temporary one, which lasts as long as the child.
                    return loading.Loaded(loading.open_compiled(found.path), found.name, found.was_compiled)
        raise SourceError("the process that compiles it died, perhaps for lack of memory")

    def stop(self) -> None:
        if (child := self._child) and child.stdin:
            child.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(_CLEAN_UP_SECONDS)
            child.kill()


def _compile(source: str, revision: str | None, folder: Path) -> Compiled:
    loaded = loading.load(source, revision=revision)
    path = loaded.model.file.path
    if loaded.model.is_rebuilt:
        path = os.fspath(folder / Path(path).name)
        Path(path).write_bytes(loaded.model.file.image)
    return Compiled(path, loaded.name, loaded.compiled)


def _main(source: str, revision: str) -> None:
    os.nice(10)
    # If the container runs out of memory, this is the process to lose.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    warnings.simplefilter("ignore")
    # As an exception, a signal removes the drafts on its way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with tempfile.TemporaryDirectory() as folder:
        (waiting := threading.Thread(target=_end_with_input, daemon=True)).start()
        try:
            result = _compile(source, revision or None, Path(folder))
        except (TokmapError, OSError) as error:
            result = Compiled(error=str(error).encode(errors="backslashreplace").decode())
        os.write(sys.stdout.fileno(), _RESULT + msgspec.json.encode(result) + b"\n")
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        waiting.join()


def _end_with_input() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


if __name__ == "__main__":
    _main(*sys.argv[1:])
