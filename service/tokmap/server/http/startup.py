"""The first steps of `tokmap serve`, which come before there is an event loop."""

import contextlib
import gc
import logging
import resource
import signal
import sys

from tokmap.errors import InputError, TokmapError
from tokmap.server.config import logs
from tokmap.server.config.configuration import Flags, resolve
from tokmap.server.http.shortcut import deputy
from tokmap.server.models.served import Served
from tokmap.server.workers import worker
from tokmap.server.workers.zygote import Zygote

log = logging.getLogger("tokmap")

_MOST_FILES = 1 << 16


def serve(flags: Flags, *, only_check: bool = False) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # Until there is something to reload.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    log_format = flags.get("log_format", "text")
    logs.start()
    logs.configure(log_format, "info")
    try:
        configuration = resolve(flags)
        logs.configure(log_format := configuration.settings.log_format, configuration.settings.log_level)
        (_check if only_check else _serve)(Served(configuration))
    except (TokmapError, OSError) as error:
        if log_format != "json":
            raise
        log.error("Cannot serve: %s", error)
        sys.exit(1)
    finally:
        logs.finish()


def _check(served: Served) -> None:
    from tokmap.server.http.shortcut import tls

    tls.context_of(served.settings)
    for model in served.snapshot.models:
        print(f"{model.name}: digest {model.digest}; chats: {model.engine.describe()}")
    print(f"{len(served.snapshot.keys)} API key(s), {served.settings.workers} worker(s)")
    if broken := [model.name for model in served.snapshot.models if model.faults]:
        raise InputError(f"a chat template of {', '.join(broken)} is broken")


def _serve(served: Served) -> None:
    # Each connection takes a file, and containerd starts a process with room for only 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(OSError, ValueError):
        wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    zygote = Zygote(served, {"worker": worker.work, "deputy": deputy.work})
    # What is imported from here on lives as long as the process, so collecting only costs time.
    gc.disable()

    # Imported after the fork, since the workers need none of it.
    import uvloop

    from tokmap.server.http.lifecycle import listen

    uvloop.run(listen(served, zygote))
