"""Starts `tokmap serve`, as far as it can be done without an event loop."""

import gc
import signal
import sys

from tokmap.server.config import logs
from tokmap.server.config.configuration import Flags, resolve
from tokmap.server.http.shortcut import lane
from tokmap.server.models.file_guard import explain_sigbus
from tokmap.server.models.snapshot import first_snapshot
from tokmap.server.workers import worker
from tokmap.server.workers.zygote import Zygote


def serve(flags: Flags) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # Until there is something to reload.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    configuration = resolve(flags)
    logs.configure(configuration.settings)
    zygote = Zygote(first_snapshot(configuration.settings), {"worker": worker.work, "lane": lane.work})
    _handler = explain_sigbus(lambda: zygote.snapshot.models)
    # What is imported from here on lives as long as the process, so collecting only costs time.
    gc.disable()

    # Imported after the fork, since the workers need none of it.
    import uvloop

    from tokmap.server.http.lifecycle import listen

    uvloop.run(listen(flags, configuration, zygote))
