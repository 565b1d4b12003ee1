"""The zygote: the small process that workers and deputies are forked from.

It is forked once the models are mapped and before the front has a listening socket or a request in memory. So
every worker, however late it starts, has the same mappings, shares most pages, and holds nothing else. A
reload forks a new one; the old one ends with its last child.
"""

import contextlib
import ctypes
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Mapping

from tokmap.server import allocator
from tokmap.server.config import logs
from tokmap.server.models.served import Served

log = logging.getLogger("tokmap")

# What a child does, given its socket to the front.
Role = Callable[[socket.socket, Served], None]

# Where the CPU is short, the front goes first: it answers the probes and does the refusing.
_NICENESS = 5
_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_CHILD_FREE_BYTES = 4 << 20
_SOCKET_BUFFER = 1 << 20


class Zygote:
    def __init__(self, served: Served, roles: Mapping[str, Role]) -> None:
        self._served = served
        self._roles = roles
        # The newest last. Older ones still have children.
        self.pids: list[int] = []
        # Run in a new zygote, to drop its copy of the requests that the front holds.
        self.forget_requests: Callable[[], None] = lambda: None
        self._start()

    def fork(self, role: str) -> socket.socket:
        """The socket of a child that is about to start. Never blocks."""
        ours, theirs = socket.socketpair()
        message = [bytes([list(self._roles).index(role)])]
        with theirs:
            for end in ours, theirs:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER)
            try:
                socket.send_fds(self._control, message, [theirs.fileno()])
            except ConnectionError:
                log.warning("The process that forks the workers died; starting another")
                self.renew()
                socket.send_fds(self._control, message, [theirs.fileno()])
        return ours

    def renew(self) -> None:
        """Later children come from a new zygote, with what is served now."""
        self._control.close()
        self._start()

    def replace(self) -> None:
        """For one that does not answer. Its children die with it."""
        log.warning("The process that forks the workers does not answer; starting another")
        kill(*self.pids[-1:])
        self.renew()

    def reap(self) -> None:
        for pid in list(self.pids):
            if not reap(pid):
                self.pids.remove(pid)

    def close(self) -> None:
        self._control.close()
        kill(*self.pids)
        while self.pids:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self.pids.pop(), 0)

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self.pids.append(_fork("zygote", lambda: self._serve(theirs)))
        ours.setblocking(False)
        self._control = ours

    def _serve(self, control: socket.socket) -> None:
        # The front decides when its children stop, also when its whole process group is signalled.
        signal.set_wakeup_fd(-1)
        for ignored in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            signal.signal(ignored, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, lambda *_: reap())
        models = self._served.snapshot.models
        files = [model.compiled.file.fileno() for model in models]
        _close_all_but({control.fileno(), logs.handler.descriptor, *files})
        self.forget_requests()
        allocator.release_free()
        for model in models:
            # What was counted before the fork is the front's to report.
            model.cache_reported = model.cache_totals()
        while (received := socket.recv_fds(control, 1, 1))[1]:
            role = list(self._roles)[received[0][0]]
            with socket.socket(fileno=received[1][0]) as channel:
                _fork(role, lambda: self._play(role, control, channel))  # noqa: B023 - called at once
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        with contextlib.suppress(ChildProcessError):
            while True:
                os.wait()

    def _play(self, role: str, control: socket.socket, channel: socket.socket) -> None:
        control.close()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        gc.enable()
        allocator.keep_free(_CHILD_FREE_BYTES)
        os.nice(_NICENESS)
        self._roles[role](channel, self._served)


def kill(*pids: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def reap(pid: int = -1) -> bool:
    """Collects one dead child, or all, and logs the signal that killed each. Whether any is still alive."""
    try:
        while (child := os.waitpid(pid, os.WNOHANG))[0]:
            if os.WIFSIGNALED(child[1]):
                log.warning("Process %d ended: %s", child[0], signal.strsignal(os.WTERMSIG(child[1])))
    except ChildProcessError:
        return False
    return True


def _fork(name: str, main: Callable[[], None]) -> int:
    """Runs `main` in a child that dies with this process."""
    parent = os.getpid()
    if child := os.fork():
        return child
    try:
        # A collection would write to the shared pages, and finalize objects whose descriptors are closed.
        gc.freeze()
        if sys.platform == "linux":
            prctl = ctypes.CDLL(None).prctl
            prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
            prctl(_PR_SET_NAME, f"tokmap-{name}".encode())
        if os.getppid() == parent:
            main()
    except BaseException as error:
        log.error("tokmap-%s stopped on %s", name, type(error).__name__)
    finally:
        os._exit(0)


def _close_all_but(keep: set[int]) -> None:
    first = 3
    for descriptor in [*sorted(keep), max(map(int, os.listdir("/dev/fd"))) + 1]:  # noqa: PTH208
        os.closerange(first, descriptor)
        first = max(first, descriptor + 1)
