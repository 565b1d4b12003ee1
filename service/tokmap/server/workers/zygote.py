"""The small process that workers are forked from.

It is forked once the models are mapped and before the front has a listening socket or a request in memory.
So every worker, however late it starts, has the same mappings, shares most pages, and holds nothing else.
"""

import ctypes
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable

from tokmap.server import allocator
from tokmap.server.catalog import Catalog
from tokmap.server.settings import Settings
from tokmap.server.workers.worker import Worker

log = logging.getLogger("tokmap")

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_WORKER_FREE_BYTES = 8 << 20
_SOCKET_BUFFER = 1 << 20


class Zygote:
    def __init__(self, settings: Settings, models: Catalog) -> None:
        self._settings = settings
        self._models = models
        self._start()

    def fork_worker(self) -> socket.socket:
        """The socket of a worker that is about to start. Never blocks."""
        ours, theirs = socket.socketpair()
        with theirs:
            for end in ours, theirs:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
            try:
                socket.send_fds(self._control, [b"!"], [theirs.fileno()])
            except ConnectionError:
                log.warning("The process that forks the workers died; starting another")
                self._start()
                socket.send_fds(self._control, [b"!"], [theirs.fileno()])
        return ours

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            _fork(b"tokmap-zygote", lambda: self._serve(theirs))
        ours.setblocking(False)
        self._control = ours

    def _serve(self, control: socket.socket) -> None:
        # The front decides when workers stop, also when its whole process group is signalled.
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.signal(signal.SIGBUS, signal.SIG_DFL)
        signal.signal(signal.SIGCHLD, lambda *_: reap())
        _close_all_but({control.fileno(), *(model.compiled.file.fileno() for model in self._models)})
        while descriptors := socket.recv_fds(control, 1, 1)[1]:
            with socket.socket(fileno=descriptors[0]) as channel:
                _fork(b"tokmap-worker", lambda: self._work(control, channel))

    def _work(self, control: socket.socket, channel: socket.socket) -> None:
        control.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gc.enable()
        allocator.keep_free(_WORKER_FREE_BYTES)
        Worker(channel, self._settings, self._models).work()


def reap() -> None:
    """Collects this process's dead children, and logs the signal that killed each."""
    try:
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            if os.WIFSIGNALED(child[1]):
                log.warning("Process %d ended: %s", child[0], signal.strsignal(os.WTERMSIG(child[1])))
    except ChildProcessError:
        pass


def _fork(name: bytes, main: Callable[[], None]) -> None:
    """Runs `main` in a child that dies with this process."""
    parent = os.getpid()
    if os.fork():
        return
    try:
        # A collection would write to the shared pages, and finalize objects whose descriptors are closed.
        gc.freeze()
        if sys.platform == "linux":
            prctl = ctypes.CDLL(None).prctl
            prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            prctl(_PR_SET_NAME, name)
        if os.getppid() == parent:
            main()
    except BaseException as error:
        log.error("%s stopped on %s", name.decode(), type(error).__name__)
    finally:
        os._exit(0)


def _close_all_but(keep: set[int]) -> None:
    first = 3
    for descriptor in [*sorted(keep), max(map(int, os.listdir("/dev/fd"))) + 1]:  # noqa: PTH208
        os.closerange(first, descriptor)
        first = max(first, descriptor + 1)
